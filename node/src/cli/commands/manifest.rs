//! `compeer manifest`: checks a manifest's signature, and compares it with an export, without a node.

use std::{
    collections::HashMap,
    fs::File,
    io::BufReader,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use compeer_protocol::{
    ContentHash, MessageId,
    article::SizeLimits,
    manifest::{self, Attestation},
    mesh::{MAX_ARTICLE_BYTES, NodeId},
};
use compeer_store::import::{Import, ManifestDifferences, Options};
use serde::Serialize;

use super::import;
use crate::{cli::terminal::Output, service::text::counted};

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

#[derive(Serialize)]
struct Checked {
    node: NodeId,
    name: String,
    made: String,
    articles: u64,
    #[serde(flatten)]
    differences: Option<ManifestDifferences>,
}

type Listed = HashMap<MessageId, ContentHash>;

pub(crate) fn run(Command::Check { manifest: path, paths, signer }: Command, output: Output) -> Result<()> {
    let has_export = !paths.is_empty();
    let (attestation, listed) = read_manifest(&path, has_export).with_context(|| format!("{path:?}"))?;
    let Attestation { node, name, made, articles } = attestation;
    ensure!(signer.is_none_or(|signer| signer == node), "{path:?} was signed by another key: {node}");

    let mut text = format!("Signed by {node} ({name}), as of {made}. It lists {}.\n", counted(articles, "article"));
    let mut checked = Checked { node, name, made, articles, differences: None };
    let mut differing = 0;
    if has_export {
        let differences = compare(listed, &paths)?;
        differing = differences.missing + differences.altered + differences.unlisted;
        if differences.examples.is_empty() {
            text += "The export has just those.";
        } else {
            text += &differences.examples.join("\n");
        }
        checked.differences = Some(differences);
    }
    output.show_as(&checked, text)?;
    ensure!(
        differing == 0 || !paths.iter().any(|path| is_table(path)),
        "a jsonl or parquet table cannot be compared with a manifest: name only the manifest, to check its signature"
    );
    ensure!(
        differing == 0,
        "the export differs from its manifest in {}: get another copy",
        counted(differing, "article")
    );
    Ok(())
}

fn is_table(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "jsonl" || extension == "parquet")
}

/// Checks a manifest's signature. Its list of articles can be large, so that is kept only if `keeps_list` is set.
fn read_manifest(path: &Path, keeps_list: bool) -> Result<(Attestation, Listed)> {
    let mut listed = Listed::new();
    let on_entry = |id, content| {
        if keeps_list {
            listed.insert(id, content);
        }
    };
    let attestation = manifest::check(BufReader::new(File::open(path)?), on_entry)?;
    Ok((attestation, listed))
}

fn compare(listed: Listed, paths: &[PathBuf]) -> Result<ManifestDifferences> {
    let scratch = tempfile::tempdir()?;
    let options = Options {
        groups: Default::default(),
        sizes: SizeLimits::flat(MAX_ARTICLE_BYTES),
        unescape_from: false,
        keep_numbers: false,
    };
    let (summary, _, sorted) = import::read(Import::new(scratch.path(), options), paths)?;
    Ok(ManifestDifferences::between(listed, &summary, sorted)?)
}
