use anyhow::Result;
use serde_json::json;

use crate::{
    cli::terminal::Output,
    control::{Control, request::Request},
};

pub(super) async fn run(node: &mut Control, output: Output) -> Result<()> {
    let waiting: Vec<String> = node.call(Request::Reload).await?;
    output.show_as(
        &json!({ "needs_restart": waiting }),
        describe(&waiting.iter().map(String::as_str).collect::<Vec<_>>()),
    )
}

pub(super) fn describe(waiting: &[&str]) -> String {
    match waiting {
        [] => "The settings are in force.".into(),
        _ => format!("The settings are in force, but a restart is needed for {}.", waiting.join(", ")),
    }
}
