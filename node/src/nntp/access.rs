//! What a client may do.

use std::{net::IpAddr, sync::Arc};

use compeer_peering::{NntpPeer, Settings};
use compeer_protocol::{PathName, Scope};

use crate::node::Node;

pub(super) struct Access {
    /// Those that it was worked out from.
    pub(super) settings: Arc<Settings>,
    pub(super) reads: Option<Scope>,
    pub(super) peer: Option<(PathName, NntpPeer)>,
}

impl Access {
    pub(super) fn of(node: &Node, address: IpAddr) -> Self {
        let (settings, config) = (node.site.settings(), node.config());
        let edition = node.reader_edition.get().copied().unwrap_or(config.readers.edition);
        Self {
            reads: config.readers.from.iter().any(|network| network.has(address)).then(|| Scope::of(edition)),
            peer: settings.peer_at(address).map(|(name, peer)| (name.clone(), peer.clone())),
            settings,
        }
    }
}
