//! Reads and writes HTTP headers and cookies.

use std::net::IpAddr;

use axum::{
    http::{HeaderMap, header::CONTENT_TYPE, uri::Authority},
    response::{IntoResponse, Response},
};

use crate::service::node::Node;

pub(super) fn with_content_type(content_type: &'static str, body: impl IntoResponse) -> Response {
    ([(CONTENT_TYPE, content_type)], body).into_response()
}

/// The value of a header. A value that is not ASCII counts as empty.
pub(super) fn header_value<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A cookie's name includes the node's id, because nodes on different ports of one machine share the browser's cookies.
pub(super) fn cookie_name(node: &Node, purpose: &str) -> String {
    format!("compeer-{}-{purpose}", node.federation.identity().id().brief())
}

pub(super) fn cookie<'a>(node: &Node, headers: &'a HeaderMap, purpose: &str) -> Option<&'a str> {
    let name = cookie_name(node, purpose);
    header_value(headers, "cookie")?.split(';').find_map(|pair| pair.trim().strip_prefix(&name)?.strip_prefix('='))
}

/// Whether the `Host` header is an IP address or one of this node's names.
///
/// This stops DNS rebinding, in which another site points its own name at this machine to read it through the browser.
pub(super) fn is_own_host(node: &Node, headers: &HeaderMap) -> bool {
    let Some(authority) = header_value(headers, "host").and_then(|host| host.parse::<Authority>().ok()) else {
        return false;
    };
    let host = authority.host().trim_end_matches('.');
    let is_ip_address = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    is_ip_address
        || host.eq_ignore_ascii_case("localhost")
        || host.eq_ignore_ascii_case(node.site.settings().name.as_str())
        || node.config().web.hosts.iter().any(|name| host.eq_ignore_ascii_case(name.as_str()))
}
