//! Gateways between news and mail (RFC 5537 section 3.10).
//!
//! Whatever crosses gets a header, and nothing that has it crosses again. Its Message-ID is kept, which stops loops
//! through lists that strip headers.

pub(crate) mod confirmation;
pub(crate) mod held;
pub(crate) mod inbound;
pub(crate) mod outbound;
pub(crate) mod refusal;

use super::worker::Setback;
pub use inbound::{Gated, MailError};
use lettre::{Address, AsyncSmtpTransport, AsyncTransport, Tokio1Executor, address::Envelope};
use refusal::is_about_the_message;
use serde::Deserialize;

const CROSSED: &str = "X-Compeer-Gateway";
/// The rest either means nothing on the other side, or would be obeyed there.
const KEPT_HEADERS: [&str; 14] = [
    "From",
    "Reply-To",
    "Subject",
    "Date",
    "Message-ID",
    "References",
    "Organization",
    "MIME-Version",
    "Content-Type",
    "Content-Transfer-Encoding",
    "Content-Disposition",
    "Content-Digest",
    "Archive",
    "X-No-Archive",
];

/// `[mail]` in `compeer.toml`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MailSettings {
    /// Such as `smtp://127.0.0.1:25`, or `smtps://user:password@host`.
    server: String,
    /// Where bounces go.
    from: String,
}

pub(crate) fn address(text: &str) -> Result<Address, String> {
    text.parse().map_err(|_| format!("{text:?} is no mail address"))
}

impl MailSettings {
    /// Says what is wrong with them.
    pub fn check(&self) -> Result<(), String> {
        self.transport().and(address(&self.from)).map(drop)
    }

    fn transport(&self) -> Result<AsyncSmtpTransport<Tokio1Executor>, String> {
        let builder = AsyncSmtpTransport::<Tokio1Executor>::from_url(&self.server);
        builder
            .map(|builder| builder.build())
            .map_err(|error| format!("server must be like \"smtp://127.0.0.1:25\" ({error})"))
    }

    /// Whether the server answers.
    pub async fn probe(&self) -> Result<(), String> {
        self.transport()?.test_connection().await.map(drop).map_err(|error| error.to_string())
    }

    async fn send(&self, to: &str, message: &[u8]) -> Result<(), Setback> {
        let [from, to] = [&self.from, to].map(|text| address(text).map_err(Setback::Lasting));
        let envelope = Envelope::new(Some(from?), vec![to?]).map_err(|error| Setback::Lasting(error.to_string()))?;
        // The library ends the last line itself.
        let message = message.strip_suffix(b"\r\n").unwrap_or(message);
        self.transport().map_err(Setback::Passing)?.send_raw(&envelope, message).await.map(drop).map_err(|error| {
            let reason = format!("the mail server: {error}");
            let is_about_it = match error.status() {
                Some(code) => is_about_the_message(&code.to_string(), &reason),
                None => error.is_client() && reason.contains("8BITMIME"),
            };
            if is_about_it { Setback::Lasting(reason) } else { Setback::Passing(reason) }
        })
    }
}
