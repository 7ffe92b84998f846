//! Fetches articles' texts from the members, and keeps them in memory for a short while.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use compeer_protocol::{
    Edition, Scope, ShortKey,
    keeping::{Fingerprint, Outline, Shard, Year},
    mesh::NodeId,
};
use compeer_store::{Error, FiledOutline};
use futures::{StreamExt, stream};
use quick_cache::{Weighter, sync::Cache};
use tokio::time::Instant;

use super::{outline_cache::OutlineCache, sources::Sources};
use crate::{
    base::host::block_in_place,
    mesh::{
        error::Result,
        keeping::{asking::SHORT_PATIENCE, calling::Caller, knowledge::holders::Holder},
        replication::{
            fetching::{borrowing::Borrowed, fetcher::Fetcher},
            roll_call::CALLS_AT_ONCE,
        },
    },
};

const CACHE_BYTES: u64 = 32 << 20;
const USUAL_TEXT_BYTES: u64 = 3000;
/// A takedown at a member takes effect here after this long at the latest.
const TEXT_LIFETIME: Duration = Duration::from_secs(60);
/// For a reader who goes through a group in order, up to this many articles or bytes are fetched ahead.
const ARTICLES_AHEAD: u64 = 64;
const BYTES_AHEAD: usize = 1 << 20;

struct Text {
    borrowed: Borrowed,
    fetched: Instant,
    /// The state of the article's shards when it was fetched. It is `None` if they were not known then.
    state: Option<Fingerprint>,
}

#[derive(Clone)]
struct BySize;

impl Weighter<ShortKey, Arc<Text>> for BySize {
    fn weight(&self, _: &ShortKey, text: &Arc<Text>) -> u64 {
        text.borrowed.article.bytes().len() as u64
    }
}

pub(super) struct Texts {
    caller: Arc<Caller>,
    fetcher: Arc<Fetcher>,
    outlines: Arc<OutlineCache>,
    cache: Cache<ShortKey, Arc<Text>, BySize>,
}

impl Texts {
    pub(super) fn new(caller: Arc<Caller>, fetcher: Arc<Fetcher>, outlines: Arc<OutlineCache>) -> Self {
        let cache = Cache::with_weighter((CACHE_BYTES / USUAL_TEXT_BYTES) as usize, CACHE_BYTES, BySize);
        Self { caller, fetcher, outlines, cache }
    }

    /// Stores an outline of an article of which only the key is known, if a member has it.
    pub(super) async fn bring(&self, key: ShortKey, scope: &Scope) -> Result<()> {
        match self.look_for(key, scope).await? {
            Some((node, borrowed)) => block_in_place(|| self.file(node, borrowed)),
            None => Ok(()),
        }
    }

    /// Gives the text of an article of which only the key is known, if a member has it and the scope takes it in.
    pub(super) async fn borrow(&self, key: ShortKey, scope: &Scope) -> Result<Option<Vec<u8>>> {
        let Some((_, Borrowed { article, edition })) = self.look_for(key, scope).await? else { return Ok(None) };
        let edition = block_in_place(|| self.outlines.rules.edition_of(&article, edition))?;
        let scope = self.caller.knowledge.readable().intersect(scope);
        let is_in_scope = edition.is_some_and(|edition| scope.edition.holds(edition))
            && scope.has_day(article.day())
            && scope.admits(article.groups());
        Ok(if is_in_scope { Some(article.bytes().into()) } else { None })
    }

    /// A key names no shard, so enough members are asked to cover them all.
    async fn look_for(&self, key: ShortKey, scope: &Scope) -> Result<Option<(NodeId, Borrowed)>> {
        let knowledge = &self.caller.knowledge;
        if knowledge.site.store().knows(key)? {
            return Ok(None);
        }
        let readable = knowledge.readable();
        let mut sources = Sources::for_texts(&self.caller)?;
        let atlas = sources.atlas.clone();
        let mut asked = BTreeSet::new();
        loop {
            let nodes: Vec<_> = sources.covering(atlas.shards.values()).difference(&asked).copied().collect();
            if nodes.is_empty() {
                break;
            }
            asked.extend(nodes.iter().copied());
            let borrow = async |node| (node, self.fetcher.borrow(node, &readable, &[key], SHORT_PATIENCE).await);
            let mut loans = stream::iter(nodes).map(borrow).buffer_unordered(CALLS_AT_ONCE);
            while let Some((node, loan)) = loans.next().await {
                if let Some(borrowed) = sources.take(node, loan)?.and_then(|loan| loan.into_iter().next()) {
                    return Ok(Some((node, borrowed)));
                }
            }
        }
        let unreached = sources
            .unreached(atlas.shards.iter().map(|(&shard, holders)| (shard, holders)), &readable.intersect(scope));
        if unreached.is_empty() { Ok(None) } else { Err(Error::out_of_reach(&unreached).into()) }
    }

    fn file(&self, node: NodeId, borrowed: Borrowed) -> Result<()> {
        let Some(edition) = self.outlines.rules.edition_of(&borrowed.article, borrowed.edition)? else { return Ok(()) };
        let key = borrowed.article.key().short();
        self.outlines.add_new(node, vec![Outline::of(&borrowed.article, edition)])?;
        if self.caller.knowledge.site.store().outline_edition(key)?.is_some_and(|old| old != edition) {
            self.outlines.move_each(&[(key, edition)])?;
        }
        self.cache.insert(key, Arc::new(Text { borrowed, fetched: Instant::now(), state: None }));
        Ok(())
    }

    /// Gives the text of an article of which an outline is stored.
    pub(super) async fn text(&self, key: ShortKey, scope: &Scope) -> Result<Vec<u8>> {
        let knowledge = &self.caller.knowledge;
        let Some(outline) = knowledge.site.store().outline(key)? else {
            // The article itself may have come since the reader found its outline.
            let view = knowledge.site.store().view(scope.clone());
            return Ok(view.read(view.find(key)?.ok_or(Error::Withdrawn)?.handle)?.bytes);
        };
        if !knowledge.readable().admits(&outline.groups) {
            return Err(Error::Withdrawn.into());
        }
        let text = self.fetch(&outline).await?;
        let edition = match &text {
            Some(text) => {
                block_in_place(|| self.outlines.rules.edition_of(&text.borrowed.article, text.borrowed.edition))?
            }
            None => None,
        };
        block_in_place(|| self.correct(&outline, edition))?;
        match text.filter(|_| edition.is_some_and(|edition| scope.edition.holds(edition))) {
            Some(text) => Ok(text.borrowed.article.bytes().into()),
            None => Err(Error::Withdrawn.into()),
        }
    }

    /// Gives an outline the edition that its article has turned out to have, or forgets it if there is none.
    fn correct(&self, outline: &FiledOutline, edition: Option<Edition>) -> Result<()> {
        match edition {
            None => self.outlines.forget(&[outline.key]),
            Some(edition) if edition != outline.edition => self.outlines.move_each(&[(outline.key, edition)]),
            Some(_) => Ok(()),
        }
    }

    /// Gives `None` if every holder of the article's shards has answered, and none has the article.
    async fn fetch(&self, outline: &FiledOutline) -> Result<Option<Arc<Text>>> {
        let mut sources = Sources::for_texts(&self.caller)?;
        let atlas = sources.atlas.clone();
        let shards_of = |outline: &FiledOutline| {
            let shards = outline.groups.iter().map(|group| Shard::of(group, Year::of(outline.day)));
            Vec::from_iter(shards.map(|shard| (shard, atlas.holders(shard))))
        };
        let holders_of = |outline: &FiledOutline| {
            Vec::from_iter(shards_of(outline).into_iter().flat_map(|(_, holders)| holders.here()))
        };
        let state_of = |outline: &FiledOutline| Holder::fingerprint(&holders_of(outline));
        let is_fresh = |text: &Arc<Text>| {
            text.fetched.elapsed() < TEXT_LIFETIME && text.state.is_none_or(|state| state == state_of(outline))
        };
        if let Some(text) = self.cache.get(&outline.key).filter(is_fresh) {
            return Ok(Some(text));
        }

        let wanted = self.with_those_ahead(outline)?;
        let keys: Vec<_> = wanted.iter().map(|outline| outline.key).collect();
        let readable = self.caller.knowledge.readable();
        let mut holders = holders_of(outline);
        holders.sort_by_cached_key(|holder| (!holder.keeps_whole, Fingerprint::of(&(holder.node, atlas.own))));
        let mut asked = BTreeSet::from([atlas.own]);
        let mut has_failure = false;
        for holder in holders {
            if !asked.insert(holder.node) {
                continue;
            }
            let loan = self.fetcher.borrow(holder.node, &readable, &keys, SHORT_PATIENCE).await;
            let loan = sources.take(holder.node, loan)?;
            has_failure |= loan.is_none();
            let mut found = None;
            for borrowed in loan.unwrap_or_default() {
                let key = borrowed.article.key().short();
                let state = wanted.iter().find(|outline| outline.key == key).map(state_of);
                let text = Arc::new(Text { borrowed, fetched: Instant::now(), state });
                self.cache.insert(key, text.clone());
                if key == outline.key {
                    found = Some(text);
                }
            }
            if found.is_some() {
                return Ok(found);
            }
        }

        let mut unreached = sources.unreached(shards_of(outline), &readable);
        if has_failure && unreached.is_empty() {
            unreached.push("a member that may keep the article".into());
        }
        if unreached.is_empty() { Ok(None) } else { Err(Error::out_of_reach(&unreached).into()) }
    }

    /// Gives an outline, with those after it if the one before it has just been read.
    fn with_those_ahead(&self, outline: &FiledOutline) -> Result<Vec<FiledOutline>> {
        let (previous, following) = self.caller.knowledge.site.store().outlines_around(outline.key, ARTICLES_AHEAD)?;
        let mut wanted = vec![outline.clone()];
        if previous.is_some_and(|key| self.cache.contains_key(&key)) {
            let mut bytes = 0;
            for next in following {
                bytes += next.bytes;
                if bytes > BYTES_AHEAD {
                    break;
                }
                wanted.push(next);
            }
        }
        Ok(wanted)
    }
}
