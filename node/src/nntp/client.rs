//! Who the client of an NNTP connection is, and what it may do.

use std::{net::IpAddr, sync::Arc};

use super::{reader::Reader, reply::Result, security::Security};
use crate::service::{listener::access::Access, node::Node};

pub(super) const MAY_NOT_READ: &str = "502 This client may not read";

/// The state that commands read and change.
pub(super) struct Client {
    pub(super) node: Arc<Node>,
    pub(super) address: IpAddr,
    pub(super) security: Security,
    pub(super) access: Access,
    /// A client that may not read has no reader.
    pub(super) reader: Option<Reader>,
    /// A client shows that it knows RFC 3977 by sending `CAPABILITIES`.
    pub(super) knows_rfc_3977: bool,
}

impl Client {
    pub(super) fn new(node: Arc<Node>, address: IpAddr, is_tls: bool) -> Self {
        let access = Access::of(&node, address, None);
        let security = Security::new(address.is_loopback(), is_tls);
        let mut client = Self { node, address, security, access, reader: None, knows_rfc_3977: false };
        client.refresh_access();
        client
    }

    /// Works out again what the client may do, after a login or a change of the settings.
    pub(super) fn refresh_access(&mut self) {
        self.access = Access::of(&self.node, self.address, self.security.login.as_ref());
        self.security.update_accounts(&self.node.accounts());
        let old_reader = self.reader.take();
        if let Some(scope) = &self.access.read_scope {
            let view = self.node.reader_view(scope.clone());
            self.reader = Some(Reader::new(view, self.access.settings.name.clone(), old_reader));
        }
    }

    /// Whether the node's settings or accounts have changed since the client's access was worked out.
    pub(super) fn is_access_stale(&self) -> bool {
        !Arc::ptr_eq(&self.access.settings, &self.node.site.settings())
    }

    pub(super) fn is_peer(&self) -> bool {
        self.access.peer.is_some()
    }

    pub(super) fn may_read_or_feed(&self) -> bool {
        self.reader.is_some() || self.is_peer()
    }

    pub(super) fn has_accounts_to_log_in_to(&self) -> bool {
        !self.node.accounts().users.is_empty()
    }

    /// The reader that a newsreader's command works on, or the refusal for a client that may not read.
    pub(super) fn require_reader(&self) -> Result<&Reader> {
        Ok(self.reader.as_ref().ok_or(self.reading_refusal())?)
    }

    /// Like [`Self::require_reader`], for a command that selects a group or an article.
    pub(super) fn require_reader_mut(&mut self) -> Result<&mut Reader> {
        let refusal = self.reading_refusal();
        Ok(self.reader.as_mut().ok_or(refusal)?)
    }

    fn reading_refusal(&self) -> &'static str {
        if self.security.may_log_in() { "480 Log in to read" } else { MAY_NOT_READ }
    }
}
