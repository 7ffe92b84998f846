//! Why a request fails, with the status and the message that the visitor gets.

use std::fmt::Display;

use axum::http::StatusCode;
use compeer_store::Error;

use crate::service::reading::account::AccountError;

pub(super) type Result<T> = std::result::Result<T, Failure>;

pub(super) struct Failure {
    pub(super) status: StatusCode,
    pub(super) message: String,
    /// The text and the address of a link that helps the visitor on.
    pub(super) way_on: Option<(String, String)>,
}

impl Failure {
    pub(super) fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string(), way_on: None }
    }

    pub(super) fn with_link(self, text: impl Display, address: String) -> Self {
        Self { way_on: Some((text.to_string(), address)), ..self }
    }

    pub(super) fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// The message does not reveal whether the thing is withheld from this edition, or is not in the archive at all.
    pub(super) fn not_found(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("This edition has no such {what}."))
    }
}

/// Any other error is logged and not shown, since its text may name files.
impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = match error.into().downcast() {
            Ok(AccountError::Store(error)) => error.into(),
            Ok(refusal) => return Self::new(StatusCode::TOO_MANY_REQUESTS, refusal),
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(Error::OutOfReach(parts)) => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("This is kept by other members, and is {parts}."))
            }
            Some(Error::ReadOnly) => {
                Self::new(StatusCode::FORBIDDEN, "This node is read-only, so nothing was changed.")
            }
            Some(Error::Withdrawn) => Self::not_found("article"),
            _ => {
                tracing::warn!("a page failed: {error:#}");
                Self::new(StatusCode::INTERNAL_SERVER_ERROR, "The node could not make this page. Its log says why.")
            }
        }
    }
}
