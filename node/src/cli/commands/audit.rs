//! `compeer audit`: prints how each member has done, and fails unless all have passed.

use anyhow::{Result, ensure};

use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, elapsed_bar},
    },
    service::{
        operations::audit::{AuditMembers, NamedAudit},
        text::counted,
    },
};

pub(crate) async fn run(node: &mut Connection, request: AuditMembers, output: Output) -> Result<()> {
    let results = node.call_with_bar(request, elapsed_bar("Auditing")).await?;
    let lines: Vec<_> = results.members.iter().map(line).collect();
    output.show_as(&results, lines.join("\n"))?;
    ensure!(results.failed == 0, "{} failed the audit", counted(results.failed, "member"));
    Ok(())
}

fn line(NamedAudit { name, audit }: &NamedAudit) -> String {
    match &audit.failure {
        Some(reason) => format!("Failed  {name}: {reason}"),
        None if audit.articles == 0 => format!("Passed  {name}, which claims nothing"),
        None => format!("Passed  {name}, which sent {} chosen at random", counted(audit.articles, "article")),
    }
}
