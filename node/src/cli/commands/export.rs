use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use compeer_peering::now;
use compeer_protocol::{Edition, Scope};
use compeer_store::{
    Advance,
    export::{Export, Exported, Format},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::part::Part;
use crate::{
    cli::terminal::{Output, pass_on},
    control::request::{AbsolutePath, Request},
    service::{config::home::Home, node::Node, text::counted},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// mbox, rnews, maildir, bff or lff
    #[arg(long)]
    format: Format,
    #[command(flatten)]
    choice: Choice,
    /// Where the manifest goes [default: OUT.manifest]
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// For mbox and rnews, a file or - for standard output. For the others, a folder, which is added to.
    out: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct AttestArgs {
    #[command(flatten)]
    choice: Choice,
    /// A file, or - for standard output
    #[arg(default_value = "-")]
    out: PathBuf,
}

#[derive(clap::Args)]
struct Choice {
    #[command(flatten)]
    part: Part,
    /// cur, pur or raw
    #[arg(long, value_name = "E", default_value = "raw")]
    edition: Edition,
    /// Replace the file, if there is one
    #[arg(long)]
    force: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    scope: Scope,
    out: Option<(Format, AbsolutePath)>,
    manifest: AbsolutePath,
}

fn is_stdout(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// A new file takes the old one's place, which must not be a device's, or that of something the user still wants.
fn replaceable(path: &Path, is_forced: bool) -> Result<AbsolutePath> {
    if let Ok(old) = path.metadata() {
        ensure!(old.is_file(), "{path:?} is no plain file: name one, or - for standard output");
        ensure!(is_forced || old.len() == 0, "{path:?} exists: name another file, or add --force");
    }
    AbsolutePath::of(path)
}

pub(super) async fn run(home: &Home, Args { format, choice, manifest, out }: Args, output: Output) -> Result<()> {
    let (scratch, is_piped) = (tempfile::tempdir_in(home.path())?, is_stdout(&out));
    ensure!(!is_piped || format.is_one_file(), "only mbox and rnews can go to standard output: name a folder");
    ensure!(!is_piped || !output.is_json, "--json needs standard output too: name a file");
    ensure!(!manifest.as_deref().is_some_and(is_stdout), "--manifest must name a file");
    let out = if is_piped { scratch.path().join("out") } else { out };
    let out = if format.is_one_file() { replaceable(&out, choice.force)? } else { AbsolutePath::of(&out)? };
    let manifest = match manifest {
        Some(manifest) => replaceable(&manifest, choice.force)?,
        None => replaceable(&out.path().with_added_extension("manifest"), true)?,
    };
    let (out_path, manifest_path) = (out.path().to_owned(), manifest.path().to_owned());
    ensure!(out_path != manifest_path, "the manifest needs a file of its own: name another with --manifest");
    let exported = order(home, &choice, Some((format, out)), manifest).await?;
    if is_piped {
        pass_on(File::open(out_path)?)?;
    } else {
        let text = format!(
            "Wrote {} to {out_path:?}, and their manifest to {manifest_path:?}.",
            counted(exported.written, "article")
        );
        output.show_as(&json!({ "written": exported.written, "manifest": manifest_path.to_string_lossy() }), text)?;
    }
    check_whole(&exported)
}

pub(super) async fn attest(home: &Home, AttestArgs { choice, out }: AttestArgs, output: Output) -> Result<()> {
    let (scratch, is_piped) = (tempfile::tempdir_in(home.path())?, is_stdout(&out));
    let out = if is_piped { scratch.path().join("out") } else { out };
    let exported = order(home, &choice, None, replaceable(&out, choice.force)?).await?;
    match (is_piped, output.is_json) {
        (true, false) => pass_on(File::open(out)?)?,
        (true, true) => {
            output.show_as(&json!({ "articles": exported.written, "text": std::fs::read_to_string(out)? }), "")?
        }
        (false, _) => {
            let text = format!("Signed a list of {} in {out:?}.", counted(exported.written, "article"));
            output.show_as(&json!({ "articles": exported.written }), text)?
        }
    }
    check_whole(&exported)
}

async fn order(
    home: &Home,
    choice: &Choice,
    out: Option<(Format, AbsolutePath)>,
    manifest: AbsolutePath,
) -> Result<Exported> {
    let order = Order { scope: Scope { edition: choice.edition, ..choice.part.scope()? }, out, manifest };
    super::with_node(home, async |node| node.call_showing(Request::Export(order), "Writing").await).await
}

fn check_whole(Exported { damaged, .. }: &Exported) -> Result<()> {
    let count = counted(damaged.len() as u64, "damaged article");
    ensure!(
        damaged.is_empty(),
        "{count} had to be left out, such as {}: run `compeer repair`, then this again",
        damaged[0]
    );
    Ok(())
}

pub(crate) fn carry_out(node: &Node, Order { scope, out, manifest }: Order, advance: Advance<'_>) -> Result<Exported> {
    let export = Export {
        view: &node.store().view(scope),
        out: out.map(|(format, out)| (format, out.path().to_owned())),
        manifest: manifest.path().to_owned(),
        signer: node.federation.identity(),
        name: &node.site.settings().name,
    };
    Ok(export.run(now(), advance)?)
}
