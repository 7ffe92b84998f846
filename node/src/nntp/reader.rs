//! A newsreader's view of the archive, with the group and the article that it has selected.

use std::ops::ControlFlow;

use compeer_protocol::{
    ArticleNumber, GroupName, MessageId, PathName,
    article::{Head, Stamp, write_served_head},
    nntp::NumberRange,
};
use compeer_store::{Group, Handle, Order, Row, View};

use super::reply::{NO_SUCH_ID, Output, Result};
use crate::service::listener::replies::PIECE_BYTES;

const NO_GROUP_SELECTED: &str = "412 No group is selected";
const NO_ARTICLE_SELECTED: &str = "420 No article is selected";
pub(super) const NO_SUCH_NUMBER: &str = "423 No article has that number";

/// The `Xref` header of nearly every article fits in this.
const XREF_BYTES: usize = 128;

/// The position of the Message-ID among an overview's fields.
pub(super) const MESSAGE_ID_FIELD: usize = 3;

pub(super) struct Reader {
    pub(super) view: View,
    pub(super) node_name: PathName,
    /// Once the output has this many bytes, it is sent before more is made.
    pub(super) part_bytes: usize,
    pub(super) selected_group: Option<Group>,
    pub(super) selected_number: Option<ArticleNumber>,
}

/// What is needed to serve an article, copied from its row so that the index need not stay locked.
pub(super) struct FoundArticle {
    pub(super) number: ArticleNumber,
    /// The size does not include what this node adds to the header.
    pub(super) size_bytes: usize,
    pub(super) id: String,
    text: Text,
    xref: Vec<u8>,
}

/// Where an article's text is.
enum Text {
    Stored(Handle),
    /// Another member has just sent it.
    Borrowed(MessageId, Vec<u8>),
}

/// An article that has been read from its pack.
pub(super) struct ArticleText {
    /// The header has this node's `Path` entry and `Xref`.
    pub(super) served_head: Vec<u8>,
    stored: Vec<u8>,
    body_start: usize,
}

impl ArticleText {
    pub(super) fn body(&self) -> &[u8] {
        &self.stored[self.body_start..]
    }
}

impl Reader {
    /// Makes a reader that keeps the selected group and article of the one that it replaces.
    ///
    /// A client logs in when a command is refused, and then repeats only that command.
    pub(super) fn new(view: View, node_name: PathName, replaced: Option<Self>) -> Self {
        let mut reader = Self { view, node_name, part_bytes: PIECE_BYTES, selected_group: None, selected_number: None };
        if let Some(replaced) = replaced {
            reader.selected_group = replaced.selected_group.and_then(|group| reader.view.group(group.name.as_str()));
            reader.selected_number = replaced.selected_number;
        }
        reader
    }

    pub(super) fn require_group(&self) -> Result<&Group> {
        Ok(self.selected_group.as_ref().ok_or(NO_GROUP_SELECTED)?)
    }

    pub(super) fn require_number(&self) -> Result<ArticleNumber> {
        self.require_group()?;
        Ok(self.selected_number.ok_or(NO_ARTICLE_SELECTED)?)
    }

    /// Finds the first article of the selected group that has one of `numbers`, going in the given order.
    pub(super) fn find_first(&self, numbers: NumberRange, order: Order) -> Result<Option<FoundArticle>> {
        Ok(self.view.scan(self.require_group()?, numbers, order, |row| ControlFlow::Break(self.article_of(row)))?)
    }

    /// Opens the selected group again, since outlines of it may have made way for others since it was selected.
    /// Gives a line for each part of it that is out of reach.
    pub(super) fn reopen_group(&self) -> Result<Vec<String>> {
        if self.view.elsewhere().is_none() {
            return Ok(Vec::new());
        }
        Ok(self
            .view
            .open_group(self.require_group()?.name.as_str())?
            .map(|opened| opened.unreached)
            .unwrap_or_default())
    }

    /// Finds an article that is to be sent. One that this node does not list is borrowed, and so takes no room here.
    pub(super) fn find_or_borrow(&self, id: &MessageId) -> Result<FoundArticle> {
        let key = id.key().short();
        let elsewhere = match self.view.elsewhere() {
            Some(elsewhere) if self.view.find(key)?.is_none() => elsewhere,
            _ => return self.find_by_id(id),
        };
        let text = elsewhere.borrow(key, self.view.scope())?.ok_or(NO_SUCH_ID)?;
        Ok(FoundArticle {
            number: ArticleNumber(0),
            size_bytes: text.len(),
            id: id.to_string(),
            text: Text::Borrowed(id.clone(), text),
            xref: Vec::new(),
        })
    }

    pub(super) fn find_by_id(&self, id: &MessageId) -> Result<FoundArticle> {
        self.view.bring(id.key().short())?;
        let (found, numbers) = self.view.find_numbered(id.key().short())?.ok_or(NO_SUCH_ID)?;
        let mut xref = Vec::with_capacity(XREF_BYTES);
        self.write_xref(numbers.iter().map(|(group, number)| (group, *number)), &mut xref);
        Ok(FoundArticle {
            number: ArticleNumber(0),
            size_bytes: found.bytes,
            id: id.to_string(),
            text: Text::Stored(found.handle),
            xref,
        })
    }

    pub(super) fn find_selected(&self) -> Result<FoundArticle> {
        let number = self.require_number()?;
        Ok(self.find_first(number..=number, Order::Up)?.ok_or(NO_ARTICLE_SELECTED)?)
    }

    pub(super) fn article_of(&self, row: &Row<'_>) -> FoundArticle {
        let mut xref = Vec::with_capacity(XREF_BYTES);
        self.write_xref(row.numbers(), &mut xref);
        FoundArticle {
            number: row.number,
            size_bytes: row.overview().bytes(Stamp { node: "", xref: b"" }),
            id: String::from_utf8_lossy(row.overview().field(MESSAGE_ID_FIELD)).into(),
            text: Text::Stored(row.handle),
            xref,
        }
    }

    /// Writes an article's whole `Xref` header, or nothing if the article is in no listed group.
    pub(super) fn write_xref<'a>(
        &self,
        numbers: impl Iterator<Item = (&'a GroupName, ArticleNumber)>,
        out: &mut Vec<u8>,
    ) {
        for (index, (group, number)) in numbers.enumerate() {
            if index == 0 {
                out.extend_from_slice(b"Xref: ");
                out.extend_from_slice(self.node_name.as_str().as_bytes());
            }
            out.push(b' ');
            out.extend_from_slice(group.as_str().as_bytes());
            out.number(":", number.0);
        }
    }

    pub(super) fn read(&self, article: &FoundArticle) -> compeer_store::Result<ArticleText> {
        let (id, stored) = match &article.text {
            Text::Stored(handle) => self.view.read(*handle).map(|stored| (stored.id, stored.bytes))?,
            Text::Borrowed(id, text) => (id.clone(), text.clone()),
        };
        let stamp = Stamp { node: self.node_name.as_str(), xref: &article.xref };
        let mut served_head = Vec::with_capacity(2048);
        let head = Head::parse(&stored);
        write_served_head(&head, &id, stamp, &mut served_head);
        let body_start = stored.len() - head.body().len();
        Ok(ArticleText { served_head, stored, body_start })
    }
}
