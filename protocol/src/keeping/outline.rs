//! Outlines: what a node needs in order to list an article whose text another member keeps.

use serde::{Deserialize, Serialize};

use crate::{
    article::{head::Head, overview::Overview, parsed::Article, served::Stamp},
    day::{Day, Time},
    edition::Edition,
    group::GroupName,
    message_id::MessageId,
};

/// The headers in which an outline's record has the size of the real article.
const BYTES_HEADER: &str = "Outline-Bytes";
const LINES_HEADER: &str = "Outline-Lines";
/// An overview's fields are cut short, so none is longer than this.
const MAX_OVERVIEW_BYTES: usize = 20 << 10;
const NO_STAMP: Stamp<'static> = Stamp { node: "", xref: b"" };

/// An article's overview, with the facts by which it is filed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    #[serde(with = "serde_bytes")]
    overview: Vec<u8>,
    bytes: u32,
    lines: u32,
    /// The `Control` header, which is empty for an ordinary article.
    #[serde(with = "serde_bytes")]
    control: Vec<u8>,
    /// The groups that the article is posted to.
    pub groups: Vec<GroupName>,
    /// The day under which the article is filed.
    pub day: Day,
    /// The narrowest edition that holds the article at the member that keeps it.
    pub edition: Edition,
}

impl Outline {
    /// Makes the outline of an article that is no control message.
    pub fn new(overview: &Overview<'_>, groups: Vec<GroupName>, day: Day, edition: Edition) -> Self {
        let bytes = overview.bytes(NO_STAMP) as u32;
        Self {
            overview: overview.text().into(),
            bytes,
            lines: overview.lines(),
            control: Vec::new(),
            groups,
            day,
            edition,
        }
    }

    /// Makes the outline of any article from its text.
    pub fn of(article: &Article, edition: Edition) -> Self {
        let head = article.head();
        let outline = Self::new(&Overview::of(&head, article.id()), article.groups().into(), article.day(), edition);
        let control = head.get("Control").unwrap_or_default();
        Self { control: control[..control.len().min(MAX_OVERVIEW_BYTES)].into(), ..outline }
    }

    /// Returns the article's Message-ID, unless the outline has no valid one.
    pub fn id(&self) -> Option<MessageId> {
        MessageId::from_bytes(self.field(3))
    }

    /// Returns the article's `From` header.
    pub fn from(&self) -> &[u8] {
        self.field(1)
    }

    /// Returns the time in the article's `Date` header, or the start of its day if it is not filed by that header.
    pub fn time(&self) -> Option<Time> {
        self.time_in_header().or(self.day.start())
    }

    fn time_in_header(&self) -> Option<Time> {
        Time::from_header(self.field(2)).filter(|time| time.day() == self.day)
    }

    fn field(&self, index: usize) -> &[u8] {
        self.overview.split(|&byte| byte == b'\t').nth(index).unwrap_or_default()
    }

    /// Writes the outline as an article without a body, which is how it is stored. Returns `None` if it is malformed.
    pub fn to_record(&self) -> Option<Article> {
        let id = self.id()?;
        if self.overview.len().max(self.control.len()) > MAX_OVERVIEW_BYTES || self.groups.is_empty() {
            return None;
        }
        let mut text = Vec::with_capacity(self.overview.len() + 256);
        let mut write = |name: &str, value: &[u8]| {
            if !value.is_empty() {
                text.extend([name.as_bytes(), b": "].concat());
                Overview::write_unfolded(value, &mut text);
                text.extend(b"\r\n");
            }
        };
        for (index, name) in Overview::HEADERS.into_iter().enumerate() {
            write(name, self.field(index));
        }
        write("Newsgroups", self.groups.iter().map(GroupName::as_str).collect::<Vec<_>>().join(",").as_bytes());
        write("Control", &self.control);
        if let (None, Some(start)) = (self.time_in_header(), self.day.start()) {
            write("Injection-Date", start.to_header().as_bytes());
        }
        write(BYTES_HEADER, self.bytes.to_string().as_bytes());
        write(LINES_HEADER, self.lines.to_string().as_bytes());
        text.extend(b"\r\n");
        Article::parse(text).ok().filter(|record| *record.id() == id)
    }

    /// Returns the overview of the real article, from the header of the outline's record.
    pub fn overview_in_record(head: &Head<'_>, id: &MessageId) -> Overview<'static> {
        let number = |name| str::from_utf8(head.get(name)?).ok()?.parse().ok();
        Overview::of(head, id).with_size(number(BYTES_HEADER).unwrap_or(0), number(LINES_HEADER).unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_record_has_the_overview_and_the_filing_of_the_real_article() {
        for headers in [
            "Subject: Tides\r\n\tand moths\r\nFrom: Ansa <a@b.example>\r\nDate: 5 Apr 1993 10:00 GMT\r\nReferences: <0@b>\r\n",
            "Date: soon\r\nInjection-Date: 5 Apr 1993 00:00 GMT\r\n",
            "Date: 5 Apr 2093 10:00 GMT\r\nNNTP-Posting-Date: 5 Apr 1993 00:00 GMT\r\nIn-Reply-To: <0@b>\r\n",
            "Control: cancel <0@b>\r\n",
        ] {
            let text = format!("{headers}Newsgroups: a.b,c.d\r\nMessage-ID: <1@b>\r\n\r\nOne\r\nTwo\r\n");
            let real = Article::parse(text.into_bytes()).unwrap();
            let record = Outline::of(&real, Edition::Pur).to_record().unwrap();
            assert_eq!(
                (record.filed_in(), record.groups(), record.day()),
                (real.filed_in(), real.groups(), real.day())
            );
            assert_eq!(Outline::overview_in_record(&record.head(), record.id()), Overview::of(&real.head(), real.id()));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn no_field_can_add_a_header_or_a_body(fields in prop::array::uniform4("(a|\r|\n| |\0|Newsgroups: x\\.y|Control: z){0,6}")) {
            let [subject, from, date, references] = fields;
            let overview = [subject, from, date, "<1@b>".into(), references].join("\t").into_bytes();
            let groups = vec!["a.b".parse().unwrap()];
            let outline =
                Outline { overview, bytes: 9, lines: 1, control: Vec::new(), groups, day: Day::UNDATED, edition: Edition::Raw };
            let record = outline.to_record().unwrap();
            prop_assert_eq!(record.filed_in(), &outline.groups[..]);
            prop_assert!(record.head().body().is_empty());
        }
    }
}
