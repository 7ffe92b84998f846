//! `compeer fetch`: has the node write the files that articles carry, and names those that it could not decode.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, remark},
    },
    service::{
        operations::{
            absolute_path::AbsolutePath,
            fetch::{Condition, FetchFiles},
            part::Part,
        },
        text::counted,
    },
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    part: Part,
    /// A header, one of = != < <= > >= ~, and a value; all must hold
    #[arg(long = "where", value_name = "'X-Name>10'")]
    conditions: Vec<Condition>,
    /// Where the files go
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub(crate) async fn run(node: &mut Connection, Args { part, conditions, folder }: Args, output: Output) -> Result<()> {
    let request = FetchFiles { part, conditions, folder: AbsolutePath::of(&folder)? };
    let fetched = node.call_with_percent(request, "Fetching").await?;
    for reason in &fetched.failed {
        remark(format_args!("Skipped {reason}."));
    }
    let mut text = format!("Wrote {}.", counted(fetched.written - fetched.already_there, "file"));
    if fetched.already_there > 0 {
        text += &format!(" The folder had {} already.", counted(fetched.already_there, "file"));
    }
    output.show_as(&fetched, text)?;
    let failed = fetched.failed.len() as u64;
    ensure!(failed == 0, "{} could not be decoded: ask for a new post", counted(failed, "file"));
    Ok(())
}
