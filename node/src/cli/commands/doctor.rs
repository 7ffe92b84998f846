//! `compeer doctor`: prints the outcome of each check, and fails if any has found a problem.

use anyhow::{Result, ensure};

use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, elapsed_bar},
    },
    service::{
        operations::doctor::{Examine, Finding, Level},
        text::counted,
    },
};

pub(crate) async fn run(node: &mut Connection, output: Output) -> Result<()> {
    let findings = node.call_with_bar(Examine, elapsed_bar("Checking")).await?;
    output.show_list(&findings, line, "")?;
    let problems = findings.iter().filter(|finding| finding.level == Level::Problem).count() as u64;
    ensure!(problems == 0, "found {}: each line says what to do", counted(problems, "problem"));
    Ok(())
}

fn line(Finding { check, level, detail }: &Finding) -> String {
    let level = format!("{level:?}");
    format!("{level:8} {check:13} {detail}")
}
