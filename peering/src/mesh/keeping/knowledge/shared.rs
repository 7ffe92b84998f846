//! Holds the census, the catalogue and this node's own inventory, and keeps the atlas and the deal up to date with them.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use arc_swap::ArcSwap;
use compeer_protocol::{
    Edition, Scope,
    keeping::{Fingerprint, GroupYear, Inventory, Pledge, disk_cost},
};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::time::Instant;

use super::{
    atlas::{Atlas, member_states},
    catalogue::Catalogue,
    census::{Census, Record},
    dealer::{Deal, Dealer},
    holders::{Holders, Skipped},
    own_inventory::{OwnInventory, Remainder, Stance},
};
use crate::{
    base::{settings::reading::ReadThroughRules, signal::Signal},
    intake::site::Site,
    mesh::{error::Result, keeping::room, membership::members::Members},
};

/// However short the grace period, a member has this long to fetch some of what it is dealt.
const LEAST_PATIENCE: Duration = Duration::from_secs(60);
/// The room that wanted articles take is counted in steps of this part of the pledge, so that the deal seldom changes.
const ROOM_STEPS: u64 = 32;
/// How long this node states less room than it has pledged, after it has found that no more fits.
const CEILING_LIFETIME: Duration = Duration::from_secs(86_400);

/// The counts of changes to the census, the catalogue and the members, and the fingerprint of the own inventory.
type Basis = (u64, u64, u64, Fingerprint);

#[derive(Default)]
struct AtlasCache {
    own: Inventory,
    latest: Option<(Basis, Arc<Atlas>)>,
}

/// How much has been found to fit into a pledge.
struct Ceiling {
    pledge: Arc<Pledge>,
    bytes: u64,
    found: Instant,
}

pub(crate) struct Knowledge {
    pub(crate) site: Arc<Site>,
    pub(crate) members: Arc<Members>,
    pub(crate) census: Census,
    pub(crate) own: OwnInventory,
    /// Views read this while the index is locked, so the index must never be locked while this is.
    catalogue: RwLock<Catalogue>,
    catalogue_changed: Signal,
    read_through: ArcSwap<ReadThroughRules>,
    atlas: Mutex<AtlasCache>,
    dealer: Mutex<Dealer>,
    deal: ArcSwap<Deal>,
    ceiling: Mutex<Option<Ceiling>>,
    /// Whether nothing fitted when this node last looked for a part of its share to fetch.
    pub(crate) is_out_of_room: AtomicBool,
    /// Raised after the atlas and the deal have been brought up to date with a change.
    pub(crate) reviewed: Signal,
    /// Raised when there is a reason to review them that no other signal tells of.
    pub(crate) review_due: Signal,
}

impl Knowledge {
    pub(crate) fn open(site: Arc<Site>, members: Arc<Members>) -> Result<Self> {
        Ok(Self {
            census: Census::open(site.store().clone())?,
            own: OwnInventory::open(site.store().clone(), members.clone())?,
            site,
            members,
            catalogue: RwLock::default(),
            catalogue_changed: Signal::default(),
            read_through: ArcSwap::default(),
            atlas: Mutex::default(),
            dealer: Mutex::default(),
            deal: ArcSwap::default(),
            ceiling: Mutex::default(),
            is_out_of_room: AtomicBool::default(),
            reviewed: Signal::default(),
            review_due: Signal::default(),
        })
    }

    pub(crate) fn catalogue(&self) -> RwLockReadGuard<'_, Catalogue> {
        self.catalogue.read()
    }

    /// Adds to the catalogue. `is_all` says whether a cell is all that the federation has of its group and year.
    pub(crate) fn add_to_catalogue(&self, cells: &[GroupYear], is_all: impl Fn(&GroupYear) -> bool) {
        let mut catalogue = self.catalogue.write();
        for cell in cells {
            catalogue.note(cell, is_all(cell));
        }
        self.catalogue_changed.raise();
        self.review_due.raise();
    }

    pub(crate) fn read_through_rules(&self) -> Arc<ReadThroughRules> {
        self.read_through.load_full()
    }

    pub(crate) fn set_read_through_rules(&self, rules: ReadThroughRules) {
        self.read_through.store(Arc::new(rules));
        self.review_due.raise();
    }

    /// This takes no lock.
    pub(crate) fn reads_through(&self) -> bool {
        self.read_through.load().enabled.unwrap_or_else(|| self.members.pledge().is_some())
    }

    /// The articles that may be read through.
    pub(crate) fn readable(&self) -> Scope {
        self.members.granted().in_groups(&self.read_through.load().groups)
    }

    /// The most disk that reading through may take. Under a pledge that is a small part, and what the share leaves free.
    pub(crate) fn cache_bytes(&self) -> u64 {
        let bytes = self.read_through_rules().cache.as_u64();
        let Some(pledge) = self.members.pledge() else { return bytes };
        let totals = self.site.store().totals();
        let held = disk_cost(totals.articles(Edition::Raw), totals.bytes);
        let share = self.deal().own.values().map(|share| share.bytes).sum();
        let left_free = room::planned(self.site.store(), &pledge).saturating_sub(held.max(share));
        bytes.min(room::for_outlines(&pledge) + left_free)
    }

    /// Whether this node pledges or reads through, and so needs an up-to-date picture of who holds what.
    pub(crate) fn takes_part(&self) -> bool {
        self.members.pledge().is_some() || self.reads_through()
    }

    /// Whether any member pledges, or this node reads through.
    pub(crate) fn has_pledges_or_reads_through(&self) -> bool {
        self.takes_part() || self.members.roster().pledges().next().is_some()
    }

    /// The atlas as of now. This may read the index.
    pub(crate) fn atlas(&self) -> Result<Arc<Atlas>> {
        let cache = &mut *self.atlas.lock();
        let own = self.own.snapshot()?.head.fingerprint;
        let basis =
            (self.census.changed.times_raised(), self.catalogue_changed.times_raised(), self.members.version(), own);
        if let Some((old, atlas)) = &cache.latest
            && *old == basis
        {
            return Ok(atlas.clone());
        }
        let granted = self.members.granted();
        let update = self.own.update_for(&granted, false, &cache.own.head.years)?;
        cache.own.apply(update)?;

        let grace = self.members.rules().grace();
        let mut atlas = Atlas::new(self.members.own_id(), granted, member_states(&self.members));
        let records = self.census.records();
        let catalogue = self.catalogue();
        atlas.add_own(&cache.own, &catalogue);
        atlas.add_members(&records, grace, &catalogue);
        Ok(cache.latest.insert((basis, Arc::new(atlas))).1.clone())
    }

    /// The deal as of the last [`review`](Self::review).
    pub(crate) fn deal(&self) -> Arc<Deal> {
        self.deal.load_full()
    }

    /// In a federation without pledges, a review has work only while some member is absent.
    pub(crate) fn has_anything_to_review(&self) -> bool {
        let is_unsettled =
            |record: &Record| record.away.is_some() || record.has_failed_audit || !record.vanished.is_empty();
        self.has_pledges_or_reads_through()
            || !self.deal().keepers.is_empty()
            || self.census.records().values().any(is_unsettled)
    }

    /// Works out the deal, and this node's stance with it. Gives when that is due again even if nothing changes.
    pub(crate) fn review(&self) -> Result<Option<Instant>> {
        let mut dealer = self.dealer.lock();
        let is_full = self.site.check_space().is_err();
        let room = self.own_room()?;
        let assigned_in =
            |deal: &Deal| deal.own.iter().filter(|(_, share)| share.is_whole).map(|(&shard, _)| shard).collect();
        self.own.take_stance(Stance { assigned: assigned_in(&self.deal()), room, is_full });

        let atlas = self.atlas()?;
        self.census.settle(&atlas.settlements(Holders::make_up_for));
        self.census.forget(|node, has_holdings| !has_holdings && !atlas.members.contains_key(&node))?;
        let mut deal = Arc::default();
        let mut due = None;
        if atlas.has_pledges() {
            let rules = self.members.rules();
            due = dealer.watch_arrears(&atlas, &self.deal(), rules.grace().max(LEAST_PATIENCE));
            let room_of = |pledge: &Pledge| room::planned(self.site.store(), pledge);
            let version = self.catalogue_changed.times_raised();
            deal = dealer.deal(&atlas, (&self.catalogue(), version), rules.copies.into(), room_of);
        }
        if !Arc::ptr_eq(&deal, &self.deal()) && !deal.keepers.is_empty() {
            // The arrears of a new deal begin now.
            due = Some(Instant::now());
        }
        self.own.take_stance(Stance { assigned: assigned_in(&deal), room, is_full });
        // Cross-posts may be the last of a shard whose keepers are gone, so the members must hear of them again.
        let has_new_losses =
            |shard, remainder: &Remainder| atlas.holders(shard).missing(&Skipped::new()) > remainder.missing;
        if atlas.unheard.is_empty() {
            self.own.forget_remainders(has_new_losses);
        }
        self.deal.store(deal);
        self.reviewed.raise();
        Ok(due)
    }

    /// How many bytes of shards this node can be assigned.
    fn own_room(&self) -> Result<u64> {
        let Some(pledge) = self.members.pledge() else { return Ok(0) };
        let mut room = room::planned(self.site.store(), &pledge);
        if let Some(ceiling) = &*self.ceiling.lock()
            && ceiling.pledge == pledge
            && ceiling.found.elapsed() < CEILING_LIFETIME
        {
            room = room.min(ceiling.bytes);
        }
        let wanted = self.members.wanted();
        if wanted.is_nothing() {
            return Ok(room);
        }
        let size = self.site.store().view(wanted).size()?;
        Ok(room
            .saturating_sub(disk_cost(size.articles, size.bytes).next_multiple_of(pledge.space.div_ceil(ROOM_STEPS))))
    }

    /// Notes that nothing more fits, so that this node states no more room than it has filled.
    pub(crate) fn note_no_room(&self) -> Result<()> {
        let Some(pledge) = self.members.pledge() else { return Ok(()) };
        let totals = self.site.store().totals();
        let listed = &self.own.snapshot()?.listed;
        let deal = self.deal();
        let filled = deal
            .own
            .iter()
            .filter(|(shard, _)| listed.get(shard).is_some_and(|holding| holding.cost() * 2 > deal.own[shard].bytes));
        let bytes = filled
            .map(|(_, share)| share.bytes)
            .sum::<u64>()
            .max(disk_cost(totals.articles(Edition::Raw), totals.bytes));
        let mut ceiling = self.ceiling.lock();
        let is_known = ceiling
            .as_ref()
            .is_some_and(|old| old.pledge == pledge && old.bytes <= bytes && old.found.elapsed() < CEILING_LIFETIME);
        if !is_known {
            *ceiling = Some(Ceiling { pledge, bytes, found: Instant::now() });
            self.review_due.raise();
        }
        Ok(())
    }

    /// Stops counting as lost what only absent members had. Their holdings count again if they answer again.
    pub(crate) fn accept_losses(&self) -> Result<()> {
        self.census.settle(&self.atlas()?.settlements(|_, _| true));
        self.census.save_all();
        Ok(())
    }
}
