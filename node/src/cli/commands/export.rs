//! `compeer export` and `compeer attest`.
//!
//! The node can only write to files. What is meant for standard output goes to a scratch file first.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use compeer_protocol::{Edition, Scope};
use compeer_store::export::Exported;
use serde_json::json;

use crate::{
    cli::{
        connection::with_node,
        terminal::{Output, is_standard_stream, print_bytes},
    },
    service::{
        config::home::Home,
        operations::{
            absolute_path::AbsolutePath,
            export::{AnyFormat, ExportRequest},
            part::Part,
        },
        text::counted,
    },
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// mbox, rnews, maildir, bff or lff; or for a table with a row for each article, jsonl or parquet
    #[arg(long)]
    format: AnyFormat,
    #[command(flatten)]
    shared: SharedArgs,
    /// Where the manifest goes [default: OUT.manifest]
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// For maildir, bff and lff, a folder, which is added to. For the others, a file or - for standard output.
    out: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct AttestArgs {
    #[command(flatten)]
    shared: SharedArgs,
    /// A file, or - for standard output
    #[arg(default_value = "-")]
    out: PathBuf,
}

#[derive(clap::Args)]
struct SharedArgs {
    #[command(flatten)]
    part: Part,
    /// cur, pur or raw
    #[arg(long, value_name = "E", default_value = "raw")]
    edition: Edition,
    /// Replace the file, if there is one
    #[arg(long)]
    force: bool,
}

impl SharedArgs {
    fn scope(&self) -> Result<Scope> {
        Ok(Scope { edition: self.edition, ..self.part.scope()? })
    }
}

pub(crate) async fn run(home: &Home, Args { format, shared, manifest, out }: Args, output: Output) -> Result<()> {
    let scratch = tempfile::tempdir_in(home.path())?;
    let is_piped = is_standard_stream(&out);
    if is_piped {
        ensure!(format.is_one_file(), "that format cannot go to standard output: name a folder");
        ensure!(!output.is_json, "--json needs standard output too: name a file");
    }
    ensure!(!manifest.as_deref().is_some_and(is_standard_stream), "--manifest must name a file");
    let out = if is_piped { scratch.path().join("out") } else { out };
    let out = if format.is_one_file() { replaceable_file(&out, shared.force)? } else { AbsolutePath::of(&out)? };
    let manifest = match manifest {
        Some(manifest) => replaceable_file(&manifest, shared.force)?,
        None => replaceable_file(&out.path().with_added_extension("manifest"), true)?,
    };
    let out_path = out.path().to_owned();
    let manifest_path = manifest.path().to_owned();
    ensure!(out_path != manifest_path, "the manifest needs a file of its own: name another with --manifest");

    let exported = send(home, ExportRequest { scope: shared.scope()?, out: Some((format, out)), manifest }).await?;
    if is_piped {
        print_bytes(File::open(out_path)?)?;
    } else {
        let articles = counted(exported.written, "article");
        let text = format!("Wrote {articles} to {out_path:?}, and their manifest to {manifest_path:?}.");
        output.show_as(&json!({ "written": exported.written, "manifest": manifest_path.to_string_lossy() }), text)?;
    }
    check_complete(&exported)
}

pub(crate) async fn attest(home: &Home, AttestArgs { shared, out }: AttestArgs, output: Output) -> Result<()> {
    let scratch = tempfile::tempdir_in(home.path())?;
    let is_piped = is_standard_stream(&out);
    let out = if is_piped { scratch.path().join("out") } else { out };
    let manifest = replaceable_file(&out, shared.force)?;
    let exported = send(home, ExportRequest { scope: shared.scope()?, out: None, manifest }).await?;
    if !is_piped {
        let text = format!("Signed a list of {} in {out:?}.", counted(exported.written, "article"));
        output.show_as(&json!({ "articles": exported.written }), text)?;
    } else if output.is_json {
        output.show_as(&json!({ "articles": exported.written, "text": fs::read_to_string(out)? }), "")?;
    } else {
        print_bytes(File::open(out)?)?;
    }
    check_complete(&exported)
}

/// Checks that a new file may take the place of `path`. It never replaces a device, and replaces data only if forced.
fn replaceable_file(path: &Path, is_forced: bool) -> Result<AbsolutePath> {
    if let Ok(old) = path.metadata() {
        ensure!(old.is_file(), "{path:?} is no plain file: name one, or - for standard output");
        ensure!(is_forced || old.len() == 0, "{path:?} exists: name another file, or add --force");
    }
    AbsolutePath::of(path)
}

async fn send(home: &Home, request: ExportRequest) -> Result<Exported> {
    with_node(home, async |node| node.call_with_percent(request, "Writing").await).await
}

fn check_complete(Exported { damaged, .. }: &Exported) -> Result<()> {
    if let Some(example) = damaged.first() {
        let count = counted(damaged.len() as u64, "damaged article");
        bail!("{count} had to be left out, such as {example}: run `compeer repair`, then this again");
    }
    Ok(())
}
