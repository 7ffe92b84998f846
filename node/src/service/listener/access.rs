//! Works out what a client may do, from its address and its login.

use std::{net::IpAddr, sync::Arc};

use compeer_peering::{Class, NntpPeer, Settings};
use compeer_protocol::{PathName, Scope};

use super::login::VerifiedLogin;
use crate::service::node::Node;

pub(crate) struct Access {
    /// The access was worked out from these settings, and is stale once the node has others.
    pub(crate) settings: Arc<Settings>,
    /// The articles that the client may read, or `None` if it may not read.
    pub(crate) read_scope: Option<Scope>,
    /// The peer that the client is, by its account or its address.
    pub(crate) peer: Option<(PathName, NntpPeer)>,
    /// The account that the client has logged in to.
    pub(crate) account: Option<String>,
    /// The account that the client has logged in to, if that account may post.
    pub(crate) poster: Option<String>,
    pub(crate) is_operator: bool,
}

/// The class in which an address asks the gate for room: a peer's, a known reader's or a stranger's.
pub(super) fn gate_class(node: &Node, address: IpAddr) -> Class {
    let access = Access::of(node, address, None);
    if access.peer.is_some() {
        Class::Gold
    } else if access.read_scope.is_some() || address.is_loopback() {
        Class::Roll
    } else {
        Class::Fold
    }
}

impl Access {
    /// Works out what a client may do. A login counts for nothing once its account has a new password or is removed.
    pub(crate) fn of(node: &Node, address: IpAddr, login: Option<&VerifiedLogin>) -> Self {
        let settings = node.site.settings();
        let accounts = node.accounts();
        let account = login.and_then(|login| {
            let (name, account) = accounts.users.get_key_value(&login.name)?;
            if account.hash == login.password_hash { Some((name, account)) } else { None }
        });
        // An account with a peer's name is that peer, from whatever address it connects.
        let peer_by_account = account.and_then(|(name, _)| settings.peers.get_key_value(&name.parse().ok()?));
        let is_reader_address = || node.config().readers.from.iter().any(|network| network.has(address));
        let read_scope = match (account, peer_by_account) {
            (Some((_, account)), Some((_, peer))) => Some(Scope::of(account.edition).intersect(&peer.scope())),
            (Some((_, account)), None) => Some(Scope::of(account.edition)),
            (None, _) if is_reader_address() => Some(node.anonymous_scope()),
            (None, _) => None,
        };
        let peer = peer_by_account.or(settings.peer_at(address)).map(|(name, peer)| (name.clone(), peer.clone()));
        Self {
            read_scope,
            peer,
            account: account.map(|(name, _)| name.clone()),
            poster: account.filter(|(_, account)| account.post).map(|(name, _)| name.clone()),
            is_operator: account.is_some_and(|(_, account)| account.operator),
            settings,
        }
    }

    /// Whether the client is an operator or the named peer. Peers that share an address may act for each other.
    pub(crate) fn may_act_for(&self, name: &PathName, address: IpAddr) -> bool {
        let is_that_peer = self.peer.as_ref().is_some_and(|(own_name, _)| own_name == name);
        let has_its_address =
            self.settings.peers.get(name).is_some_and(|peer| peer.from.iter().any(|network| network.has(address)));
        self.is_operator || is_that_peer || has_its_address
    }
}
