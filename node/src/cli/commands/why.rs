use anyhow::{Result, anyhow};
use compeer_peering::curation::Explanation;
use compeer_protocol::{InvalidValue, MessageId};
use compeer_store::Fate;
use serde::{Deserialize, Serialize};

use crate::{
    cli::terminal::Output,
    control::{Control, request::Request},
    service::node::Node,
};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Args {
    /// With or without its brackets
    #[arg(value_name = "MESSAGE-ID")]
    message_id: String,
}

impl Args {
    pub(super) fn id(&self) -> Result<MessageId, InvalidValue> {
        message_id(&self.message_id)
    }
}

/// With or without its brackets.
pub(super) fn message_id(text: &str) -> Result<MessageId, InvalidValue> {
    let text = text.trim();
    if text.starts_with('<') { text.parse() } else { format!("<{text}>").parse() }
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    let why: Explanation = node.call(Request::Why(args)).await?;
    output.show_as(
        &why,
        format!(
            "By {}, posted at {}\n{}",
            why.author,
            if why.site.is_empty() { "no known site" } else { &why.site },
            describe(&why)
        ),
    )
}

pub(super) fn describe(why: &Explanation) -> String {
    format!("Edition {}, standing {}\n    {}", why.edition, why.standing, why.reasons.join("\n    "))
}

pub(crate) fn explain(node: &Node, args: &Args) -> Result<Explanation> {
    let id = args.id()?;
    node.site.explain(id.key())?.ok_or_else(|| absence(node, &id))
}

/// Why an article that is not held is not.
pub(super) fn absence(node: &Node, id: &MessageId) -> anyhow::Error {
    match node.store().fate(id.key().short()) {
        Ok(Fate::Removed) => anyhow!("{id} was cancelled, superseded or taken down, and is in no edition"),
        Ok(Fate::Expired) => anyhow!("{id} has expired: widen the retention rules to let it come again"),
        Ok(Fate::Damaged) => anyhow!("{id} is damaged, and withheld: run `compeer repair`"),
        Ok(Fate::Unknown | Fate::Held) => anyhow!("{id} is not held here: check the Message-ID"),
        Err(error) => error.into(),
    }
}
