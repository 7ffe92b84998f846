//! `compeer mail`: takes one mail from a mail server's pipe, and answers with an exit status that the server knows.

use std::fmt;

use anyhow::Result;
use compeer_peering::mail::{Gated, MailError};

use crate::{
    cli::{
        connection::with_node,
        terminal::{Output, read_standard_input},
    },
    service::{config::home::Home, operations::mail::PostMail},
};

/// This exit status, from `sysexits.h`, makes a mail server bounce the mail.
const EX_DATAERR: u8 = 65;
/// This exit status, from `sysexits.h`, makes a mail server try again later.
const EX_TEMPFAIL: u8 = 75;

/// An error that sets the program's exit status.
#[derive(Debug)]
pub(crate) struct DeliveryFailure {
    pub(crate) exit_status: u8,
    cause: String,
}

impl DeliveryFailure {
    fn bounce(cause: impl fmt::Display) -> Self {
        Self { exit_status: EX_DATAERR, cause: cause.to_string() }
    }

    fn retry(cause: impl fmt::Display) -> Self {
        Self { exit_status: EX_TEMPFAIL, cause: format!("{cause:#}") }
    }
}

impl fmt::Display for DeliveryFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for DeliveryFailure {}

/// Posts the mail. Any fault of the node's, even in making `home`, asks for a retry, so that no mail is lost.
pub(crate) async fn run(home: Result<Home>, mut request: PostMail, output: Output) -> Result<()> {
    let home = home.map_err(DeliveryFailure::retry)?;
    let config = home.config().map_err(DeliveryFailure::retry)?;
    let max_bytes = config.limits.sizes().in_groups(&request.groups);
    request.mail = read_standard_input(max_bytes).map_err(DeliveryFailure::bounce)?;
    let response = with_node(&home, async |node| node.call(request).await).await.map_err(DeliveryFailure::retry)?;
    match response {
        Ok(gated) => output.show_as(&gated, describe(&gated)),
        Err(error @ MailError::Refused(_)) => Err(DeliveryFailure::bounce(error).into()),
        Err(error) => Err(DeliveryFailure::retry(error).into()),
    }
}

fn describe(gated: &Gated) -> String {
    match gated {
        Gated::Posted { message_id } => message_id.to_string(),
        Gated::Dropped { reason } => format!("Dropped: {reason}."),
        Gated::Held => "It waits for its author's reply.".into(),
        Gated::Confirmed { posted: 0 } => "It is a confirmation, but no new mail was waiting for it.".into(),
        Gated::Confirmed { posted } => format!("Confirmed: {posted} posted."),
    }
}
