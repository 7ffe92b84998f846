//! A node's signed list of articles. `docs/exporting.md` specifies it.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, Read, Write},
};

use data_encoding::{BASE64, HEXLOWER};
use sha2::{Digest, Sha256};

use crate::{
    Article, ContentHash, Day, GroupName, MessageId, PathName, Route, Scope, Source, Time,
    mesh::{Identity, NodeId},
};

const FORMAT: &str = "compeer-manifest";
const VERSION: &str = "1";
/// Twice that of an article in the most groups with the longest names.
const MAX_LINE_BYTES: u64 = 256 << 10;

/// Why a manifest proves nothing.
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

/// Writes a manifest, an article at a time.
pub struct Writer<'a, W> {
    out: W,
    signer: &'a Identity,
    hash: Sha256,
    articles: u64,
    /// Each with its count, and its first and last day.
    groups: BTreeMap<GroupName, (u64, Day, Day)>,
    sources: BTreeMap<String, u64>,
}

fn signed_text(hash: Sha256) -> String {
    format!("{FORMAT} {VERSION} {}\n", HEXLOWER.encode(&hash.finalize()))
}

impl<'a, W: Write> Writer<'a, W> {
    /// For articles of that scope.
    pub fn new(out: W, signer: &'a Identity, name: &PathName, scope: &Scope, now: Time) -> io::Result<Self> {
        let (hash, articles, groups, sources) = Default::default();
        let mut writer = Self { out, signer, hash, articles, groups, sources };
        writer.write(format!("{FORMAT} {VERSION}\nnode {}\nname {name}\nmade {now}\nscope {scope}\n", signer.id()))?;
        Ok(writer)
    }

    fn write(&mut self, text: String) -> io::Result<()> {
        self.hash.update(&text);
        self.out.write_all(text.as_bytes())
    }

    /// Lists one.
    pub fn add(&mut self, article: &Article, source: &Source) -> io::Result<()> {
        // Who has an account is nobody else's business.
        let source = if source.route() == Route::Post { "post:local".into() } else { source.to_string() };
        let (id, day, content) = (article.id(), article.day(), article.content_hash());
        let text = HEXLOWER.encode(&Sha256::digest(article.to_text()));
        let groups = article.groups().iter().map(GroupName::as_str).collect::<Vec<_>>().join(",");
        self.write(format!("article {id} {day} {content} {text} {source} {groups}\n"))?;
        for group in article.groups() {
            let (count, first, last) = self.groups.entry(group.clone()).or_insert((0, day, day));
            (*count, *first) = (*count + 1, day.min(*first));
            *last = if day == Day::UNDATED || *last == Day::UNDATED { day.min(*last) } else { day.max(*last) };
        }
        *self.sources.entry(source).or_default() += 1;
        self.articles += 1;
        Ok(())
    }

    /// Adds the totals, and signs.
    pub fn finish(mut self) -> io::Result<()> {
        for (group, (count, first, last)) in std::mem::take(&mut self.groups) {
            self.write(format!("group {group} {count} {first} {last}\n"))?;
        }
        for (source, count) in std::mem::take(&mut self.sources) {
            self.write(format!("source {source} {count}\n"))?;
        }
        self.write(format!("articles {}\n", self.articles))?;
        writeln!(self.out, "signature {}", BASE64.encode(&self.signer.sign(signed_text(self.hash).as_bytes())))?;
        self.out.flush()
    }
}

/// What a sound manifest says of itself.
#[derive(Debug, PartialEq, Eq)]
pub struct Attestation {
    /// Who signed it.
    pub node: NodeId,
    /// What that node calls itself.
    pub name: String,
    /// When it says that it did.
    pub made: String,
    /// How many it lists.
    pub articles: u64,
}

/// Checks the signature. `visit` is told of each article before that is done.
pub fn check(
    mut input: impl BufRead,
    mut visit: impl FnMut(MessageId, ContentHash),
) -> Result<Attestation, BadManifest> {
    let (mut hash, mut node, mut name, mut made, mut articles) = (Sha256::new(), None, None, None, 0);
    for number in 1.. {
        let mut bytes = Vec::new();
        input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)?;
        // Mail and editors change line ends, and may put a mark in front.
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
                let mut fields = fields.split(' ');
                let listed = fields.next().and_then(|id| Some((id.parse().ok()?, fields.nth(1)?.parse().ok()?)));
                listed.map(|(id, content)| visit(id, content)).ok_or_else(garbled)?;
                articles += 1;
            }
            (_, ("signature", text)) => {
                let signature = BASE64.decode(text.as_bytes()).ok().and_then(|bytes| bytes.try_into().ok());
                let (((signature, node), name), made) = signature.zip(node).zip(name).zip(made).ok_or_else(garbled)?;
                let has_more = input.bytes().any(|byte| !byte.is_ok_and(|byte| byte.is_ascii_whitespace()));
                let is_sound = !has_more && node.signed(signed_text(hash).as_bytes(), &signature);
                return is_sound.then_some(Attestation { node, name, made, articles }).ok_or(BadManifest::Altered);
            }
            _ => {}
        }
        hash.update(line);
        hash.update("\n");
    }
    Err(BadManifest::Unsigned)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Edition;

    fn manifest() -> String {
        let (mut out, signer, name) = (Vec::new(), Identity::from_seed([7; 32]), "a.example".parse().unwrap());
        let mut writer = Writer::new(&mut out, &signer, &name, &Scope::of(Edition::Raw), Time(0)).unwrap();
        for date in ["never", "2 Jan 1990", "1 Jan 1990", "no"] {
            let article = Article::parse(format!("Newsgroups: a.b\nDate: {date}\n\nText.\n").into()).unwrap();
            writer.add(&article, &Source::new(Route::Post, "ansa")).unwrap();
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
