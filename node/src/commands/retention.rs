use anyhow::Result;
use bytesize::ByteSize;
use compeer_peering::Expiry;
use compeer_store::Advance;
use serde::Serialize;

use super::policy::Command;
use crate::{
    control::{Control, Request},
    node::Node,
    terminal::{Output, counted},
};

#[derive(Serialize)]
struct Tried<'a> {
    applied: bool,
    #[serde(flatten)]
    expiry: &'a Expiry,
}

pub(super) async fn run(node: &mut Control, step: Command, output: Output) -> Result<()> {
    let expiry: Expiry = node.call_showing(Request::Retention(step), "Sifting").await?;
    let (applied, Expiry { articles, bytes, examples, widened }) = (step == Command::Apply, &expiry);
    let verb = if applied { "Erased" } else { "`compeer retention apply` would erase" };
    let mut lines = vec![format!("{verb} {} with {} of text.", counted(*articles, "article"), ByteSize(*bytes))];
    lines.extend(examples.iter().map(|example| format!("    {example}")));
    lines.extend(widened.then(|| "These rules are wider than the last, so what has expired may come again.".into()));
    output.show_as(&Tried { applied, expiry: &expiry }, lines.join("\n"))
}

pub(crate) fn carry_out(node: &Node, step: Command, advance: Advance<'_>) -> Result<Expiry> {
    Ok(node.site.try_retention(&node.home.config()?.retention, step == Command::Apply, advance)?)
}
