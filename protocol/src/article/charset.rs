//! Turns bytes into text, in a character set that is declared, named by the operator, or guessed.

use std::{borrow::Cow, collections::BTreeMap};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{EUC_KR, Encoding, GBK, ISO_2022_JP, UTF_8};
use mail_parser::decoders::charsets::map::charset_decoder;
use oem_cp::code_table::DECODING_TABLE_CP_MAP;
use serde::Deserialize;

use super::seven_bit::{hz_as_gbk, iso_2022_kr_as_euc_kr};
use crate::{group::GroupName, value::InvalidValue};

/// The detector is given this much of the lines that are not UTF-8. It is slow, and more would not change its mind.
const SAMPLE_BYTES: usize = 16 << 10;

/// The hierarchies that belong to one country, but are not named by its top-level domain.
#[rustfmt::skip]
const COUNTRIES: &[(&str, &str)] = &[
    ("fido7", "ru"), ("fj", "jp"), ("grk", "gr"), ("han", "kr"), ("hun", "hu"), ("israel", "il"),
    ("japan", "jp"), ("relcom", "ru"), ("sfnet", "fi"), ("swnet", "se"), ("tnn", "jp"), ("ukr", "ua"),
];

/// A character set in which articles have been written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Charset {
    Standard(&'static Encoding),
    /// A code page of DOS, by its number.
    Dos(u16),
    Utf7,
    Iso2022Kr,
    Hz,
}

impl Charset {
    /// Returns `None` for an unknown label. So it does for ASCII, which programs declared whatever the text was.
    pub(super) fn from_label(given: &str) -> Option<Self> {
        let label = given.trim().to_ascii_lowercase().replace('_', "-");
        let standard = |label: &str| Encoding::for_label_no_replacement(label.as_bytes()).map(Self::Standard);
        match label.strip_prefix("x-").unwrap_or(&label) {
            "us-ascii" | "ascii" | "ansi-x3.4-1968" | "user-defined" => None,
            "utf-7" | "utf7" | "unicode-1-1-utf-7" => Some(Self::Utf7),
            "iso-2022-kr" => Some(Self::Iso2022Kr),
            "hz-gb-2312" | "hz" => Some(Self::Hz),
            plain if plain.starts_with("iso-2022-jp") => Some(Self::Standard(ISO_2022_JP)),
            plain => [given, &label, plain].into_iter().find_map(standard).or_else(|| Self::from_code_page(plain)),
        }
    }

    /// Reads a label such as `win-1251` or `ibm437`.
    fn from_code_page(label: &str) -> Option<Self> {
        let (maker, digits) = label.split_at(label.find(|c: char| c.is_ascii_digit())?);
        if !["", "cp", "dos", "ibm", "ms", "oem", "win", "windows"].contains(&maker.trim_end_matches(['-', ' '])) {
            return None;
        }
        let standard = match digits.parse().ok()? {
            932 => "shift_jis".into(),
            936 => "gbk".into(),
            950 => "big5".into(),
            number if DECODING_TABLE_CP_MAP.contains_key(&number) => return Some(Self::Dos(number)),
            number => format!("windows-{number}"),
        };
        Encoding::for_label(standard.as_bytes()).map(Self::Standard)
    }

    /// Asks the detector, which takes the group's hierarchy as it would a website's top-level domain.
    pub(super) fn guess<'a>(texts: impl IntoIterator<Item = &'a [u8]>, group: Option<&GroupName>) -> Self {
        let mut sample = Vec::new();
        for line in texts.into_iter().flat_map(|text| text.split_inclusive(|&byte| byte == b'\n')) {
            if sample.len() < SAMPLE_BYTES && as_plain_utf8(line).is_none() {
                sample.extend_from_slice(&line[..line.len().min(SAMPLE_BYTES)]);
            }
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Allow);
        detector.feed(&sample, sample.len() < SAMPLE_BYTES);
        Self::Standard(detector.guess(group.and_then(country_of).map(str::as_bytes), Utf8Detection::Allow))
    }

    pub(super) fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        match self {
            Self::Standard(encoding) => encoding.decode(bytes).0,
            Self::Dos(number) => DECODING_TABLE_CP_MAP[&number].decode_string_lossy(bytes).into(),
            Self::Utf7 => charset_decoder(b"utf-7").expect("the library has that set")(bytes).into(),
            Self::Iso2022Kr => EUC_KR.decode(&iso_2022_kr_as_euc_kr(bytes)).0.into_owned().into(),
            Self::Hz => GBK.decode(&hz_as_gbk(bytes)).0.into_owned().into(),
        }
    }

    /// Whether a piece of text means the same wherever it stands, since the set has no shifts and no wider units.
    pub(super) fn is_stateless(self) -> bool {
        matches!(self, Self::Standard(encoding) if encoding.is_ascii_compatible()) || matches!(self, Self::Dos(_))
    }

    /// Whether a header that is not UTF-8 can be in this set.
    pub(super) fn suits_legacy_header(self) -> bool {
        !matches!(self, Self::Standard(encoding) if encoding.output_encoding() == UTF_8) && self != Self::Utf7
    }
}

/// Returns the bytes as text if they are UTF-8, and do not switch to another set as ISO 2022 does.
pub(super) fn as_plain_utf8(bytes: &[u8]) -> Option<&str> {
    let has_switch = memchr::memchr_iter(0x1b, bytes).any(|escape| bytes.get(escape + 1) == Some(&b'$'));
    str::from_utf8(bytes).ok().filter(|_| !has_switch)
}

fn country_of(group: &GroupName) -> Option<&str> {
    let hierarchy = group.as_str().split('.').find(|part| !["alt", "free"].contains(part))?;
    let is_domain = hierarchy.len() == 2 && hierarchy.bytes().all(|byte| byte.is_ascii_lowercase());
    let listed = COUNTRIES.iter().find(|(name, _)| *name == hierarchy).map(|&(_, country)| country);
    listed.or(is_domain.then_some(hierarchy))
}

/// The character sets that an operator has named for hierarchies. They hold for text that declares none.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Charsets(BTreeMap<String, Charset>);

impl TryFrom<BTreeMap<String, String>> for Charsets {
    type Error = InvalidValue;

    fn try_from(labels: BTreeMap<String, String>) -> Result<Self, InvalidValue> {
        let mut charsets = BTreeMap::new();
        for (name, label) in labels {
            let hierarchy = name.trim_end_matches(".*");
            if hierarchy.parse::<GroupName>().is_err() {
                return Err(InvalidValue::new(&name, "a hierarchy such as relcom or alt.chinese"));
            }
            let unknown = || InvalidValue::new(&label, "a character set such as koi8-r or windows-1250");
            charsets.insert(hierarchy.into(), Charset::from_label(&label).ok_or_else(unknown)?);
        }
        Ok(Self(charsets))
    }
}

impl Charsets {
    /// Returns the set for the narrowest hierarchy that the group is in.
    pub(super) fn named_for(&self, group: &GroupName) -> Option<Charset> {
        let name = group.as_str();
        let ends = name.match_indices('.').map(|(dot, _)| dot).chain([name.len()]);
        ends.rev().find_map(|end| self.0.get(&name[..end]).copied())
    }

    /// Returns a number that changes whenever the sets do. It is 0 if there are none.
    pub fn fingerprint(&self) -> u64 {
        let hash = || u64::from_be_bytes(blake3::hash(format!("{:?}", self.0).as_bytes()).as_bytes().as_chunks().0[0]);
        if self.0.is_empty() { 0 } else { hash() }
    }
}

/// Reads text that is about a group and declares no character set, such as its description.
pub fn undeclared_text<'a>(bytes: &'a [u8], group: &GroupName) -> Cow<'a, str> {
    as_plain_utf8(bytes).map_or_else(|| Charset::guess([bytes], Some(group)).decode(bytes), Cow::Borrowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_known_however_they_were_spelled() {
        for (labels, bytes, text) in [
            ("win-1251 CP1251 x-cp1251 windows_1251 cp-1251", &b"\xec\xee\xf1\xf2"[..], "мост"),
            ("x-cp866 IBM866 866", b"\xac\xae\xe1\xe2", "мост"),
            ("ISO_8859-1 iso8859-1 latin1 ISO_8859-1:1987", b"F\xe4hre", "Fähre"),
            ("ibm437 cp850", b"F\x84hre", "Fähre"),
            ("ks_c_5601-1987 cp949 euc-kr", b"\xb9\xe8", "배"),
            ("Shift_JIS x-sjis cp932", b"\x91\x44", "船"),
        ] {
            for label in labels.split(' ') {
                assert_eq!(Charset::from_label(label).map(|set| set.decode(bytes)).as_deref(), Some(text), "{label}");
            }
        }
        for label in ["", "us-ascii", "unknown-8bit", "x-user-defined", "iso-2022-cn", "cp99999", "default"] {
            assert_eq!(Charset::from_label(label), None, "{label}");
        }
    }

    #[test]
    fn the_narrowest_hierarchy_names_the_set() {
        let labels = [("alt.*", "latin1"), ("alt.chinese", "big5")].map(|(name, label)| (name.into(), label.into()));
        let charsets = Charsets::try_from(BTreeMap::from(labels)).unwrap();
        for (group, label) in
            [("alt.chinese.text", "big5"), ("alt.chinese", "big5"), ("alt.chinesex", "latin1"), ("altx.a", "")]
        {
            assert_eq!(charsets.named_for(&group.parse().unwrap()), Charset::from_label(label), "{group}");
        }
    }
}
