//! Sends mail: articles to subscribers, and requests for confirmation to authors.

pub(crate) mod forwarding;
pub(crate) mod headers;
pub(crate) mod refusal;
pub(crate) mod smtp;
