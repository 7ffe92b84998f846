//! The gateway from mail to news (RFC 5537 section 3.10). A subscriber with a mail address is the other direction.
//!
//! A message that crosses gets a header, and no message with that header crosses again. The message also keeps its
//! Message-ID, which stops loops through lists that strip headers.

pub(crate) mod confirmation;
pub(crate) mod held;
pub(crate) mod inbound;

pub use inbound::{Gated, MailError};

pub use super::mailer::smtp::MailSettings;
