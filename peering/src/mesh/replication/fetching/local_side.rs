//! The store's side of one exchange: what this node holds for comparison, and the checks on the articles that come.

use std::{collections::HashSet, io, sync::Arc};

use compeer_protocol::{
    Article, Edition, Grade, Scope, ShortKey, Source,
    article::SizeLimits,
    mesh::{Batch, NodeId, Parcel},
    pyramid::{Cell, Item, Tally},
    reconcile::{Holdings, Memory},
};
use compeer_store::{Arrival, Origin, Outcome, PeerMemory, View};

use crate::{
    base::host::now,
    intake::site::Site,
    mesh::{
        error::{MeshError, Result},
        membership::members::Members,
        replication::report::Report,
    },
};

pub(super) struct LocalSide {
    site: Arc<Site>,
    pub(super) view: View,
    /// What earlier exchanges with the same node have settled or refused.
    pub(super) memory: PeerMemory,
    source: Source,
    best_grade: Grade,
    scope: Arc<Scope>,
    sizes: SizeLimits,
}

impl LocalSide {
    pub(super) fn open(site: &Arc<Site>, members: &Members, node: NodeId, scope: Scope) -> Result<Self> {
        let store = site.store();
        let settings = site.settings();
        let sizes = settings.limits.sizes();
        // What is remembered of the other node is void if any of these has changed.
        let terms = (&scope, sizes.text_bytes, sizes.data_bytes, &sizes.data_groups, settings.policy.x_no_archive);
        let memory = PeerMemory::open(store.clone(), node, &terms)?;
        memory.reopen_cancelled(now())?;
        Ok(Self {
            site: site.clone(),
            view: store.view(scope.clone()),
            memory,
            source: Source::new(compeer_protocol::Route::Mesh, &node.to_string()[..32]),
            best_grade: members.roster().chain_of(node).map_or(Grade::Good, |chain| settings.best_grade(chain)),
            scope: Arc::new(scope),
            sizes,
        })
    }

    pub(super) fn max_article_bytes(&self) -> usize {
        self.sizes.largest()
    }

    /// Commits a batch that answers a request for the keys `requested`, and removes those that came from `awaited`.
    /// An article gets in only if it was asked for, comes once, and has the key that it was offered under.
    pub(super) fn commit_batch(
        &self,
        batch: &Batch,
        requested: &[ShortKey],
        awaited: &mut HashSet<ShortKey>,
    ) -> Result<Report> {
        self.site.check_space()?;
        let parcels = batch.unpack(self.max_article_bytes())?;
        if parcels.is_empty() {
            return Err(MeshError::PeerMisbehaved("an empty batch"));
        }
        let mut arrivals = Vec::new();
        let mut refused = Vec::new();
        for parcel in parcels {
            let Some(&key) = requested.get(parcel.want as usize) else { return Err(NOT_ASKED_FOR) };
            let was_awaited = awaited.remove(&key);
            if !was_awaited {
                return Err(NOT_ASKED_FOR);
            }
            match self.arrival_from(parcel, key) {
                Some(arrival) => arrivals.push(arrival),
                None => refused.push(key),
            }
        }
        self.admit(arrivals, refused)
    }

    /// Gives `None` if the parcel holds no article with that key, or one that this node does not want.
    fn arrival_from(&self, parcel: Parcel, key: ShortKey) -> Option<Arrival> {
        let article = Article::parse(parcel.article).ok()?;
        if article.key().short() != key || !self.wants(&article) {
            return None;
        }
        // The sender's edition sets the grade, since the evidence that put the article into Cur may never come here.
        let grade = if parcel.edition == Edition::Cur { Grade::Good } else { Grade::Mixed };
        let origin = Origin { source: self.source.clone(), live: parcel.live, grade: grade.min(self.best_grade) };
        Some(Arrival::new(article, origin, self.scope.clone()))
    }

    fn wants(&self, article: &Article) -> bool {
        article.bytes().len() <= self.sizes.in_groups(article.groups())
            && self.scope.has_day(article.day())
            && article.groups().iter().any(|group| self.scope.has_group(group))
    }

    /// Hands articles to intake. Those that it refuses, like those in `refused`, are not asked of the same node again.
    fn admit(&self, arrivals: Vec<Arrival>, mut refused: Vec<ShortKey>) -> Result<Report> {
        let store = self.site.store();
        let articles = arrivals.iter().map(Arrival::article);
        let keys_and_days: Vec<_> = articles.map(|article| (article.key().short(), article.day())).collect();
        let mut report = Report::default();
        for ((key, day), outcome) in keys_and_days.into_iter().zip(self.site.admit(arrivals)?) {
            match outcome {
                Outcome::Stored => report.fetched += 1,
                // The article is damaged here, and the member's copy is not the text that was lost.
                Outcome::Duplicate | Outcome::Variant if !store.knows(key)? => refused.push(key),
                Outcome::Duplicate | Outcome::Variant | Outcome::Preferred => report.duplicates += 1,
                Outcome::NoRoom | Outcome::Declined => refused.push(key),
                // Only this text is cancelled, and the member may come to have another under the same key.
                Outcome::Removed if !store.knows(key)? => self.memory.put_off(key, day, now())?,
                Outcome::Removed => {}
            }
        }
        for &key in &refused {
            self.memory.refuse(key)?;
        }
        Ok(Report { refused: refused.len() as u64, ..report })
    }
}

const NOT_ASKED_FOR: MeshError = MeshError::PeerMisbehaved("an article that was not asked for");

impl Holdings for LocalSide {
    fn tally(&self, cell: Cell) -> io::Result<Tally> {
        self.view.tally(cell)
    }

    fn children(&self, cell: Cell) -> io::Result<Vec<(Cell, Tally)>> {
        self.view.children(cell)
    }

    fn items(&self, cell: Cell) -> io::Result<Vec<Item>> {
        self.view.items(cell)
    }

    fn has(&self, cell: Cell, item: Item) -> io::Result<bool> {
        self.view.has(cell, item)
    }
}

impl Memory for LocalSide {
    fn knows(&self, key: ShortKey) -> io::Result<bool> {
        self.memory.knows(key)
    }

    fn settled(&self, cell: Cell) -> io::Result<Option<Tally>> {
        self.memory.settled(cell)
    }
}
