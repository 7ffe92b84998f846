//! Takes in copies from a member that differ from this node's, as far as the bounds for each article and member allow.

use std::sync::Arc;

use compeer_protocol::{Article, Grade, Route, Scope, Source, mesh::NodeId};
use compeer_store::{Arrival, Origin, Outcome};

use crate::{
    intake::{choosing::Rivals, rivals::ChoiceReason, site::Site},
    mesh::{
        error::Result,
        membership::{
            members::Members,
            sources::{NAME_DIGITS, PASSED_ON, member_behind},
        },
    },
};

/// How many copies of one article are kept from one member, and how many of those it may only be passing on.
const MAX_FROM_A_MEMBER: usize = 4;
const MAX_PASSED_ON: usize = 2;
/// A member's copies that are not served may take this part of the archive, or of the pledge.
const ALLOWANCE_ONE_IN: u64 = 50;
const LEAST_ALLOWANCE_BYTES: u64 = 16 << 20;

/// A copy that a member has sent.
pub(crate) struct Rival {
    pub(crate) article: Article,
    /// Whether the member serves this copy to its own readers.
    pub(crate) is_served: bool,
}

/// Stores the copies that are within `scope` and the bounds. Gives how many were new here.
pub(super) fn admit_rivals(
    site: &Site,
    members: &Members,
    node: NodeId,
    scope: &Scope,
    rivals: Vec<Rival>,
) -> Result<u64> {
    site.check_space()?;
    let settings = site.settings();
    let sizes = settings.limits.sizes();
    let best_grade = members.roster().chain_of(node).map_or(Grade::Good, |chain| settings.best_grade(chain));
    let name = &node.to_string()[..NAME_DIGITS];
    let note = format!("variants from {node}");
    let allowance = allowance(site, members);
    let mut taken_bytes = site.store().note::<u64>(&note)?.unwrap_or(0);
    let may_list = Arc::new(scope.clone());

    let mut arrivals = Vec::<Arrival>::new();
    for Rival { article, is_served } in rivals {
        let is_wanted = article.bytes().len() <= sizes.in_groups(article.groups())
            && scope.has_day(article.day())
            && article.groups().iter().any(|group| scope.has_group(group));
        let Some(held) = Rivals::of(&site.editor, article.key().short())?.filter(|_| is_wanted) else { continue };
        let is_from_member = |source| member_behind(source).is_some_and(|(digits, _)| digits == name);
        let earlier = held.copies.iter().filter(|(_, copy)| is_from_member(&copy.stored.origin.source)).count()
            + arrivals.iter().filter(|other| other.article().key() == article.key()).count();
        let bytes = article.bytes().len() as u64;
        let reason = held.reason_for(&article);
        let is_within_bounds = match reason {
            Some(ChoiceReason::Operator | ChoiceReason::TrustedMember(_)) => true,
            Some(_) => earlier < MAX_FROM_A_MEMBER,
            None => {
                earlier < if is_served { MAX_FROM_A_MEMBER } else { MAX_PASSED_ON } && taken_bytes + bytes <= allowance
            }
        };
        if !is_within_bounds {
            continue;
        }
        let source = Source::new(Route::Mesh, &format!("{name}{}", if is_served { "" } else { PASSED_ON }));
        let origin = Origin { source, live: false, grade: best_grade.min(Grade::Mixed) };
        let arrival = Arrival::new(article, origin, may_list.clone());
        if reason.is_some() {
            arrivals.push(arrival.chosen());
        } else {
            taken_bytes += bytes;
            arrivals.push(arrival);
        }
    }
    if arrivals.is_empty() {
        return Ok(0);
    }
    let outcomes = site.admit(arrivals)?;
    site.store().set_note(&note, &taken_bytes)?;
    Ok(outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Variant | Outcome::Preferred)).count() as u64)
}

/// How many bytes of copies that are not served this node takes from one member.
fn allowance(site: &Site, members: &Members) -> u64 {
    match members.pledge() {
        Some(pledge) => pledge.space / ALLOWANCE_ONE_IN,
        None => LEAST_ALLOWANCE_BYTES.max(site.store().totals().bytes / ALLOWANCE_ONE_IN),
    }
}
