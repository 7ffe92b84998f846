//! Takes uuencoded files out of an article's text.

use std::sync::LazyLock;

use data_encoding::{Encoding, Specification};

/// Six bits are written as the character that many places after the space. A zero may also be a backquote.
static UUENCODE: LazyLock<Encoding> = LazyLock::new(|| {
    let mut specification = Specification::new();
    specification.symbols.extend(' '..='_');
    specification.translate.from.push('`');
    specification.translate.to.push(' ');
    specification.encoding().expect("there are 64 symbols")
});

/// A file that an author has pasted into the text.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PastedFile {
    /// The file's name, as the author gave it.
    pub name: String,
    /// The file's contents.
    pub bytes: Vec<u8>,
}

/// Returns the text without its uuencoded files, and those files. A file that is damaged or cut off stays in the text.
pub fn split_off_files(text: &str) -> (String, Vec<PastedFile>) {
    let mut words = String::with_capacity(text.len());
    let mut files = Vec::new();
    let mut lines = text.split_inclusive('\n');
    while let Some(line) = lines.next() {
        let mut ahead = lines.clone();
        match name_in(line).and_then(|name| Some((name, read_file(&mut ahead)?))) {
            Some((name, bytes)) => {
                files.push(PastedFile { name: name.into(), bytes });
                lines = ahead;
            }
            None => words.push_str(line),
        }
    }
    (words, files)
}

/// Reads a line such as `begin 644 chart.txt`.
fn name_in(line: &str) -> Option<&str> {
    let (mode, name) = line.strip_prefix("begin ")?.trim().split_once(' ')?;
    u16::from_str_radix(mode, 8).is_ok().then_some(name.trim())
}

fn read_file<'a>(lines: impl Iterator<Item = &'a str>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for line in lines.map(str::trim_end) {
        if line == "end" {
            return Some(bytes);
        }
        let Some((&count, symbols)) = line.as_bytes().split_first() else { continue };
        let length = usize::from(count.checked_sub(b' ').filter(|&count| count <= 64)? % 64);
        // Servers have dropped the spaces at the ends of lines, and some encoders add a checksum there.
        let mut symbols = symbols.to_vec();
        symbols.resize(length.div_ceil(3) * 4, b' ');
        bytes.extend_from_slice(&UUENCODE.decode(&symbols).ok()?[..length]);
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn a_whole_file_is_taken_out_and_a_part_is_not(bytes in prop::collection::vec(prop_oneof![Just(0u8), any::<u8>()], 0..150)) {
            let mut start = String::from("See this.\nbegin 644 a chart.gif\n");
            for piece in bytes.chunks(45) {
                let mut padded = piece.to_vec();
                padded.resize(piece.len().next_multiple_of(3), 0);
                start += &format!("{}{}\r\n", char::from(b' ' + piece.len() as u8), UUENCODE.encode(&padded).trim_end());
            }
            let file = PastedFile { name: "a chart.gif".into(), bytes };
            prop_assert_eq!(split_off_files(&format!("{start}`\nend\nAnsa\n")), ("See this.\nAnsa\n".into(), vec![file]));
            prop_assert_eq!(split_off_files(&start), (start.clone(), Vec::new()));
        }
    }
}
