//! The commands of a newsreader (RFC 3977 sections 6 to 8).

use std::ops::ControlFlow;

use compeer_protocol::{
    ArticleNumber, MessageId, PathName, Wildmat,
    article::{Head, Stamp, write_served_head},
    nntp::{Command, NumberRange, Part, Pick, Span, write_stuffed},
};
use compeer_store::{Group, Handle, Order, Row, View};

use super::{
    listing::{Column, Listing},
    lists,
    reply::{Output, Result},
};
use crate::service::{config::Readers, listener::replies::PIECE_BYTES};

const NO_GROUP: &str = "412 No group is selected";
const NO_CURRENT: &str = "420 No article is selected";
const NO_NUMBER: &str = "423 No article has that number";
const NO_ID: &str = "430 No such article";

pub(super) struct Reader {
    pub(super) view: View,
    pub(super) name: PathName,
    /// Output is sent once there is this much, before more is made.
    pub(super) part_bytes: usize,
    /// Whether the client has shown that, by asking for the capabilities.
    pub(super) knows_rfc_3977: bool,
    group: Option<Group>,
    current: Option<ArticleNumber>,
}

/// What a command has yet to write.
pub(super) enum Rest {
    Nothing,
    Listing(Listing),
    Long(LongAnswer),
}

/// An answer that can only be made whole, and may be too long for one part.
pub(super) enum LongAnswer {
    Article(Part, Located),
    ActiveTimes(Wildmat),
}

/// What is needed of a row once the index is unlocked.
pub(super) struct Located {
    pub(super) number: ArticleNumber,
    /// Without what this node adds to the header.
    pub(super) size_bytes: usize,
    handle: Handle,
    id: String,
    xref: Vec<u8>,
}

impl Reader {
    /// Keeps the place of the reader that it replaces, since clients log in when a command is refused, and repeat only that.
    pub(super) fn new(view: View, name: PathName, old: Option<Self>) -> Self {
        let (group, current) = old.map(|old| (old.group, old.current)).unwrap_or_default();
        let group = group.and_then(|group| view.group(group.name.as_str()));
        Self { group, current, view, name, part_bytes: PIECE_BYTES, knows_rfc_3977: false }
    }

    /// A long answer is begun, and the rest given back.
    pub(super) fn handle(&mut self, command: Command<'_>, config: &Readers, out: &mut Vec<u8>) -> Result<Rest> {
        match command {
            Command::Group(name) => self.select(name, out)?,
            Command::ListGroup(name, numbers) => {
                let selected = self.group.as_ref().map(|group| group.name.to_string());
                self.select(name.or(selected.as_deref()).ok_or(NO_GROUP)?, out)?;
                return Ok(Rest::Listing(Listing::Rows(self.selected()?.clone(), numbers, Column::Number)));
            }
            Command::Article(part, pick) => return self.article(part, pick, out),
            Command::Next => self.step(Order::Up, out)?,
            Command::Last => self.step(Order::Down, out)?,
            Command::Over { span, legacy } => {
                return self.rows(span, Column::Overview, legacy, "224 Overview follows", out);
            }
            Command::Hdr { header, span, legacy } => {
                let response = if legacy { "221 Header follows" } else { "225 Header follows" };
                return self.rows(span, Column::header(header, legacy, None)?, legacy, response, out);
            }
            Command::Pat { header, span, pattern } => {
                return self.rows(span, Column::header(header, true, Some(pattern))?, true, "221 Header follows", out);
            }
            Command::List(list) => return Ok(self.list(list, config, out)),
            Command::NewGroups(since) => return Ok(lists::new_groups(since, out)),
            Command::NewNews(groups, since) => {
                let after = self.view.mark_at(since)?;
                out.line("230 New articles follow");
                return Ok(Rest::Listing(Listing::News(groups, after)));
            }
            _ => return Err("500 Unknown command".into()),
        }
        Ok(Rest::Nothing)
    }

    pub(super) fn make_long(&self, answer: &LongAnswer) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        match answer {
            LongAnswer::Article(part, article) => self.write_article(*part, article, &mut out)?,
            LongAnswer::ActiveTimes(wildmat) => self.write_active_times(wildmat, &mut out),
        }
        Ok(out)
    }

    fn selected(&self) -> Result<&Group> {
        Ok(self.group.as_ref().ok_or(NO_GROUP)?)
    }

    fn select(&mut self, name: &str, out: &mut Vec<u8>) -> Result {
        let group = self.view.group(name).ok_or("411 No such group")?;
        out.line(format_args!("211 {} {} {} {}", group.count, group.low, group.high, group.name));
        self.current = (group.count > 0).then_some(group.low);
        self.group = Some(group);
        Ok(())
    }

    /// The whole `Xref` header, or nothing if the article is in no listed group.
    pub(super) fn write_xref(&self, row: &Row<'_>, out: &mut Vec<u8>) {
        for (index, (group, number)) in row.numbers().enumerate() {
            if index == 0 {
                out.extend_from_slice(b"Xref: ");
                out.extend_from_slice(self.name.as_str().as_bytes());
            }
            out.push(b' ');
            out.extend_from_slice(group.as_str().as_bytes());
            out.number(":", number.0);
        }
    }

    pub(super) fn locate(&self, row: &Row<'_>) -> Located {
        let mut xref = Vec::new();
        self.write_xref(row, &mut xref);
        Located {
            number: row.number,
            size_bytes: row.overview().bytes(Stamp { node: "", xref: b"" }),
            handle: row.handle,
            id: String::from_utf8_lossy(row.overview().field(3)).into(),
            xref,
        }
    }

    fn first_in(&self, numbers: NumberRange, order: Order) -> Result<Option<Located>> {
        Ok(self.view.scan(self.selected()?, numbers, order, |row| ControlFlow::Break(self.locate(row)))?)
    }

    fn by_id(&self, id: &MessageId) -> Result<Located> {
        Ok(self.view.row(id.key().short(), |row| self.locate(row))?.ok_or(NO_ID)?)
    }

    fn current(&self) -> Result<Located> {
        let number = self.selected().map(|_| self.current)?.ok_or(NO_CURRENT)?;
        Ok(self.first_in(number..=number, Order::Up)?.ok_or(NO_CURRENT)?)
    }

    /// The header as it is served, and the article as it is stored.
    pub(super) fn read(&self, article: &Located) -> compeer_store::Result<(Vec<u8>, Vec<u8>)> {
        let (stored, mut head) = (self.view.read(article.handle)?, Vec::with_capacity(2048));
        let stamp = Stamp { node: self.name.as_str(), xref: &article.xref };
        write_served_head(&Head::parse(&stored.bytes), &stored.id, stamp, &mut head);
        Ok((head, stored.bytes))
    }

    fn article(&mut self, part: Part, pick: Pick, out: &mut Vec<u8>) -> Result<Rest> {
        let article = match pick {
            Pick::Current => self.current()?,
            Pick::Id(id) => self.by_id(&id)?,
            Pick::Number(number) => {
                let article = self.first_in(number..=number, Order::Up)?.ok_or(NO_NUMBER)?;
                self.current = Some(number);
                article
            }
        };
        if part != Part::Nothing && article.size_bytes > self.part_bytes {
            return Ok(Rest::Long(LongAnswer::Article(part, article)));
        }
        self.write_article(part, &article, out)?;
        Ok(Rest::Nothing)
    }

    fn write_article(&self, part: Part, article: &Located, out: &mut Vec<u8>) -> Result {
        out.line(format_args!("{} {} {}", part as u16, article.number, article.id));
        if part == Part::Nothing {
            return Ok(());
        }
        let (head, stored) = self.read(article)?;
        if part != Part::Body {
            write_stuffed(&head, out);
        }
        if part == Part::Whole {
            out.line("");
        }
        if part != Part::Head {
            // With room for the end of the block, which would otherwise double the buffer.
            out.reserve(stored.len());
            write_stuffed(Head::parse(&stored).body(), out);
        }
        out.end_block();
        Ok(())
    }

    fn step(&mut self, order: Order, out: &mut Vec<u8>) -> Result {
        let current = self.selected().map(|_| self.current)?.ok_or(NO_CURRENT)?;
        let article = match order {
            Order::Up => self.first_in(current.next()..=ArticleNumber::MAX, order)?.ok_or("421 No next article")?,
            Order::Down => {
                self.first_in(ArticleNumber(1)..=current.previous(), order)?.ok_or("422 No previous article")?
            }
        };
        self.current = Some(article.number);
        out.line(format_args!("223 {} {}", article.number, article.id));
        Ok(())
    }

    fn rows(&self, span: Span, column: Column, legacy: bool, response: &str, out: &mut Vec<u8>) -> Result<Rest> {
        out.line(response);
        let numbers = match span {
            Span::Id(id) => return Ok(Rest::Listing(Listing::One(self.by_id(&id).map(|_| id)?, column))),
            Span::Current => self.current().map(|article| article.number..=article.number)?,
            // Older clients expect an empty list from the older commands.
            Span::Range(numbers) if legacy => numbers,
            Span::Range(numbers) => self.first_in(numbers.clone(), Order::Up)?.map(|_| numbers).ok_or(NO_NUMBER)?,
        };
        Ok(Rest::Listing(Listing::Rows(self.selected()?.clone(), numbers, column)))
    }
}
