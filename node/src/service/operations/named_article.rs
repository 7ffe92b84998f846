//! An article as an operator names it, and the error for one that is not held.

use anyhow::anyhow;
use compeer_protocol::{InvalidValue, MessageId};
use compeer_store::Fate;
use serde::{Deserialize, Serialize};

use crate::service::node::Node;

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct NamedArticle {
    /// With or without its brackets
    #[arg(value_name = "MESSAGE-ID")]
    message_id: String,
}

impl NamedArticle {
    pub(crate) fn id(&self) -> Result<MessageId, InvalidValue> {
        parse_message_id(&self.message_id)
    }
}

/// Parses a Message-ID that may lack its angle brackets.
pub(crate) fn parse_message_id(text: &str) -> Result<MessageId, InvalidValue> {
    let text = text.trim();
    if text.starts_with('<') { text.parse() } else { format!("<{text}>").parse() }
}

/// Makes the error that says why the node cannot serve an article.
pub(super) fn absence_error(node: &Node, id: &MessageId) -> anyhow::Error {
    match node.store().fate(id.key().short()) {
        Ok(Fate::Removed) => anyhow!("{id} was cancelled, superseded or taken down, and is in no edition"),
        Ok(Fate::Expired) => anyhow!("{id} has expired: widen the retention rules to let it come again"),
        Ok(Fate::Damaged) => anyhow!("{id} is damaged, and withheld: run `compeer repair`"),
        Ok(Fate::Unknown | Fate::Held) => anyhow!("{id} is not held here: check the Message-ID"),
        Err(error) => error.into(),
    }
}
