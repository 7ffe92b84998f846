//! For monitors.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};

use super::visit::{Failure, Result, Visit, typed};
use crate::metrics::Metrics;

/// They name the node's peers, and count what an edition withholds.
pub(super) fn metrics(visit: &Visit) -> Result<Response> {
    let is_local = visit.visitor.sees_addresses && visit.visitor.account.is_none();
    if !is_local && !visit.visitor.is_operator {
        return Err(Failure::new(StatusCode::UNAUTHORIZED, "Off loopback, metrics need an operator's account."));
    }
    Ok(typed("text/plain; version=0.0.4; charset=utf-8", Metrics::of(visit.node())?.exposition()))
}

/// For anybody.
pub(super) fn health(visit: &Visit) -> Result<Response> {
    let node = visit.node();
    let troubles = [
        (node.site.check_space().is_err(), "the disk is nearly full\n"),
        (node.upkeep.bucket_error().is_some(), "the bucket cannot be reached\n"),
    ];
    Ok(match troubles.into_iter().find(|(is_so, _)| *is_so) {
        Some((_, trouble)) => (StatusCode::SERVICE_UNAVAILABLE, trouble).into_response(),
        None => "ok\n".into_response(),
    })
}
