//! What a list shows of an article.

use std::cell::LazyCell;

use compeer_protocol::{
    AuthorId, GroupName, MessageId, ShortKey, Time,
    article::{Author, Decoded},
};

use super::scoped::{Handle, View};
use crate::base::error::Result;

/// An article's overview, decoded.
#[derive(Debug, Clone)]
pub struct Heading {
    /// For [`View::read`].
    pub handle: Handle,
    /// Its id.
    pub id: MessageId,
    /// Its subject.
    pub subject: String,
    /// All of its `From` header.
    pub from: String,
    /// The same for every way of writing that.
    pub author_id: AuthorId,
    /// If its `Date` is readable.
    pub time: Option<Time>,
    /// The listed groups of the view that it is filed in.
    pub groups: Vec<GroupName>,
}

impl Heading {
    /// Its `From` header, taken apart.
    pub fn author(&self) -> Author {
        Author::split(&self.from)
    }
}

impl View {
    /// The heading of the article with that key.
    pub fn heading(&self, key: ShortKey) -> Result<Option<Heading>> {
        let row = self.row(key, |row| {
            let fields = [0, 1, 2].map(|index| row.overview().field(index).to_vec());
            Some((row.handle, row.overview().id()?, row.numbers().map(|(name, _)| name.clone()).collect(), fields))
        })?;
        let Some((handle, id, groups, [subject, from, date])) = row.flatten() else { return Ok(None) };
        // One article that cannot be read must not spoil a whole list.
        let article = LazyCell::new(|| self.read(handle).map(|stored| stored.bytes).unwrap_or_default());
        let text = |value: &[u8]| Decoded::lone_value(value).unwrap_or_else(|| Decoded::of(&article).value(value));
        let (author_id, time) = (AuthorId::of(&from), Time::from_header(&date));
        Ok(Some(Heading { handle, id, subject: text(&subject), from: text(&from), author_id, time, groups }))
    }
}
