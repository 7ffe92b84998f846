//! What a client may do.

use std::{net::IpAddr, sync::Arc};

use compeer_peering::{Class, NntpPeer, Settings};
use compeer_protocol::{PathName, Scope};

use crate::service::{config::Readers, node::Node};

pub(crate) struct Access {
    /// Those that it was worked out from.
    pub(crate) settings: Arc<Settings>,
    pub(crate) reads: Option<Scope>,
    pub(crate) peer: Option<(PathName, NntpPeer)>,
    /// The one that it has logged in to.
    pub(crate) account: Option<String>,
    /// The account that it may post as.
    pub(crate) poster: Option<String>,
    pub(crate) is_operator: bool,
}

/// What the gate is told of an address.
pub(super) fn standing(node: &Node, address: IpAddr) -> Class {
    let access = Access::of(node, address, None);
    if access.peer.is_some() {
        Class::Gold
    } else if access.reads.is_some() || address.is_loopback() {
        Class::Roll
    } else {
        Class::Fold
    }
}

impl Access {
    /// `login` is a name and the hash that its password matched. It lapses when the account is changed or removed.
    pub(crate) fn of(node: &Node, address: IpAddr, login: Option<&(String, String)>) -> Self {
        let (settings, config, accounts) = (node.site.settings(), node.config(), node.accounts());
        let account = login
            .and_then(|(name, hash)| accounts.users.get_key_value(name).filter(|(_, account)| account.hash == *hash));
        // An account with a peer's name is that peer, from wherever it calls.
        let own_peer = account.and_then(|(name, _)| settings.peers.get_key_value(&name.parse().ok()?));
        let anonymous = node.anonymous_scope();
        let reads = match account {
            Some((_, account)) => Some(
                own_peer.iter().fold(Scope::of(account.edition), |scope, (_, peer)| scope.intersect(&peer.scope())),
            ),
            None => config.readers.from.iter().any(|network| network.has(address)).then_some(anonymous),
        };
        let peer = own_peer.or(settings.peer_at(address)).map(|(name, peer)| (name.clone(), peer.clone()));
        Self {
            reads,
            peer,
            account: account.map(|(name, _)| name.clone()),
            poster: account.filter(|(_, account)| account.post).map(|(name, _)| name.clone()),
            is_operator: account.is_some_and(|(_, account)| account.operator),
            settings,
        }
    }

    /// The readers' settings, with the account's refused posts added to the message of the day.
    ///
    /// A peer refuses a post after the newsreader has been told that it is posted, so this is the only way to tell it.
    pub(crate) fn readers_with_notices(&self, node: &Node) -> compeer_store::Result<Readers> {
        let mut readers = node.config().readers.clone();
        let Some(account) = &self.account else { return Ok(readers) };
        let mut lines: Vec<String> = readers.motd.lines().map(String::from).collect();
        for peer in self.settings.peers.keys() {
            for post in node.outfeeds.refused_posts(peer)?.into_iter().filter(|post| post.poster == *account) {
                lines.push(format!("Your post {} is here, but {peer} refused it: {}", post.id, post.reason));
            }
        }
        readers.motd = lines.join("\n");
        Ok(readers)
    }

    /// Several peers may share an address.
    pub(crate) fn speaks_for(&self, name: &PathName, address: IpAddr) -> bool {
        self.is_operator
            || self.peer.as_ref().is_some_and(|(own, _)| own == name)
            || self.settings.peers.get(name).is_some_and(|peer| peer.from.iter().any(|network| network.has(address)))
    }
}
