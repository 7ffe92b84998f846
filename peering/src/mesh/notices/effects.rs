//! What each kind of notice does to the roster and to the archive.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use compeer_protocol::{
    keeping::Pledge,
    mesh::{Chain, Notice},
};

use super::{
    kinds::{Body, is_revoke},
    table::NoticeTable,
};
use crate::{
    base::settings::mesh::is_modest,
    curation::verdict::Ruling,
    intake::site::Site,
    mesh::{
        error::Result,
        membership::{members::Members, roster::Roster},
    },
};

/// What notices have changed in the roster.
#[derive(Default)]
pub(super) struct RosterChanges {
    pub(super) revokes: bool,
    /// Whether a profile, a pledge or the rules have changed.
    pub(super) profiles: bool,
}

/// What a newly kept notice calls for, once the revokes and profiles that came with it are in the roster.
pub(super) enum Effect {
    None,
    /// The chain's member is to be added to the roster.
    LearnMember(Chain),
    /// If the sender is trusted, [`obey_trusted_members`] is to run again.
    ObeyIfTrusted,
}

pub(super) fn effect_of(notice: &Notice) -> Effect {
    match Body::of(notice) {
        Some(Body::Admit(chain)) => Effect::LearnMember(chain),
        Some(Body::Verdict(..) | Body::Takedown(_)) => Effect::ObeyIfTrusted,
        _ => Effect::None,
    }
}

/// Puts the revokes, profiles, pledges and rules among the notices into the roster.
pub(super) fn apply_to_roster(roster: &mut Roster, notices: &[Arc<Notice>]) -> RosterChanges {
    let mut changes = RosterChanges::default();
    let mut revokes = Vec::new();
    for notice in notices {
        match Body::of(notice) {
            Some(Body::Revoke(revoke)) => revokes.push((notice, revoke)),
            Some(Body::Profile(profile)) if is_modest(&profile.wanted) => {
                roster.set_profile(notice.thread.sender, notice.position(), profile);
                changes.profiles = true;
            }
            Some(Body::Pledge(pledge)) if pledge.as_ref().is_none_or(Pledge::is_valid) => {
                roster.set_pledge(notice.thread.sender, notice.position(), pledge);
                changes.profiles = true;
            }
            Some(Body::Rules(rules)) if rules.is_valid() => {
                roster.set_rules(notice.thread.sender, notice.position(), rules);
                changes.profiles = true;
            }
            _ => {}
        }
    }
    if !revokes.is_empty() {
        changes.revokes = true;
        roster.change_revokes(|revocations| {
            for (notice, revoke) in revokes {
                revocations.add_at(notice.thread.sender, notice.position(), revoke);
            }
        });
    }
    changes
}

/// Takes the revokes among the notices out of the roster again. Gives whether there were any.
pub(super) fn undo_revokes(roster: &mut Roster, notices: &[Arc<Notice>]) -> bool {
    if !notices.iter().any(|notice| is_revoke(notice)) {
        return false;
    }
    roster.change_revokes(|revocations| {
        for notice in notices {
            if let Some(Body::Revoke(revoke)) = Body::of(notice) {
                revocations.remove(notice.thread.sender, notice.position(), revoke.admit);
            }
        }
    });
    true
}

/// Puts the verdicts and takedowns of all trusted members into force. Where they disagree, the later verdict counts.
pub(super) fn obey_trusted_members(site: &Site, members: &Members, table: &NoticeTable) -> Result<()> {
    let mut rulings = Vec::new();
    let mut takedowns = BTreeSet::new();
    for sender in table.senders() {
        if !members.is_trusted(sender) || !members.roster().counts_notices_of(sender) {
            continue;
        }
        let mut latest_verdicts = BTreeMap::new();
        for (issued, body) in table.bodies_of(sender) {
            match body {
                Body::Verdict(subject, verdict) => {
                    latest_verdicts.insert(subject, (issued, verdict));
                }
                Body::Takedown(key) => {
                    takedowns.insert(key);
                }
                _ => {}
            }
        }
        for (subject, (issued, verdict)) in latest_verdicts {
            if let Some(verdict) = verdict {
                rulings.push((issued, Ruling { subject, verdict, by: Some(sender) }));
            }
        }
    }
    rulings.sort_by_key(|&(issued, _)| issued);
    let rulings = rulings.into_iter().map(|(_, ruling)| ruling).collect();
    Ok(site.obey(rulings, &takedowns)?)
}
