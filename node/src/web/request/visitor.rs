//! Works out who sent a request, and what they may see.

use axum::http::HeaderMap;
use compeer_protocol::Scope;
use data_encoding::BASE64;

use super::{connection::Connection, sessions::SessionId};
use crate::{
    service::listener::{access::Access, login::Login},
    web::headers::{cookie, header_value},
};

/// A request with any of these headers came through a proxy, so its address is the proxy's and not the visitor's.
const PROXY_HEADERS: [&str; 6] =
    ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via"];

pub(in crate::web) struct Visitor {
    /// The most that the visitor may read, or `None` if they may read nothing.
    pub(in crate::web) read_scope: Option<Scope>,
    /// The name of the account that the visitor has logged in to, and the id of their session.
    pub(in crate::web) account: Option<(String, SessionId)>,
    pub(in crate::web) is_operator: bool,
    pub(in crate::web) may_post: bool,
    /// Whether the visitor is a reader on this machine, and not behind a proxy.
    pub(in crate::web) is_local: bool,
    /// Whether the visitor is shown mail addresses unmasked.
    pub(in crate::web) sees_addresses: bool,
    /// Whether the visitor uses TLS, either to this node or to a proxy on this machine.
    pub(in crate::web) is_secure: bool,
    /// Whether the visitor can send a password without its being overheard.
    pub(in crate::web) may_log_in: bool,
    /// Whether the request has a password that is wrong, or that came without TLS.
    pub(in crate::web) is_password_refused: bool,
}

impl Visitor {
    pub(in crate::web) async fn identify(connection: &Connection, headers: &HeaderMap) -> Self {
        let Connection { shared, caller } = connection;
        let node = caller.node();
        let is_loopback = caller.address.is_loopback();
        let is_proxied = PROXY_HEADERS.iter().any(|&name| headers.contains_key(name));
        let is_secure = caller.is_tls || (is_loopback && header_value(headers, "x-forwarded-proto") == Some("https"));
        let may_log_in = is_secure || (is_loopback && !is_proxied);

        let authorization = header_value(headers, "authorization").unwrap_or_default();
        let offered_login = parse_basic_login(authorization);
        let has_password = offered_login.is_some();
        let session_id = match offered_login {
            Some(login) if may_log_in => Some(basic_session(connection, authorization, login).await),
            Some(_) => None,
            None => cookie(node, headers, "session").map(|secret| shared.sessions.id_of(secret)),
        };
        let Access { mut read_scope, account, is_operator, poster, .. } = access_of(connection, session_id);
        // A proxy's address may be allowed to read, but that must not extend to everybody behind the proxy.
        if is_proxied && account.is_none() {
            read_scope = None;
        }
        let is_local = is_loopback && !is_proxied && read_scope.is_some();
        let sees_addresses = account.is_some() || is_local;
        if read_scope.is_none() && node.config().web.public {
            read_scope = Some(node.anonymous_scope());
        }
        Self {
            read_scope,
            is_password_refused: has_password && account.is_none(),
            account: account.zip(session_id),
            is_operator,
            may_post: poster.is_some(),
            is_local,
            sees_addresses,
            is_secure,
            may_log_in,
        }
    }
}

fn access_of(Connection { shared, caller }: &Connection, session_id: Option<SessionId>) -> Access {
    let login = session_id.and_then(|id| shared.sessions.login(id));
    Access::of(caller.node(), caller.address, login.as_ref())
}

/// Returns the session id for a request with HTTP Basic authentication, and begins that session if the password is right.
///
/// The session saves checking the password on every request. So it counts only from the address that began it.
async fn basic_session(connection: &Connection, authorization: &str, login: Login) -> SessionId {
    let Connection { shared, caller } = connection;
    let id = shared.sessions.id_of(&format!("{};{authorization}", caller.address));
    let is_logged_in = access_of(connection, Some(id)).account.is_some();
    if !is_logged_in && let Some(verified) = caller.verify(login).await {
        shared.sessions.begin(id, verified);
    }
    id
}

fn parse_basic_login(authorization: &str) -> Option<Login> {
    let (_, encoded) = authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Basic"))?;
    let decoded = String::from_utf8(BASE64.decode(encoded.trim().as_bytes()).ok()?).ok()?;
    let (name, password) = decoded.split_once(':')?;
    Some(Login { name: name.into(), password: password.into() })
}
