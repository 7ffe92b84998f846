//! Hands a message to the operator's mail server.

use std::time::Duration;

use lettre::{Address, AsyncSmtpTransport, AsyncTransport, Tokio1Executor, address::Envelope};
use serde::Deserialize;
use tokio::time::timeout;

use super::refusal::is_about_the_message;
use crate::feeds::worker::Setback;

/// A server may take this long to accept a message. Giving up sooner would send it twice (RFC 5321 section 4.5.3.2.6).
const PATIENCE: Duration = Duration::from_secs(600);

/// The `[mail]` settings.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MailSettings {
    /// The mail server, such as `smtp://127.0.0.1:25` or `smtps://user:password@host`.
    server: String,
    /// The sender's address on the envelope, to which bounces go.
    pub(super) from: String,
}

pub(crate) fn address(text: &str) -> Result<Address, String> {
    text.parse().map_err(|_| format!("{text:?} is no mail address"))
}

impl MailSettings {
    /// Names the first setting that cannot work, if there is one.
    pub fn check(&self) -> Result<(), String> {
        self.transport()?;
        address(&self.from)?;
        Ok(())
    }

    fn transport(&self) -> Result<AsyncSmtpTransport<Tokio1Executor>, String> {
        match AsyncSmtpTransport::<Tokio1Executor>::from_url(&self.server) {
            Ok(builder) => Ok(builder.build()),
            Err(error) => Err(format!("server must be like \"smtp://127.0.0.1:25\" ({error})")),
        }
    }

    /// Fails with the cause if the mail server does not answer.
    pub async fn probe(&self) -> Result<(), String> {
        self.transport()?.test_connection().await.map(drop).map_err(|error| error.to_string())
    }

    pub(crate) async fn send(&self, to: &str, message: &[u8]) -> Result<(), Setback> {
        let from = address(&self.from).map_err(Setback::Lasting)?;
        let to = address(to).map_err(Setback::Lasting)?;
        let envelope = Envelope::new(Some(from), vec![to]).map_err(|error| Setback::Lasting(error.to_string()))?;
        // `lettre` ends the last line itself.
        let message = message.strip_suffix(b"\r\n").unwrap_or(message);
        let transport = self.transport().map_err(Setback::Passing)?;
        let error = match timeout(PATIENCE, transport.send_raw(&envelope, message)).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) => error,
            Err(_) => return Err(Setback::Passing(format!("the mail server took over {} s", PATIENCE.as_secs()))),
        };
        let reason = format!("the mail server: {error}");
        let hits_only_this_message = match error.status() {
            Some(code) => is_about_the_message(&code.to_string(), &reason),
            None => error.is_client() && reason.contains("8BITMIME"),
        };
        Err(if hits_only_this_message { Setback::Lasting(reason) } else { Setback::Passing(reason) })
    }
}
