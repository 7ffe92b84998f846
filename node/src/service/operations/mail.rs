//! Posts one mail that a mail server has handed over.

use std::sync::Arc;

use anyhow::Result;
use compeer_peering::mail::{Gated, MailError};
use compeer_protocol::GroupName;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::operation::Operation;
use crate::service::{node::Node, progress::Watcher};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct PostMail {
    /// Where it is posted, separated by commas
    #[arg(long, value_name = "G", required = true, value_delimiter = ',')]
    pub(crate) groups: Vec<GroupName>,
    /// Have unknown authors confirm by a reply to this, the gateway's own address
    #[arg(long, value_name = "ADDRESS")]
    confirm: Option<String>,
    /// The whole mail, which the command reads from standard input.
    #[arg(skip)]
    #[serde(with = "serde_bytes")]
    pub(crate) mail: Vec<u8>,
}

impl Operation for PostMail {
    /// A `MailError` is part of the response, because its kind decides whether the mail server bounces or retries.
    type Response = Result<Gated, MailError>;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<Self::Response> {
        let Self { groups, confirm, mail } = self;
        let config = node.config();
        let identity = node.federation.identity();
        let gated = match (confirm, &config.mail) {
            (None, _) => block_in_place(|| node.site.gate_mail(&mail, &groups, identity)),
            (Some(own_address), Some(server)) => {
                let held_folder = node.home.path().join("held-mail");
                server.gate_confirmed(&node.site, &mail, &groups, &own_address, &held_folder, identity).await
            }
            (Some(_), None) => Err(MailError::Later("--confirm needs [mail] in compeer.toml".into())),
        };
        // A dropped mail is logged, because a mail server discards the output of a delivery that succeeds.
        if let Ok(Gated::Dropped { reason }) = &gated {
            tracing::info!("a mail is dropped: {reason}");
        }
        Ok(gated)
    }
}
