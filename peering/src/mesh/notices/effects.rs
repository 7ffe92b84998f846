//! What each kind of notice does to the roster and to the archive.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use compeer_protocol::{
    Route,
    keeping::Pledge,
    mesh::{Chain, Notice},
};

use super::{
    kinds::{Body, is_revoke},
    table::NoticeTable,
};
use crate::{
    base::settings::mesh::is_modest,
    curation::{testimony::witnesses, verdict::Ruling},
    intake::{
        editor::SharedPreferences,
        rivals::{ChoiceReason, Preference},
        site::Site,
    },
    mesh::{
        error::Result,
        membership::{members::Members, roster::Roster, sources::source_of_member},
    },
};

/// What notices have changed in the roster.
#[derive(Default)]
pub(super) struct RosterChanges {
    pub(super) revokes: bool,
    /// Whether a profile or a pledge has changed.
    pub(super) profiles: bool,
}

/// What a newly kept notice calls for, once the revokes and profiles that came with it are in the roster.
pub(super) enum Effect {
    None,
    /// The chain's member is to be added to the roster.
    LearnMember(Chain),
    /// If the sender is trusted, [`obey_trusted_members`] is to run again.
    ObeyIfTrusted,
    /// [`obey_trusted_members`] is to run again if the sender is trusted, or is this node.
    FollowPreferences,
    /// The sender's line of decisions is to be considered.
    ConsiderLine,
    /// If the sender is a steward, the votes are to be counted again.
    CountVotes,
}

pub(super) fn effect_of(notice: &Notice) -> Effect {
    match Body::of(notice) {
        Some(Body::Admit(chain)) => Effect::LearnMember(chain),
        Some(Body::Verdict(..) | Body::Takedown(_)) => Effect::ObeyIfTrusted,
        Some(Body::Prefer(_)) => Effect::FollowPreferences,
        Some(Body::Decision(_)) => Effect::ConsiderLine,
        Some(Body::Vote(..)) => Effect::CountVotes,
        _ => Effect::None,
    }
}

/// Puts the revokes, profiles and pledges among the notices into the roster.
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

/// Puts the verdicts, takedowns and preferences of all trusted members into force. Where they disagree, the later counts.
pub(super) fn obey_trusted_members(site: &Site, members: &Members, table: &NoticeTable) -> Result<()> {
    let mut senders = table.senders();
    senders.retain(|&sender| members.is_trusted(sender) && members.roster().counts_notices_of(sender));
    // A member's notices under its later keys follow those under its earlier ones.
    senders.sort_by_cached_key(|&sender| members.roster().chain_of(sender).map(|chain| chain.keys().count()));

    let mut latest_verdicts = BTreeMap::new();
    let mut latest_preferences = BTreeMap::new();
    let mut takedowns = BTreeSet::new();
    for sender in senders {
        let place = members.roster().place_of(sender);
        for (issued, body) in table.bodies_of(sender) {
            match body {
                Body::Verdict(subject, verdict) => {
                    latest_verdicts.insert((place, subject), (issued, sender, verdict));
                }
                Body::Takedown(key) => {
                    takedowns.insert(key);
                }
                Body::Prefer(copies) => {
                    latest_preferences
                        .extend(copies.into_iter().map(|(key, content)| ((key, place), (issued, sender, content))));
                }
                _ => {}
            }
        }
    }

    let mut rulings = Vec::new();
    for ((_, subject), (issued, sender, verdict)) in latest_verdicts {
        rulings.extend(verdict.map(|verdict| (issued, Ruling { subject, verdict, by: Some(sender) })));
    }
    rulings.sort_by_key(|&(issued, _)| issued);
    site.obey(rulings.into_iter().map(|(_, ruling)| ruling).collect(), &takedowns)?;
    forget_untrusted_witnesses(site, members)?;

    let mut by_date = Vec::from_iter(latest_preferences);
    by_date.sort_by_key(|&(_, (issued, ..))| issued);
    let mut preferences = SharedPreferences::new();
    for ((key, _), (_, sender, content)) in by_date {
        preferences.insert(key, Preference { content, reason: ChoiceReason::TrustedMember(sender) });
    }
    // The operator's own preferences must hold for an article that is shed and fetched again, too.
    for (_, body) in table.bodies_of(members.own_id()) {
        let Body::Prefer(copies) = body else { continue };
        for (key, content) in copies {
            preferences.insert(key, Preference { content, reason: ChoiceReason::Operator });
        }
    }
    Ok(site.follow_preferences(preferences)?)
}

/// Takes back the standings that were learnt from members that are no longer trusted.
fn forget_untrusted_witnesses(site: &Site, members: &Members) -> Result<()> {
    let trusted = members.current().into_iter().filter(|&node| members.is_trusted(node));
    let trusted: Vec<_> = trusted.map(source_of_member).collect();
    for witness in witnesses(site.store())? {
        if witness.route() == Route::Mesh && !trusted.contains(&witness) && !site.store().is_read_only() {
            site.editor.curate(|curator| curator.forget_witness(&witness))?;
        }
    }
    Ok(())
}
