//! `/metrics` and `/health`, which monitoring programs read.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};

use super::{
    failure::{Failure, Result},
    headers::with_content_type,
    request::Request,
};
use crate::{metrics::exposition, service::operations::metrics::Metrics};

/// Serves the metrics to operators and to loopback only, since they name the node's peers and count withheld articles.
pub(super) fn metrics(request: &Request) -> Result<Response> {
    if !request.visitor.is_local && !request.visitor.is_operator {
        return Err(Failure::new(StatusCode::UNAUTHORIZED, "Off loopback, metrics need an operator's account."));
    }
    Ok(with_content_type("text/plain; version=0.0.4; charset=utf-8", exposition(Metrics::of(request.node())?)))
}

/// Tells anybody whether the node is healthy, or what its first trouble is.
pub(super) fn health(request: &Request) -> Result<Response> {
    let node = request.node();
    let trouble = if node.site.check_space().is_err() {
        "the disk is nearly full\n"
    } else if node.upkeep.bucket_error().is_some() {
        "the bucket cannot be reached\n"
    } else {
        return Ok("ok\n".into_response());
    };
    Ok((StatusCode::SERVICE_UNAVAILABLE, trouble).into_response())
}
