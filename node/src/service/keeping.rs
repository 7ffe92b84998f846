//! Puts into words how safely the federation keeps its archive, for commands, `doctor` and the operator's pages.

use bytesize::ByteSize;
use compeer_peering::mesh::{KeepingStatus, Presence};

use super::text::counted;

const MAX_GAPS_NAMED: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gravity {
    Fine,
    AtRisk,
    Lost,
}

pub(crate) struct Assessment {
    pub(crate) gravity: Gravity,
    pub(crate) text: String,
}

/// Uses MB and GB, not MiB and GiB, so that a pledge of "200 GB" is shown as it was typed.
pub(crate) fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

pub(crate) fn copies(count: u8) -> String {
    if count == 1 { "1 copy".into() } else { format!("{count} copies") }
}

/// Says how much of its pledge this node uses, if it has pledged.
pub(crate) fn pledge(status: &KeepingStatus) -> Option<String> {
    let pledge = status.pledge.as_ref()?;
    let mut text = format!("{} used of {}", size(status.used_bytes?), size(pledge.space));
    if pledge.groups != Default::default() {
        text += &format!(", for {}", pledge.groups);
    }
    if let Some(zone) = &pledge.zone {
        text += &format!(", in zone {zone}");
    }
    if status.out_of_room {
        text += &format!("; there is no room for about {} of its share", size(status.lacking_bytes));
    } else if status.lacking_bytes > 0 {
        text += &format!("; about {} of its share is still to come", size(status.lacking_bytes));
    }
    Some(text)
}

/// Gives at least one line, and the gravest first. Each that is not fine ends with what to do.
pub(crate) fn assessments(status: &KeepingStatus) -> Vec<Assessment> {
    let mut assessments = Vec::new();
    let mut add = |gravity, text| assessments.push(Assessment { gravity, text });
    let wanted = copies(status.rules.copies);
    if status.lost > 0 {
        let mut gaps: Vec<_> = status.gaps.iter().take(MAX_GAPS_NAMED).map(ToString::to_string).collect();
        if status.gaps.len() > MAX_GAPS_NAMED {
            gaps.push("and more".into());
        }
        let advice = "bring the absent members back, or give up on them with `compeer coverage --accept-losses`";
        add(
            Gravity::Lost,
            format!(
                "about {} lost, with no copy in reach ({}): {advice}",
                counted(status.lost, "article"),
                gaps.join("; ")
            ),
        );
    }
    if status.at_risk > 0 {
        add(
            Gravity::AtRisk,
            format!(
                "about {} at risk, with fewer than {wanted} in reach: {}",
                counted(status.at_risk, "article"),
                remedy(status)
            ),
        );
    }
    let count = |presence| status.members.iter().filter(|member| member.presence == presence).count() as u64;
    if count(Presence::Failed) > 0 {
        add(
            Gravity::AtRisk,
            format!("{} failed the last audit: see `compeer audit`", counted(count(Presence::Failed), "member")),
        );
    }
    let unheard = status.members.iter().filter(|member| member.articles.is_none()).count() as u64;
    if status.lost == 0 && status.at_risk == 0 {
        let aside =
            if unheard > 0 { format!("; {} not heard from yet", counted(unheard, "member")) } else { String::new() };
        add(
            Gravity::Fine,
            format!("about {} known, each in at least {wanted}{aside}", counted(status.articles, "article")),
        );
    }
    assessments
}

fn remedy(status: &KeepingStatus) -> String {
    if status.members.iter().all(|member| member.pledge.is_none()) {
        "members that run `compeer keep --space SIZE` would copy them".into()
    } else if status.members_needed > 0 {
        format!(
            "it takes {} with {} in all",
            counted(status.members_needed, "more pledging member"),
            size(status.room_needed)
        )
    } else if status.room_needed > 0 {
        format!("members must pledge {} more", size(status.room_needed))
    } else if status.members.iter().any(|member| member.presence == Presence::Away) {
        "others copy them if the absent members are not back within the grace period".into()
    } else {
        "the members are copying them".into()
    }
}
