//! Fetches a few articles from a member without storing them, for a reader or for an audit.

use std::{collections::HashSet, time::Duration};

use compeer_protocol::{
    Article, Edition, Scope, ShortKey,
    mesh::{MAX_ARTICLE_BYTES, NodeId, Purpose, Request, Response, Terms},
    reconcile::{Salt, Want},
};

use super::{fetcher::Fetcher, unloading::unload};
use crate::{
    base::host::{block_in_place, random},
    mesh::{
        error::{MeshError, OUT_OF_TURN, Result},
        replication::contact::liveness::open_within,
        transport::{
            quotas::{Account, Usage},
            wire::sleep_unless_zero,
        },
    },
};

/// An article that a member has sent.
pub(crate) struct Borrowed {
    pub(crate) article: Article,
    /// The narrowest edition that holds the article at the member.
    pub(crate) edition: Edition,
}

impl Fetcher {
    /// Gives those of the articles that the member has within a scope. It has `patience` to answer the greeting.
    pub(crate) async fn borrow(
        &self,
        node: NodeId,
        scope: &Scope,
        keys: &[ShortKey],
        patience: Duration,
    ) -> Result<Vec<Borrowed>> {
        let account = Account::Member(node);
        self.quotas.check(account, |usage| usage.received)?;
        let settings = self.site.settings();
        // This node's own limit is on what it stores. An article that is left out would seem not to be there.
        let max_article_bytes = MAX_ARTICLE_BYTES;
        let terms = Terms {
            scope: scope.clone(),
            salt: Salt(random()),
            max_article_bytes: max_article_bytes as u32,
            wants_size: false,
        };
        let (mut wire, _) = open_within(patience, || self.opener.open(node, Purpose::Pull(terms.clone()))).await?;
        wire.send(&Request::Fetch(keys.iter().copied().map(Want::Key).collect())).await?;

        let mut awaited: HashSet<_> = keys.iter().copied().collect();
        let mut borrowed = Vec::new();
        loop {
            let bytes_before = wire.bytes();
            let batch = match wire.receive().await? {
                Response::Batch(batch) => batch,
                Response::End => break,
                Response::QuotaSpent => return Err(MeshError::QuotaSpent),
                _ => return Err(OUT_OF_TURN),
            };
            for delivery in
                block_in_place(|| unload(&batch, Vec::new(), keys, &mut awaited, max_article_bytes))?.deliveries
            {
                borrowed.extend(delivery.article.map(|article| Borrowed { article, edition: delivery.edition }));
            }
            let received = wire.bytes() - bytes_before;
            self.quotas.charge(account, Usage { received, ..Usage::default() })?;
            sleep_unless_zero(self.bandwidth.receive(received as usize, &settings.mesh)).await;
        }
        wire.close().await;
        Ok(borrowed)
    }
}
