//! One article in a pack: a line of text, then its bytes.

use std::{fmt, io::Write, str::FromStr};

use compeer_protocol::{ArticleNumber, Day, Edition, Grade, GroupName, MessageId, Source, Time};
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
    /// A later copy that is served in the first one's place, under the same numbers.
    Preferred,
}

impl Kind {
    const NAMES: [(Self, &str); 3] =
        [(Self::Article, "article"), (Self::Variant, "variant"), (Self::Preferred, "preferred")];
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

/// What a record's first line says of its article.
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

impl Header {
    /// Appends the whole record.
    pub(super) fn write(&self, article: &[u8], out: &mut Vec<u8>) {
        let Self { kind, seq, id, arrived: Time(arrived), day, origin, edition, numbers } = self;
        let kind = Kind::NAMES[*kind as usize].1;
        let Origin { source, live, grade } = origin;
        let live = u8::from(*live);
        let length = article.len();
        writeln!(
            out,
            "#! {kind} {length} seq={seq} id={id} arrived={arrived} day={day} source={source} live={live} \
             grade={grade} edition={edition} numbers={numbers}"
        )
        .expect("writing to memory cannot fail");
        out.extend_from_slice(article);
    }

    /// Takes one record from the front of `bytes`. Fields that it does not know are passed over.
    pub(super) fn read<'a>(bytes: &mut &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (line, rest) = bytes.split_at(memchr::memchr(b'\n', bytes)?);
        let mut words = str::from_utf8(line).ok()?.strip_prefix("#! ")?.split(' ');
        let kind = words.next().and_then(|word| Kind::NAMES.iter().find(|known| known.1 == word))?.0;
        let (article, rest) = rest[1..].split_at_checked(words.next()?.parse().ok()?)?;
        let fields: Vec<_> = words.filter_map(|word| word.split_once('=')).collect();
        let header = Self {
            kind,
            seq: Seq(field(&fields, "seq")?),
            id: field(&fields, "id")?,
            arrived: Time(field(&fields, "arrived")?),
            day: field(&fields, "day")?,
            origin: Origin {
                source: field(&fields, "source")?,
                live: field::<u8>(&fields, "live")? == 1,
                grade: field(&fields, "grade")?,
            },
            edition: field(&fields, "edition")?,
            numbers: field(&fields, "numbers")?,
        };
        *bytes = rest;
        Some((header, article))
    }
}

fn field<T: FromStr>(fields: &[(&str, &str)], name: &str) -> Option<T> {
    fields.iter().find(|field| field.0 == name)?.1.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const RECORD: &str = "#! article 4 seq=7 id=<a=b@c.example> arrived=900 day=1986-11-08 source=feed:x.example \
                          live=1 grade=mixed edition=pur numbers=a.b:1,c.d:22\nhi\r\n";

    #[test]
    fn a_record_is_written_as_it_was_read_less_unknown_fields() {
        let later = RECORD.replace(" live", " colour=blue live");
        let (header, article) = Header::read(&mut later.as_bytes()).unwrap();
        let mut written = Vec::new();
        header.write(article, &mut written);
        assert_eq!(String::from_utf8(written).unwrap(), RECORD);
    }

    proptest! {
        #![proptest_config(crate::tests::seeded(500))]
        #[test]
        fn any_article_comes_back_and_no_part_of_a_record_is_one(article: Vec<u8>, cut: prop::sample::Index) {
            let (header, _) = Header::read(&mut RECORD.as_bytes()).unwrap();
            let mut bytes = Vec::new();
            header.write(&article, &mut bytes);
            prop_assert_eq!(Header::read(&mut &bytes[..]), Some((header, &article[..])));
            prop_assert_eq!(Header::read(&mut &bytes[..cut.index(bytes.len())]), None);
        }
    }
}
