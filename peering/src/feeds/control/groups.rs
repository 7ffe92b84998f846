//! Works out what a signed order changes in the list of groups.

use std::{collections::BTreeMap, sync::Arc};

use compeer_protocol::{
    Edition, GroupName, Scope, Time,
    article::control::{Described, GroupOrder, is_in_scope},
};
use compeer_store::{Change, Listing, Posting, Result, Store};

use super::{gpgv::Signer, rules::Rules};
use crate::base::host::now;

/// The journal has a fact under this topic for each group, with the time at which its last obeyed order was signed.
const ORDERED: &str = "group order";
/// The journal has a fact under this topic for each [`Check`]. Its name starts with the signer's fingerprint.
const CHECKED: &str = "checkgroups";
/// This many checkgroups are remembered for each signer. The oldest are forgotten.
const MAX_CHECKS: usize = 64;

/// When a checkgroups was signed, and its scope.
type Check = (Time, Vec<String>);

/// Leaves out the groups that the rules do not allow this signer, and those for which a later order has been obeyed.
pub(super) fn group_changes(
    store: &Arc<Store>,
    rules: &Rules,
    order: GroupOrder,
    from: &str,
    signer: &Signer,
) -> Result<Vec<Change>> {
    let view = store.view(Scope::of(Edition::Raw));
    let mut checks = store.facts::<Check>(CHECKED)?;
    checks.retain(|(name, _)| name.starts_with(&signer.fingerprint));
    let verb = order.verb();
    let mut wanted = BTreeMap::<GroupName, Option<Described>>::new();
    let mut scope = None;
    match order {
        GroupOrder::New(name, described) => {
            wanted.insert(name, Some(described));
        }
        GroupOrder::Remove(name) => {
            wanted.insert(name, None);
        }
        GroupOrder::Check(hierarchies, groups) => {
            wanted.extend(view.groups().into_iter().map(|group| (group.name, None)));
            wanted.extend(groups.into_iter().map(|(name, described)| (name, Some(described))));
            wanted.retain(|name, _| is_in_scope(&hierarchies, name));
            scope = Some(hierarchies);
        }
    }
    wanted.retain(|name, _| rules.allows(verb, from, name, signer));

    // An order that a wrong clock dated ahead must not block all orders until that date.
    let tomorrow = now().plus(Time::DAY_S);
    let overtakes = |time: Time| signer.time < time && time <= tomorrow;
    let mut changes = Vec::new();
    let mut is_current = false;
    for (name, described) in wanted {
        if store.fact(ORDERED, &name)?.is_some_and(overtakes)
            || checks.iter().any(|(_, (time, scope))| overtakes(*time) && is_in_scope(scope, &name))
        {
            continue;
        }
        is_current = true;
        let old = view.group(name.as_str()).map(|group| group.listing);
        let new = new_listing(old.as_ref(), described);
        if scope.is_none() || new != old {
            changes.push(Change::fact(ORDERED, &name, Some(&signer.time)));
        }
        if new != old {
            changes.push(Change::Group(name, new));
        }
    }
    if is_current && let Some(scope) = scope {
        changes.extend(note_check(checks, signer, scope));
    }
    Ok(changes)
}

/// A group that an order removes or leaves out is closed to posts, and keeps its articles.
fn new_listing(old: Option<&Listing>, described: Option<Described>) -> Option<Listing> {
    let Some(Described { description, is_moderated }) = described else {
        return old.map(|old| Listing { posting: Posting::Closed, ..old.clone() });
    };
    let description = match old {
        Some(old) if description.is_empty() => &old.description,
        _ => &description,
    };
    let posting = if is_moderated { Posting::Moderated } else { Posting::Open };
    Some(Listing { posting, description: Listing::clean_description(description) })
}

/// The changes that remember a checkgroups. `earlier` are the remembered ones of the same signer.
fn note_check(mut earlier: Vec<(String, Check)>, signer: &Signer, scope: Vec<String>) -> Vec<Change> {
    // The name has a hash of the scope, because a scope may be as long as its article.
    let name = format!("{} {}", signer.fingerprint, blake3::hash(scope.join(" ").as_bytes()));
    earlier.retain(|(other, _)| *other != name);
    earlier.sort_by_key(|(_, (time, _))| *time);
    let surplus = &earlier[..earlier.len().saturating_sub(MAX_CHECKS - 1)];
    let mut changes: Vec<_> = surplus.iter().map(|(other, _)| Change::fact(CHECKED, other, None::<&()>)).collect();
    changes.push(Change::fact(CHECKED, name, Some(&(signer.time, scope))));
    changes
}
