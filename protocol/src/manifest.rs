//! Writes and checks manifests. A manifest is a list of articles, signed by the node that holds them.
//! `docs/exporting.md` specifies the format.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, Read, Write},
};

use data_encoding::{BASE64, HEXLOWER};
use sha2::{Digest, Sha256};

use crate::{
    article::parsed::Article,
    day::{Day, Time},
    group::{GroupName, PathName},
    key::ContentHash,
    mesh::identity::{Identity, NodeId},
    message_id::MessageId,
    scope::Scope,
    source::Source,
};

const FORMAT: &str = "compeer-manifest";
const VERSION: &str = "1";
/// The longest line that is read from a manifest. It is twice the line of an article that has the most groups with the
/// longest names.
const MAX_LINE_BYTES: u64 = 256 << 10;

/// The reason why a manifest could not be verified.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum BadManifest {
    #[error("it is no manifest: name the file that `compeer export` or `compeer attest` wrote")]
    NoManifest,
    #[error("it was written by a newer version of Compeer: upgrade to check it")]
    Newer,
    #[error("line {0} cannot be read: get another copy")]
    Garbled(u64),
    #[error("it ends before its signature: get another copy")]
    Unsigned,
    #[error("its signature does not fit, so it has been changed since it was signed")]
    Altered,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Writes a manifest, one article at a time.
pub struct Writer<'a, W> {
    out: W,
    signer: &'a Identity,
    /// The hash of all that has been written so far.
    hash: Sha256,
    articles: u64,
    groups: BTreeMap<GroupName, GroupTotals>,
    sources: BTreeMap<String, u64>,
}

/// What a manifest says of one group: its number of articles, and the days that they span.
struct GroupTotals {
    articles: u64,
    first: Day,
    last: Day,
}

impl GroupTotals {
    fn add(&mut self, day: Day) {
        self.articles += 1;
        self.first = self.first.min(day);
        // `Day::UNDATED` sorts last, but counts as the last day only if no article in the group has a date.
        if self.last == Day::UNDATED {
            self.last = day;
        } else if day != Day::UNDATED {
            self.last = self.last.max(day);
        }
    }
}

/// Returns the text that a manifest's signature covers, given the hash of all the lines before the signature.
fn signed_text(hash: Sha256) -> String {
    format!("{FORMAT} {VERSION} {}\n", HEXLOWER.encode(&hash.finalize()))
}

impl<'a, W: Write> Writer<'a, W> {
    /// Starts a manifest of articles from `scope`, and writes its opening lines. `name` is the signing node's name.
    pub fn new(out: W, signer: &'a Identity, name: &PathName, scope: &Scope, now: Time) -> io::Result<Self> {
        let mut writer =
            Self { out, signer, hash: Sha256::new(), articles: 0, groups: BTreeMap::new(), sources: BTreeMap::new() };
        writer.write(format!("{FORMAT} {VERSION}\nnode {}\nname {name}\nmade {now}\nscope {scope}\n", signer.id()))?;
        Ok(writer)
    }

    fn write(&mut self, text: String) -> io::Result<()> {
        self.hash.update(&text);
        self.out.write_all(text.as_bytes())
    }

    /// Writes the line for one article.
    pub fn add(&mut self, article: &Article, source: &Source) -> io::Result<()> {
        let source = source.for_publication();
        let id = article.id();
        let day = article.day();
        let content = article.content_hash();
        let text_hash = HEXLOWER.encode(&Sha256::digest(article.to_text()));
        let groups = article.groups().iter().map(GroupName::as_str).collect::<Vec<_>>().join(",");
        self.write(format!("article {id} {day} {content} {text_hash} {source} {groups}\n"))?;
        for group in article.groups() {
            self.groups.entry(group.clone()).or_insert(GroupTotals { articles: 0, first: day, last: day }).add(day);
        }
        *self.sources.entry(source).or_default() += 1;
        self.articles += 1;
        Ok(())
    }

    /// Writes the totals for each group and source, and then the signature.
    pub fn finish(mut self) -> io::Result<()> {
        for (group, GroupTotals { articles, first, last }) in std::mem::take(&mut self.groups) {
            self.write(format!("group {group} {articles} {first} {last}\n"))?;
        }
        for (source, count) in std::mem::take(&mut self.sources) {
            self.write(format!("source {source} {count}\n"))?;
        }
        self.write(format!("articles {}\n", self.articles))?;
        let signature = self.signer.sign(signed_text(self.hash).as_bytes());
        writeln!(self.out, "signature {}", BASE64.encode(&signature))?;
        self.out.flush()
    }
}

/// What a manifest with a valid signature says about itself.
#[derive(Debug, PartialEq, Eq)]
pub struct Attestation {
    /// The node that signed the manifest.
    pub node: NodeId,
    /// The name that the signing node gives itself.
    pub name: String,
    /// The time at which the signing node says that it made the manifest.
    pub made: String,
    /// The number of articles that the manifest lists.
    pub articles: u64,
}

/// Reads a manifest and verifies its signature.
///
/// `visit` is called for each article as its line is read, and so before the signature has been verified.
pub fn check(
    mut input: impl BufRead,
    mut visit: impl FnMut(MessageId, ContentHash),
) -> Result<Attestation, BadManifest> {
    let mut hash = Sha256::new();
    let mut node = None;
    let mut name = None;
    let mut made = None;
    let mut articles = 0;
    for number in 1.. {
        let mut bytes = Vec::new();
        input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)?;
        // Mail programs and editors change line ends, and may put a byte order mark in front.
        let line = str::from_utf8(&bytes).unwrap_or_default().trim_start_matches('\u{feff}').trim_end();
        let garbled = || BadManifest::Garbled(number);
        match (number, line.split_once(' ').unwrap_or((line, ""))) {
            (1, (FORMAT, VERSION)) => {}
            (1, (FORMAT, _)) => return Err(BadManifest::Newer),
            (1, _) => return Err(BadManifest::NoManifest),
            _ if bytes.is_empty() => break,
            (_, ("node", key)) => node = node.or(Some(key.parse::<NodeId>().map_err(|_| garbled())?)),
            (_, ("name", text)) => name = Some(text.to_owned()),
            (_, ("made", text)) => made = Some(text.to_owned()),
            (_, ("article", fields)) => {
                let (id, content) = parse_article_fields(fields).ok_or_else(garbled)?;
                visit(id, content);
                articles += 1;
            }
            (_, ("signature", text)) => {
                let signature = BASE64.decode(text.as_bytes()).ok().and_then(|bytes| bytes.try_into().ok());
                let (Some(signature), Some(node), Some(name), Some(made)) = (signature, node, name, made) else {
                    return Err(garbled());
                };
                let has_trailing_text = input.bytes().any(|byte| !byte.is_ok_and(|byte| byte.is_ascii_whitespace()));
                if has_trailing_text || !node.has_signed(signed_text(hash).as_bytes(), &signature) {
                    return Err(BadManifest::Altered);
                }
                return Ok(Attestation { node, name, made, articles });
            }
            _ => {}
        }
        hash.update(line);
        hash.update("\n");
    }
    Err(BadManifest::Unsigned)
}

/// Returns the Message-ID and the content hash from the fields of a manifest's `article` line.
fn parse_article_fields(fields: &str) -> Option<(MessageId, ContentHash)> {
    let mut fields = fields.split(' ');
    let id = fields.next()?.parse().ok()?;
    let _day = fields.next()?;
    let content = fields.next()?.parse().ok()?;
    Some((id, content))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::edition::Edition;

    fn manifest() -> String {
        let (mut out, signer, name) = (Vec::new(), Identity::from_seed([7; 32]), "a.example".parse().unwrap());
        let mut writer = Writer::new(&mut out, &signer, &name, &Scope::of(Edition::Raw), Time(0)).unwrap();
        for date in ["never", "2 Jan 1990", "1 Jan 1990", "no"] {
            let article = Article::parse(format!("Newsgroups: a.b\nDate: {date}\n\nText.\n").into()).unwrap();
            writer.add(&article, &Source::new(crate::source::Route::Post, "ansa")).unwrap();
        }
        writer.finish().unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn it_sums_up_and_survives_other_line_ends() {
        let text = manifest();
        assert!(text.contains("\ngroup a.b 4 1990-01-01 1990-01-02\nsource post:local 4\narticles 4\n"), "{text}");
        let resaved = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
        assert_eq!(check(resaved.as_bytes(), |_, _| ()).unwrap().articles, 4);
        assert!(matches!(check(format!("{text}articles 5\n").as_bytes(), |_, _| ()), Err(BadManifest::Altered)));
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn any_change_or_cut_is_noticed(place: prop::sample::Index, bit in 0..8) {
            let mut bytes = manifest().into_bytes();
            let at = place.index(bytes.len() - 1);
            prop_assert!(check(&bytes[..at], |_, _| ()).is_err());
            bytes[at] ^= 1u8 << bit;
            prop_assert!(check(&bytes[..], |_, _| ()).is_err());
        }
    }
}
