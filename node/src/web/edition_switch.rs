//! Remembers which edition a visitor has chosen with the switch at the top of each page.

use std::time::Duration;

use axum::response::{IntoResponse, Redirect, Response};
use compeer_protocol::Edition;

use super::{
    failure::{Failure, Result},
    links,
    request::{Request, value_in},
};

const COOKIE_AGE: Duration = Duration::from_secs(365 * 86_400);

/// A link from another site shows the page in that edition, but does not change the visitor's choice.
pub(super) fn choose(request: &Request) -> Result<Response> {
    let edition = request.path_argument.parse::<Edition>().map_err(Failure::bad_request)?.to_string();
    let back = links::local(value_in(&request.fields, "back"));
    if request.check_origin().is_err() || !request.is_for_showing() {
        return Ok(Redirect::to(&links::with_fields(back, [("edition", &*edition)])).into_response());
    }
    Ok(([request.cookie_header("edition", &edition, COOKIE_AGE)], Redirect::to(back)).into_response())
}
