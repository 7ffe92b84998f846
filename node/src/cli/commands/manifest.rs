use std::{collections::HashMap, fs::File, io::BufReader, path::PathBuf};

use anyhow::{Context, Result, ensure};
use compeer_protocol::{
    Article, ContentHash, MessageId,
    article::SizeLimits,
    manifest::{self, Attestation},
    mesh::{MAX_ARTICLE_BYTES, NodeId},
};
use compeer_store::import::{Import, Options};
use serde::Serialize;

use super::import;
use crate::{cli::terminal::Output, service::text::counted};

const EXAMPLES: usize = 10;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Check its signature and, if an export is named, that this has just the articles listed
    Check {
        manifest: PathBuf,
        /// Files or folders, in any format that `import` reads
        #[arg(value_name = "EXPORT")]
        paths: Vec<PathBuf>,
        /// The key that must have signed it
        #[arg(long, value_name = "KEY")]
        signer: Option<NodeId>,
    },
}

#[derive(Default, Serialize)]
struct Comparison {
    missing: u64,
    altered: u64,
    unlisted: u64,
    /// The first few of those.
    examples: Vec<String>,
}

#[derive(Serialize)]
struct Checked {
    node: NodeId,
    name: String,
    made: String,
    articles: u64,
    #[serde(flatten)]
    comparison: Option<Comparison>,
}

/// Each with its content hash, and whether it has been seen.
type Listed = HashMap<MessageId, (ContentHash, bool)>;

pub(super) fn run(Command::Check { manifest: path, paths, signer }: Command, output: Output) -> Result<()> {
    let mut listed = Listed::new();
    let mut note = |id, content| _ = (!paths.is_empty()).then(|| listed.insert(id, (content, false)));
    let attestation =
        File::open(&path).map_err(Into::into).and_then(|file| manifest::check(BufReader::new(file), &mut note));
    let Attestation { node, name, made, articles } = attestation.with_context(|| format!("{path:?}"))?;
    ensure!(signer.is_none_or(|signer| signer == node), "{path:?} was signed by another key: {node}");
    let comparison = (!paths.is_empty()).then(|| compare(listed, &paths)).transpose()?;
    let mut text = format!("Signed by {node} ({name}), as of {made}. It lists {}.\n", counted(articles, "article"));
    let differences = comparison.as_ref().map_or(0, |Comparison { missing, altered, unlisted, examples }| {
        text += &if examples.is_empty() { "The export has just those.".into() } else { examples.join("\n") };
        missing + altered + unlisted
    });
    output.show_as(&Checked { node, name, made, articles, comparison }, text)?;
    ensure!(
        differences == 0,
        "the export differs from its manifest in {}: get another copy",
        counted(differences, "article")
    );
    Ok(())
}

fn compare(mut listed: Listed, paths: &[PathBuf]) -> Result<Comparison> {
    let (scratch, mut comparison) = (tempfile::tempdir()?, Comparison::default());
    let options = Options {
        groups: Default::default(),
        sizes: SizeLimits::flat(MAX_ARTICLE_BYTES),
        unescape_from: false,
        keep_numbers: false,
    };
    let (summary, sorted) = import::read(Import::new(scratch.path(), options), paths)?;
    let Comparison { missing, altered, unlisted, examples } = &mut comparison;
    let mut note = |count: &mut u64, fault: &str, id: &MessageId| {
        *count += 1;
        examples.extend((examples.len() < EXAMPLES).then(|| format!("{fault}: {id}")));
    };
    for waiting in sorted {
        let article = Article::parse(waiting?.bytes)?;
        match listed.get_mut(article.id()).map(|(content, is_seen)| (*content, *is_seen = true)) {
            Some((content, ())) if content == article.content_hash() => {}
            Some(_) => note(altered, "Altered", article.id()),
            None => note(unlisted, "Not listed", article.id()),
        }
    }
    listed.iter().filter(|(_, (_, is_seen))| !is_seen).for_each(|(id, _)| note(missing, "Missing", id));
    *unlisted += summary.quarantined;
    examples.extend(summary.rejections.iter().map(|rejection| format!("No article: {rejection}")));
    Ok(comparison)
}
