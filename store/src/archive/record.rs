//! One article in a pack: its bytes, and a line that says what this node knows of it.

use std::{fmt, io::Write, str::FromStr};

use compeer_protocol::{ArticleNumber, Day, Edition, Grade, GroupName, MessageId, Source, Time, article::ContentChunk};
use serde::{Deserialize, Serialize};

use crate::base::position::Seq;

/// How a copy of an article reached this node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    /// The route and the name of the sender or file.
    pub source: Source,
    /// Whether the copy came as news, and not as history.
    pub live: bool,
    /// The source's grade at the time.
    pub grade: Grade,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Article,
    /// A later copy that differs in substance. It has no numbers.
    Variant,
    /// A later copy that the operator has had served in the first one's place, under the same numbers.
    Preferred,
    /// The overview of an article whose text another member keeps. It has numbers, like an article.
    Outline,
    /// A later copy that is served in the first one's place, as a preferred one is, but by the rule for rival copies.
    Chosen,
}

/// An outline has this in place of a content hash, in the index and in its pack's table.
pub(crate) const OUTLINE_CONTENT: [u8; 16] = [0xff; 16];

impl Kind {
    const NAMES: [(Self, &str); 5] = [
        (Self::Article, "article"),
        (Self::Variant, "variant"),
        (Self::Preferred, "preferred"),
        (Self::Outline, "outline"),
        (Self::Chosen, "chosen"),
    ];

    pub(crate) fn is_replacement(self) -> bool {
        matches!(self, Self::Preferred | Self::Chosen)
    }
}

/// An article's number in each of its groups, written `a.b:1,c.d:7`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Numbers(pub(crate) Vec<(GroupName, ArticleNumber)>);

impl fmt::Display for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (group, number)) in self.0.iter().enumerate() {
            write!(f, "{}{group}:{number}", if index == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}

impl FromStr for Numbers {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let pair = |pair: &str| {
            let (group, number) = pair.split_once(':')?;
            Some((group.parse().ok()?, ArticleNumber(number.parse().ok()?)))
        };
        text.split_terminator(',').map(pair).collect::<Option<_>>().map(Self).ok_or(())
    }
}

/// What a record's line says of its article.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) kind: Kind,
    pub(crate) seq: Seq,
    pub(crate) id: MessageId,
    pub(crate) arrived: Time,
    pub(crate) day: Day,
    pub(crate) origin: Origin,
    pub(crate) edition: Edition,
    pub(crate) numbers: Numbers,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) header: Header,
    pub(crate) article: Vec<u8>,
}

/// A compressed content chunk of a pack, with a [`Filing`] for each of its articles.
pub(crate) struct StoredChunk {
    pub(crate) filings: Vec<Filing>,
    pub(crate) content: ContentChunk,
}

/// The part of a [`Header`] that is needed to pass its record on unread.
pub(crate) struct Filing {
    pub(crate) seq: Seq,
    pub(crate) first_group: Option<GroupName>,
}

impl Header {
    /// Appends the line of a record whose article has `length` bytes.
    pub(super) fn write(&self, length: usize, out: &mut Vec<u8>) {
        let Self { kind, seq, id, arrived: Time(arrived), day, origin, edition, numbers } = self;
        let kind = Kind::NAMES[*kind as usize].1;
        let Origin { source, live, grade } = origin;
        let live = u8::from(*live);
        writeln!(
            out,
            "#! {kind} {length} seq={seq} id={id} arrived={arrived} day={day} source={source} live={live} \
             grade={grade} edition={edition} numbers={numbers}"
        )
        .expect("writing to memory cannot fail");
    }
}

/// A record's line as it is stored, without its line end.
#[derive(Clone, Copy)]
pub(super) struct RecordLine<'a>(&'a [u8]);

impl<'a> RecordLine<'a> {
    /// Takes a line from the front of `bytes`.
    pub(super) fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let end = memchr::memchr(b'\n', bytes)?;
        let line = Self(&bytes[..end]);
        *bytes = &bytes[end + 1..];
        Some(line)
    }

    pub(super) fn article_bytes(self) -> Option<usize> {
        let word = self.0.strip_prefix(b"#! ")?.split(|&byte| byte == b' ').nth(1)?;
        str::from_utf8(word).ok()?.parse().ok()
    }

    pub(super) fn filing(self) -> Option<Filing> {
        let mut words = str::from_utf8(self.0).ok()?.split_ascii_whitespace();
        let seq = words.clone().find_map(|word| word.strip_prefix("seq="))?.parse().ok()?;
        let numbers = words.rfind(|word| word.starts_with("numbers="))?.strip_prefix("numbers=")?;
        let first_group = numbers.split_once(':').and_then(|(group, _)| group.parse().ok());
        Some(Filing { seq: Seq(seq), first_group })
    }

    /// Fields that this program does not know are passed over.
    pub(super) fn header(self) -> Option<Header> {
        let mut words = str::from_utf8(self.0).ok()?.strip_prefix("#! ")?.split_ascii_whitespace();
        let kind = words.next().and_then(|word| Kind::NAMES.iter().find(|known| known.1 == word))?.0;
        let mut values = Values::default();
        for (name, value) in words.filter_map(name_and_value) {
            if let Some(slot) = values.slot(name) {
                slot.get_or_insert(value);
            }
        }
        Some(Header {
            kind,
            seq: Seq(parsed(values.seq)?),
            id: parsed(values.id)?,
            arrived: Time(parsed(values.arrived)?),
            day: parsed(values.day)?,
            origin: Origin {
                source: parsed(values.source)?,
                live: parsed::<u8>(values.live)? == 1,
                grade: parsed(values.grade)?,
            },
            edition: parsed(values.edition)?,
            numbers: parsed(values.numbers)?,
        })
    }
}

/// The values of a line's fields, as text.
#[derive(Default)]
struct Values<'a> {
    seq: Option<&'a str>,
    id: Option<&'a str>,
    arrived: Option<&'a str>,
    day: Option<&'a str>,
    source: Option<&'a str>,
    live: Option<&'a str>,
    grade: Option<&'a str>,
    edition: Option<&'a str>,
    numbers: Option<&'a str>,
}

impl<'a> Values<'a> {
    fn slot(&mut self, name: &str) -> Option<&mut Option<&'a str>> {
        Some(match name {
            "seq" => &mut self.seq,
            "id" => &mut self.id,
            "arrived" => &mut self.arrived,
            "day" => &mut self.day,
            "source" => &mut self.source,
            "live" => &mut self.live,
            "grade" => &mut self.grade,
            "edition" => &mut self.edition,
            "numbers" => &mut self.numbers,
            _ => return None,
        })
    }
}

/// Names are so short that this loop is quicker than `split_once`.
fn name_and_value(word: &str) -> Option<(&str, &str)> {
    let at = word.bytes().position(|byte| byte == b'=')?;
    Some((&word[..at], &word[at + 1..]))
}

fn parsed<T: FromStr>(value: Option<&str>) -> Option<T> {
    value?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = "#! article 4 seq=7 id=<a=b@c.example> arrived=900 day=1986-11-08 source=feed:x.example \
                        live=1 grade=mixed edition=pur numbers=a.b:1,c.d:22\n";

    #[test]
    fn a_line_is_written_as_it_was_read_less_unknown_fields() {
        let later = LINE.replace(" live", " colour=blue live");
        let line = RecordLine::take(&mut later.as_bytes()).unwrap();
        let mut written = Vec::new();
        line.header().unwrap().write(line.article_bytes().unwrap(), &mut written);
        assert_eq!(String::from_utf8(written).unwrap(), LINE);
        let Filing { seq, first_group } = line.filing().unwrap();
        assert_eq!((seq, first_group), (Seq(7), "a.b".parse().ok()));
    }
}
