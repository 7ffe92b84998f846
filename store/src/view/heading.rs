//! What a list shows of an article.

use std::cell::LazyCell;

use compeer_protocol::{
    AuthorId, GroupName, MessageId, ShortKey, Time,
    article::{Author, Decoded},
    keeping::Caption,
};

use super::scoped::{Handle, View};
use crate::base::{error::Result, position::Seq};

/// An article's overview, decoded.
#[derive(Debug, Clone)]
pub struct Heading {
    /// Pass this to [`View::read`] to get the text.
    pub handle: Handle,
    /// The article's Message-ID.
    pub id: MessageId,
    /// The `Subject` header.
    pub subject: String,
    /// The whole `From` header.
    pub from: String,
    /// Identifies the author, however the `From` header is written.
    pub author_id: AuthorId,
    /// When the article was written, if any header says so.
    pub time: Option<Time>,
    /// The listed groups of the view that the article is filed in.
    pub groups: Vec<GroupName>,
}

impl Heading {
    /// The `From` header, taken apart into name and address.
    pub fn author(&self) -> Author {
        Author::split(&self.from)
    }
}

impl From<Heading> for Caption {
    fn from(Heading { id, subject, from, author_id, time, groups, .. }: Heading) -> Self {
        Self { id, subject, from, author_id, time, groups }
    }
}

/// The handle of such a heading names no record, and cannot be read.
impl From<Caption> for Heading {
    fn from(Caption { id, subject, from, author_id, time, groups }: Caption) -> Self {
        Self { handle: Handle(Seq(0)), id, subject, from, author_id, time, groups }
    }
}

impl View {
    /// Decodes an article for people to read.
    pub fn decode<'a>(&self, article: &'a [u8]) -> Decoded<'a> {
        self.store.decode(article)
    }

    /// The heading of the article with that key.
    pub fn heading(&self, key: ShortKey) -> Result<Option<Heading>> {
        let row = self.row(key, |row| {
            // The first two fields of an overview are the subject and the author.
            let fields = [0, 1].map(|index| row.overview().field(index).to_vec());
            Some((
                row.handle,
                row.overview().id()?,
                row.numbers().map(|(name, _)| name.clone()).collect(),
                fields,
                row.overview().time(),
            ))
        })?;
        let Some((handle, id, groups, [subject, from], time)) = row.flatten() else { return Ok(None) };
        // The text is read only if a header needs it for decoding.
        // A failure is ignored, so that it does not spoil a whole list.
        let article = LazyCell::new(|| self.store.read(handle.0).map(|stored| stored.bytes).unwrap_or_default());
        let text = |value: &[u8]| Decoded::lone_value(value).unwrap_or_else(|| self.decode(&article).value(value));
        let author_id = AuthorId::of(&from);
        Ok(Some(Heading { handle, id, subject: text(&subject), from: text(&from), author_id, time, groups }))
    }
}
