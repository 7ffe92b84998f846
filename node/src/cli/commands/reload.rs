//! `compeer reload`: says which of the changed settings need a restart.

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::{connection::Connection, terminal::Output},
    service::operations::settings::Reload,
};

pub(crate) async fn run(node: &mut Connection, output: Output) -> Result<()> {
    let needs_restart = node.call(Reload).await?;
    output.show_as(&json!({ "needs_restart": needs_restart }), describe(&needs_restart))
}

pub(crate) fn describe(needs_restart: &[String]) -> String {
    if needs_restart.is_empty() {
        "The settings are in force.".into()
    } else {
        format!("The settings are in force, but a restart is needed for {}.", needs_restart.join(", "))
    }
}
