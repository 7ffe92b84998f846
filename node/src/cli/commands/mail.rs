//! Takes one mail from a mail server's pipe.

use anyhow::Result;
use compeer_peering::mail::{Gated, MailError};
use compeer_protocol::GroupName;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use crate::{
    cli::terminal::Output,
    control::request::Request,
    service::{config::home::Home, node::Node},
};

/// From `sysexits.h`: the mail server bounces it, or tries again.
const BAD_DATA: u8 = 65;
const LATER: u8 = 75;

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Args {
    /// Where it is posted, separated by commas
    #[arg(long, value_name = "G", required = true, value_delimiter = ',')]
    groups: Vec<GroupName>,
    /// Have unknown authors confirm by a reply to this, the gateway's own address
    #[arg(long, value_name = "ADDRESS")]
    confirm: Option<String>,
    #[arg(skip)]
    #[serde(with = "serde_bytes")]
    mail: Vec<u8>,
}

/// A failure with an exit status of its own.
#[derive(Debug)]
pub(crate) struct Exit(pub(crate) u8, pub(crate) String);

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for Exit {}

/// Whatever goes wrong with the node, the mail is not lost.
pub(super) async fn run(home: Result<Home>, mut args: Args, output: Output) -> Result<()> {
    let later = |error: anyhow::Error| Exit(LATER, format!("{error:#}"));
    let home = home.map_err(later)?;
    let max_bytes = home.config().map_err(later)?.limits.sizes().in_groups(&args.groups);
    args.mail = super::post::read_input(max_bytes).map_err(|error| Exit(BAD_DATA, error.to_string()))?;
    let gated: Result<Gated, MailError> =
        super::with_node(&home, async |node| node.call(Request::Mail(args)).await).await.map_err(later)?;
    let gated = gated.map_err(|error| {
        Exit(if matches!(error, MailError::Refused(_)) { BAD_DATA } else { LATER }, error.to_string())
    })?;
    let text = match &gated {
        Gated::Posted { message_id } => message_id.to_string(),
        Gated::Dropped { reason } => format!("Dropped: {reason}."),
        Gated::Held => "It waits for its author's reply.".into(),
        Gated::Confirmed { posted: 0 } => "It is a confirmation, but no new mail was waiting for it.".into(),
        Gated::Confirmed { posted } => format!("Confirmed: {posted} posted."),
    };
    output.show_as(&gated, text)
}

pub(crate) async fn carry_out(node: &Node, Args { groups, confirm, mail }: Args) -> Result<Gated, MailError> {
    let (config, identity) = (node.config(), node.federation.identity());
    let gated = match (confirm, &config.mail) {
        (None, _) => block_in_place(|| node.site.gate_mail(&mail, &groups, identity)),
        (Some(own), Some(server)) => {
            server.gate_confirmed(&node.site, &mail, &groups, &own, &node.home.path().join("held-mail"), identity).await
        }
        (Some(_), None) => Err(MailError::Later("--confirm needs [mail] in compeer.toml".into())),
    };
    // A mail server shows nobody what a delivery that succeeds has printed.
    if let Ok(Gated::Dropped { reason }) = &gated {
        tracing::info!("a mail is dropped: {reason}");
    }
    gated
}
