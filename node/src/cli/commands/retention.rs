//! `compeer retention`: prints what the `[[retention]]` rules erase, or would erase.

use anyhow::Result;
use bytesize::ByteSize;
use compeer_peering::Expiry;

use crate::{
    cli::{connection::Connection, terminal::Output},
    service::{operations::retention::RetentionRequest, text::counted},
};

pub(crate) async fn run(node: &mut Connection, request: RetentionRequest, output: Output) -> Result<()> {
    let effect = node.call_with_percent(request, "Sifting").await?;
    let Expiry { articles, bytes, examples, widened } = &effect.expiry;
    let verb = if effect.applied { "Erased" } else { "`compeer retention apply` would erase" };
    let mut lines = vec![format!("{verb} {} with {} of text.", counted(*articles, "article"), ByteSize(*bytes))];
    lines.extend(examples.iter().map(|example| format!("    {example}")));
    if effect.last_copies > 0 {
        lines.push(format!(
            "Warning: that includes the federation's last copies of {}, which no member in reach has.",
            counted(effect.last_copies, "article")
        ));
    }
    if *widened {
        lines.push("These rules are wider than the last, so what has expired may come again.".into());
    }
    if let Some(leap) = effect.clock_leap {
        lines.push(format!("Warning: {leap}."));
    }
    output.show_as(&effect, lines.join("\n"))
}
