//! Cuts a block of overviews into columns, and joins it again. Each column is of one sort of value, and so compresses far
//! better than the rows do.
//!
//! A value has a head of numbers, the length of its text, that text, and a tail. The text starts with a subject, an author
//! and a date, each ended by a tab. A value of any other form is kept whole, as a tail.

use std::ops::Range;

use byteview::ByteView;
use memchr::memchr;

use super::{
    block::{BlockBuilder, BlockRows},
    values::{push_varint, take_varint},
};
use crate::base::error::{Error, Result};

/// Says where the text is in a row's value.
pub(crate) type TextFinder = fn(&[u8]) -> Range<usize>;

pub(super) const COLUMNS: usize = 8;
/// What stands in a date for the time of day. Without the time, a date is much like its neighbours.
const CLOCK_MARK: u8 = b'\n';
const CLOCK_BYTES: usize = "12:34:56".len();

#[derive(Default)]
pub(super) struct Columns<T> {
    /// A block with the same keys and deletions, but with empty values.
    keys: T,
    /// Each head's length, and by how much each of its bytes differs from that of the head before.
    heads: T,
    subjects: T,
    authors: T,
    dates: T,
    /// The hours, minutes and seconds that have been taken out of the dates.
    clocks: T,
    /// The rest of each text, ended by a line feed.
    ids: T,
    /// Each tail's length and bytes.
    tails: T,
}

impl<T> Columns<T> {
    pub(super) fn into_array(self) -> [T; COLUMNS] {
        [self.keys, self.heads, self.subjects, self.authors, self.dates, self.clocks, self.ids, self.tails]
    }

    pub(super) fn of_array([keys, heads, subjects, authors, dates, clocks, ids, tails]: [T; COLUMNS]) -> Self {
        Self { keys, heads, subjects, authors, dates, clocks, ids, tails }
    }
}

/// The parts of a value that has the usual form.
struct Parts<'a> {
    head: &'a [u8],
    subject: &'a [u8],
    author: &'a [u8],
    date: &'a [u8],
    ids: &'a [u8],
    tail: &'a [u8],
}

impl<'a> Parts<'a> {
    fn of(value: &'a [u8], place: Range<usize>) -> Option<Self> {
        let mut text = &value[place.clone()];
        if memchr(b'\n', text).is_some() {
            return None;
        }
        let mut length = [0; 10];
        let length = postcard::to_slice(&text.len(), &mut length).ok()?;
        Some(Self {
            head: value[..place.start].strip_suffix(length).filter(|head| !head.is_empty())?,
            subject: take_field(&mut text)?,
            author: take_field(&mut text)?,
            date: take_field(&mut text)?,
            ids: text,
            tail: &value[place.end..],
        })
    }
}

/// Takes the bytes up to and with the next tab.
fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    bytes.split_off(..=memchr(b'\t', bytes)?)
}

fn take_line<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    bytes.split_off(..=memchr(b'\n', bytes)?)?.strip_suffix(b"\n")
}

fn take_counted<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_varint(bytes)?;
    bytes.split_off(..length)
}

/// Gives where a date's time of day starts, and its hours, minutes and seconds.
fn find_clock(date: &[u8]) -> Option<(usize, [u8; 3])> {
    let start = memchr(b':', date)?.checked_sub(2)?;
    let &[h, hh, b':', m, mm, b':', s, ss] = date[start..].first_chunk()? else { return None };
    let are_digits = [h, hh, m, mm, s, ss].iter().all(u8::is_ascii_digit);
    are_digits.then(|| (start, [(h, hh), (m, mm), (s, ss)].map(|(tens, ones)| (tens - b'0') * 10 + (ones - b'0'))))
}

fn clock_text(clock: [u8; 3]) -> [u8; CLOCK_BYTES] {
    let [[h, hh], [m, mm], [s, ss]] = clock.map(|number| [b'0' + number / 10, b'0' + number % 10]);
    [h, hh, b':', m, mm, b':', s, ss]
}

pub(super) fn cut(block: &[u8], find_text: TextFinder) -> Result<Columns<Vec<u8>>> {
    let mut columns = Columns::<Vec<u8>>::default();
    let mut keys = BlockBuilder::default();
    let mut last_head = Vec::new();
    let mut rows = BlockRows::default();
    rows.begin(block.into());
    while rows.advance()? {
        keys.push(&rows.row.key, rows.value().map(|_| &[][..]));
        let Some(value) = rows.value() else { continue };
        match Parts::of(value, find_text(value)) {
            Some(parts) => columns.push(&parts, &mut last_head),
            None => columns.push_whole(value),
        }
    }
    columns.keys = keys.bytes().to_vec();
    Ok(columns)
}

impl Columns<Vec<u8>> {
    fn push(&mut self, parts: &Parts<'_>, last_head: &mut Vec<u8>) {
        push_varint(&mut self.heads, parts.head.len());
        last_head.resize(parts.head.len(), 0);
        self.heads.extend(parts.head.iter().zip(&*last_head).map(|(byte, last)| byte.wrapping_sub(*last)));
        last_head.copy_from_slice(parts.head);
        self.subjects.extend_from_slice(parts.subject);
        self.authors.extend_from_slice(parts.author);
        self.push_date(parts.date);
        self.ids.extend_from_slice(parts.ids);
        self.ids.push(b'\n');
        self.push_tail(parts.tail);
    }

    fn push_date(&mut self, date: &[u8]) {
        let Some((start, clock)) = find_clock(date) else { return self.dates.extend_from_slice(date) };
        self.dates.extend_from_slice(&date[..start]);
        self.dates.push(CLOCK_MARK);
        self.dates.extend_from_slice(&date[start + CLOCK_BYTES..]);
        self.clocks.extend_from_slice(&clock);
    }

    fn push_whole(&mut self, value: &[u8]) {
        push_varint(&mut self.heads, 0);
        self.push_tail(value);
    }

    fn push_tail(&mut self, tail: &[u8]) {
        push_varint(&mut self.tails, tail.len());
        self.tails.extend_from_slice(tail);
    }
}

pub(super) fn join(mut columns: Columns<&[u8]>, block_bytes: usize) -> Result<ByteView> {
    let mut block = BlockBuilder::with_capacity(block_bytes);
    let mut last_head = Vec::new();
    let mut value = Vec::new();
    let mut keys = BlockRows::default();
    keys.begin(columns.keys.into());
    while keys.advance()? {
        if keys.value().is_none() {
            block.push(&keys.row.key, None);
            continue;
        }
        value.clear();
        columns.take_value(&mut last_head, &mut value).ok_or_else(|| Error::Index("a column is cut short".into()))?;
        block.push(&keys.row.key, Some(&value));
    }
    Ok(block.bytes().into())
}

impl Columns<&[u8]> {
    fn take_value(&mut self, last_head: &mut Vec<u8>, value: &mut Vec<u8>) -> Option<()> {
        let differences = take_counted(&mut self.heads)?;
        if !differences.is_empty() {
            last_head.resize(differences.len(), 0);
            for (byte, difference) in last_head.iter_mut().zip(differences) {
                *byte = byte.wrapping_add(*difference);
            }
            value.extend_from_slice(last_head);
            self.take_text(value)?;
        }
        value.extend_from_slice(take_counted(&mut self.tails)?);
        Some(())
    }

    fn take_text(&mut self, value: &mut Vec<u8>) -> Option<()> {
        let subject = take_field(&mut self.subjects)?;
        let author = take_field(&mut self.authors)?;
        let date = take_field(&mut self.dates)?;
        let ids = take_line(&mut self.ids)?;
        let clock;
        let parts = match memchr(CLOCK_MARK, date) {
            Some(mark) => {
                clock = clock_text(self.clocks.split_off(..3)?.try_into().ok()?);
                [subject, author, &date[..mark], &clock, &date[mark + 1..], ids]
            }
            None => [subject, author, date, b"", b"", ids],
        };
        push_varint(value, parts.iter().map(|part| part.len()).sum());
        for part in parts {
            value.extend_from_slice(part);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::{index::kv::values::encode, tests::seeded};

    /// The first byte says where the text starts. The last two bytes are the tail.
    fn find_text(value: &[u8]) -> Range<usize> {
        let end = value.len().saturating_sub(2);
        value.first().map_or(0, |&start| usize::from(start).min(end))..end
    }

    fn value_of(head: &[u8], text: &str) -> Vec<u8> {
        let length = encode(&text.len());
        [&[(1 + head.len() + length.len()) as u8], head, &length, text.as_bytes(), b"\t\n"].concat()
    }

    fn block_of(values: &[Option<Vec<u8>>]) -> Vec<u8> {
        let mut block = BlockBuilder::default();
        for (number, value) in (0u16..).zip(values) {
            block.push(&[&b"N"[..], &(number * number).to_be_bytes()].concat(), value.as_deref());
        }
        block.bytes().to_vec()
    }

    fn value() -> impl Strategy<Value = Vec<u8>> {
        let usual = "[a-c :]{0,9}\t[a-c]{0,150}\t[0-9: ]{0,3}([0-9]{2}:[0-9]{2}:[0-9a]{2})?[0-9: ]{0,9}\t[<>\t ]{0,9}";
        let text = prop_oneof![4 => usual, 1 => "[0-9:\t\n\0]{0,30}"];
        let with_text = (vec(any::<u8>(), 0..9), text).prop_map(|(head, text)| value_of(&head, &text));
        prop_oneof![5 => with_text, 1 => vec(any::<u8>(), 0..20)]
    }

    proptest! {
        #![proptest_config(seeded(300))]
        #[test]
        fn any_block_is_joined_as_it_was(values in vec(prop::option::weighted(0.9, value()), 0..30)) {
            let block = block_of(&values);
            let columns = cut(&block, find_text).unwrap().into_array();
            let joined = join(Columns::of_array(columns.each_ref().map(Vec::as_slice)), block.len()).unwrap();
            prop_assert_eq!(&*joined, &*block);
        }
    }

    #[test]
    fn each_part_of_an_overview_goes_to_its_column() {
        let values = [
            value_of(&[7], "Tea\tAda\t3 May 1999 23:59:07 GMT\t<1@made-up>\t"),
            value_of(&[9], "Re: Tea\tBo\tlast night\t<2@made-up>\t<1@made-up>"),
        ];
        let columns = cut(&block_of(&values.map(Some)), find_text).unwrap();
        assert_eq!(columns.heads, [2, 3, 7, 2, 0, 2]);
        assert_eq!(columns.subjects, b"Tea\tRe: Tea\t");
        assert_eq!(columns.authors, b"Ada\tBo\t");
        assert_eq!(columns.dates, b"3 May 1999 \n GMT\tlast night\t");
        assert_eq!(columns.clocks, [23, 59, 7]);
        assert_eq!(columns.ids, b"<1@made-up>\t\n<2@made-up>\t<1@made-up>\n");
    }
}
