//! Who is asking, and what they may see.

use std::net::IpAddr;

use axum::http::{HeaderMap, uri::Authority};
use blake3::Hash;
use compeer_protocol::Scope;
use data_encoding::BASE64;

use super::Connection;
use crate::service::{
    listener::{access::Access, login::Login},
    node::Node,
};

/// With any of these, loopback is a proxy's address, and not the visitor's.
const FORWARDING: [&str; 6] =
    ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via"];

pub(super) struct Visitor {
    /// The most that they may see.
    pub(super) reads: Option<Scope>,
    /// Their account's name, and their session.
    pub(super) account: Option<(String, Hash)>,
    pub(super) is_operator: bool,
    pub(super) sees_addresses: bool,
    /// Whether TLS protects the way to them.
    pub(super) is_secure: bool,
    /// Whether a password would be safe on that way.
    pub(super) may_log_in: bool,
    /// Whether they gave a password with this request, in vain.
    pub(super) is_refused: bool,
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Cookies know no ports, and one machine may run several nodes.
pub(super) fn cookie_name(node: &Node, purpose: &str) -> String {
    format!("compeer-{}-{purpose}", node.federation.identity().id().brief())
}

pub(super) fn cookie<'a>(node: &Node, headers: &'a HeaderMap, purpose: &str) -> Option<&'a str> {
    let name = cookie_name(node, purpose);
    header(headers, "cookie")?.split(';').find_map(|pair| pair.trim().strip_prefix(&name)?.strip_prefix('='))
}

/// Any site can point a name of its own at this machine, and would then be let read what the browser may.
pub(super) fn is_own_host(node: &Node, headers: &HeaderMap) -> bool {
    let Some(authority) = header(headers, "host").and_then(|host| host.parse::<Authority>().ok()) else { return false };
    let (host, settings, config) = (authority.host().trim_end_matches('.'), node.site.settings(), node.config());
    let mut names = config.web.hosts.iter().chain([&settings.name]).map(|name| name.as_str()).chain(["localhost"]);
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || names.any(|name| name.eq_ignore_ascii_case(host))
}

impl Visitor {
    pub(super) async fn of(Connection { web, caller }: &Connection, headers: &HeaderMap) -> Self {
        let (node, is_loopback) = (caller.node(), caller.address.is_loopback());
        let is_forwarded = FORWARDING.iter().any(|&name| headers.contains_key(name));
        let is_secure = caller.is_tls || is_loopback && header(headers, "x-forwarded-proto") == Some("https");
        let may_log_in = is_secure || is_loopback && !is_forwarded;

        let basic = header(headers, "authorization").filter(|value| basic_login(value).is_some());
        // A remembered password is not checked again, so it counts only from the address that it came from.
        let session = match basic {
            Some(basic) => may_log_in.then(|| web.sessions.id_of(&format!("{};{basic}", caller.address))),
            None => cookie(node, headers, "session").map(|secret| web.sessions.id_of(secret)),
        };
        let access = || Access::of(node, caller.address, session.and_then(|id| web.sessions.login(id)).as_ref());
        if let Some((id, offer)) = session.zip(basic.and_then(basic_login))
            && access().account.is_none()
            && let Some(login) = caller.check(offer).await
        {
            web.sessions.begin(id, login);
        }
        let Access { reads, account, is_operator, .. } = access();
        let reads = reads.filter(|_| account.is_some() || !is_forwarded);
        Self {
            sees_addresses: account.is_some() || is_loopback && reads.is_some(),
            reads: reads.or_else(|| node.config().web.public.then(|| node.anonymous_scope())),
            is_refused: basic.is_some() && account.is_none(),
            account: account.zip(session),
            is_operator,
            is_secure,
            may_log_in,
        }
    }
}

fn basic_login(authorization: &str) -> Option<Login> {
    let (_, encoded) = authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Basic"))?;
    let text = String::from_utf8(BASE64.decode(encoded.trim().as_bytes()).ok()?).ok()?;
    text.split_once(':').map(|(name, password)| Login { name: name.into(), password: password.into() })
}
