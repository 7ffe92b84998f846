//! Lists the members of the federation, and changes how this node deals with one.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, bail, ensure};
use bytesize::ByteSize;
use compeer_peering::mesh::{LinkStatus, Member, MemberRules, MeshError};
use compeer_protocol::{
    Edition, Grade, Scope, Wildmat,
    mesh::{Act, Address, NodeId, Tenure},
};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{
    naming::{find, name_of},
    operation::Operation,
    part::check_mesh_groups,
    steward::{Proposal, cast_vote},
    telling::{hear_members, tell_members},
};
use crate::service::{
    config::sections::{remove_section, set_section},
    node::Node,
    progress::Watcher,
    text::counted,
};

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum MemberRequest {
    /// Show the members, and those who were
    List,
    /// Obey a member's verdicts, takedowns and preferred copies, also its earlier ones
    Trust(NamedMember),
    /// Stop obeying them, and undo them
    Distrust(NamedMember),
    /// Have no dealings with a member, and heed none of its revokes or verdicts; the others still may
    Block(MemberAndInvited),
    /// Deal with it again
    Unblock(NamedMember),
    /// Narrow what a member gets from this node; what is not given stays as it is
    Limit(Limit),
    /// End a membership for everyone; a member that did not come in through this node takes a majority of the stewards
    Revoke(Revoke),
    /// Undo `compeer invite --anyone`
    NoGuests,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct NamedMember {
    /// Its name, whole or up to a dot, or the first six or more digits of its key
    member: String,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct MemberAndInvited {
    #[command(flatten)]
    who: NamedMember,
    /// The same for all who came in through it
    #[arg(long)]
    with_invited: bool,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Limit {
    #[command(flatten)]
    target: MemberAndInvited,
    /// The widest edition that it gets
    #[arg(long, value_name = "E")]
    edition: Option<Edition>,
    /// The groups that it gets
    #[arg(long, value_name = "W")]
    groups: Option<Wildmat>,
    /// The best grade that its articles get: good, mixed or bad
    #[arg(long)]
    grade: Option<Grade>,
    /// Bytes of articles a day, each way, such as 2GB; 0 is no limit
    #[arg(long, value_name = "SIZE")]
    quota: Option<ByteSize>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Revoke {
    #[command(flatten)]
    target: MemberAndInvited,
    /// Those who came in through it stay members
    #[arg(long, conflicts_with = "with_invited")]
    keep_invited: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MemberStatus {
    pub(crate) name: String,
    pub(crate) node: NodeId,
    pub(crate) tenure: Tenure,
    pub(crate) inviter: Option<NodeId>,
    /// What the member may fetch from this node. It is `None` for one that is blocked, or is no longer a member.
    pub(crate) may_have: Option<Scope>,
    pub(crate) wants: Option<Scope>,
    pub(crate) trusted: bool,
    #[serde(default)]
    pub(crate) steward: bool,
    /// The key that has taken this one's place, if the member has replaced it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replaced_by: Option<NodeId>,
    /// The vote that this command has cast to revoke the member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) vote: Option<Proposal>,
    /// The nodes that the member has revoked, and that are members again if that vote carries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) returning: Vec<String>,
    addresses: Vec<String>,
    #[serde(flatten)]
    pub(crate) link: LinkStatus,
}

impl MemberStatus {
    /// Says in a word or two how this node stands with the member.
    pub(crate) fn state(&self) -> &str {
        match self.tenure {
            Tenure::Left if self.replaced_by.is_some() => "has replaced this key",
            Tenure::Left => "has left",
            Tenure::Revoked => "revoked",
            Tenure::Member if self.may_have.is_none() => "blocked",
            Tenure::Member if self.link.connected && self.link.relayed => "linked through a relay",
            Tenure::Member if self.link.connected => "linked",
            Tenure::Member => "no link",
        }
    }
}

impl Operation for MemberRequest {
    /// The response has the member that the request names, as it is afterwards, or all if it names none.
    type Response = Vec<MemberStatus>;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<Vec<MemberStatus>> {
        if let Self::Revoke(request) = &self {
            return Ok(Vec::from_iter(revoke(node, request).await?));
        }
        let named = block_in_place(|| self.apply(node))?;
        let mut members = block_in_place(|| list(node))?;
        if let Some(id) = named {
            members.retain(|member| member.node == id);
        }
        Ok(members)
    }
}

impl MemberRequest {
    /// Makes the change, and gives the member that the request names, if it names one.
    fn apply(self, node: &Node) -> Result<Option<NodeId>> {
        let id = match self {
            Self::List | Self::Revoke(_) => return Ok(None),
            Self::NoGuests => {
                node.edit_config(|document| remove_section(document, "mesh", "guests"))?;
                return Ok(None);
            }
            Self::Trust(who) => change_rules(node, &who, |old| MemberRules { trusted: true, ..old })?,
            Self::Distrust(who) => change_rules(node, &who, |old| MemberRules { trusted: false, ..old })?,
            Self::Block(MemberAndInvited { who, with_invited }) => {
                change_rules(node, &who, |old| blocking(old, with_invited))?
            }
            Self::Unblock(who) => change_rules(node, &who, |old| MemberRules { blocked: false, ..old })?,
            Self::Limit(request) => limit(node, request)?,
        };
        Ok(Some(id))
    }
}

/// `with_invited` extends both the block and the limits to a member's invitees. A plain block therefore keeps it set
/// if the member has limits, since clearing it would lift those from the invitees.
fn blocking(old: MemberRules, with_invited: bool) -> MemberRules {
    let MemberRules { edition, groups, grade, .. } = MemberRules::default();
    let has_limits = old.edition != edition || old.groups != groups || old.grade != grade;
    MemberRules { blocked: true, with_invited: with_invited || (old.with_invited && has_limits), ..old }
}

/// Rewrites a member's section of `compeer.toml`. A section that would hold only the defaults is removed.
fn change_rules(node: &Node, who: &NamedMember, changed: impl FnOnce(MemberRules) -> MemberRules) -> Result<NodeId> {
    let id = find(node, &who.member)?;
    // The rules for any of a member's keys hold for it, so they are changed where they stand.
    let keys: Vec<_> = node.federation.roster().get(id).iter().flat_map(|(member, _)| member.chain.keys()).collect();
    let config = node.config();
    let key = keys.into_iter().find(|key| config.members.contains_key(key)).unwrap_or(id);
    let rules = changed(config.members.get(&key).cloned().unwrap_or_default());
    if rules == MemberRules::default() {
        node.edit_config(|document| remove_section(document, "members", &key.to_string()))?;
    } else {
        node.edit_config(|document| set_section(document, "members", &key.to_string(), &rules))?;
    }
    Ok(id)
}

fn limit(node: &Node, Limit { target, edition, groups, grade, quota }: Limit) -> Result<NodeId> {
    if let Some(groups) = &groups {
        check_mesh_groups(groups)?;
    }
    change_rules(node, &target.who, |old| MemberRules {
        edition: edition.unwrap_or(old.edition),
        groups: groups.unwrap_or(old.groups),
        grade: grade.unwrap_or(old.grade),
        quota: quota.or(old.quota),
        with_invited: target.with_invited || old.with_invited,
        ..old
    })
}

/// Revokes a member that came in through this node, or else votes for that. Gives the member as it is afterwards.
async fn revoke(node: &Node, Revoke { target, keep_invited }: &Revoke) -> Result<Option<MemberStatus>> {
    let is_own_affair = find(node, &target.who.member).is_ok_and(|id| {
        let roster = node.federation.roster();
        roster.get(id).is_some_and(|(member, _)| roster.can_revoke(&member.chain))
    });
    if !is_own_affair {
        hear_members(node).await?;
    }
    let id = find(node, &target.who.member)?;
    let Prospect { needs_vote, place, invited } = Prospect::of(node, id)?;
    ensure!(
        invited == 0 || *keep_invited || target.with_invited,
        "{} came in through it: add --keep-invited or --with-invited",
        counted(invited, "member")
    );
    let mut vote = None;
    let mut returning = Vec::new();
    if needs_vote {
        // Without anybody to spare, the stewards' commands are the same whatever their flags.
        let spares_invited = *keep_invited && invited > 0;
        returning = returning_without(node, place, spares_invited);
        vote = Some(cast_vote(node, Act::Revoke { place, spares_invited }).await?);
    } else {
        block_in_place(|| node.federation.revoke(id, *keep_invited))?;
        tell_members(node).await?;
    }
    let member = block_in_place(|| list(node))?.into_iter().find(|member| member.node == id);
    Ok(member.map(|member| MemberStatus { vote, returning, ..member }))
}

/// What it takes to revoke one member.
struct Prospect {
    needs_vote: bool,
    place: NodeId,
    /// How many others the choice between the two flags bears on.
    invited: u64,
}

impl Prospect {
    fn of(node: &Node, id: NodeId) -> Result<Self> {
        let roster = node.federation.roster();
        let Some((Member { chain, .. }, _)) = roster.get(id) else { bail!("it is no longer in the list of members") };
        let place = chain.place();
        let council = roster.council();
        let needs_vote = !roster.can_revoke(chain);
        if needs_vote {
            ensure!(place != roster.own().place(), "that is an earlier key of this node");
            ensure!(!council.has_revoked(place), "the stewards have revoked it already");
            let is_beyond_inviters = place == chain.founder() || council.seats().contains_key(&place);
            match (council.has_key(roster.own().member()), is_beyond_inviters) {
                (true, _) => {}
                (false, true) => {
                    bail!("only a majority of the stewards can revoke it: ask them, or use `compeer member block`")
                }
                (false, false) => bail!(MeshError::NotElder),
            }
        }
        // A vote also decides on those whom the member has itself revoked.
        let is_affected = |&(_, member, tenure): &(NodeId, &Member, Tenure)| {
            member.chain.admit_by(place).is_some() && (needs_vote || tenure != Tenure::Revoked)
        };
        let own = u64::from(roster.own().admit_by(place).is_some());
        Ok(Self { needs_vote, place, invited: own + roster.all().filter(is_affected).count() as u64 })
    }
}

/// Names the revoked nodes that would be members again if the stewards revoked this one.
fn returning_without(node: &Node, place: NodeId, spares_invited: bool) -> Vec<String> {
    let roster = node.federation.roster();
    let mut tenures = roster.tenures_without(place, spares_invited);
    tenures.retain(|&(id, tenure)| {
        tenure == Tenure::Member && roster.get(id).is_some_and(|(_, now)| now == Tenure::Revoked)
    });
    drop(roster);
    tenures.into_iter().map(|(id, _)| format!("{} ({})", name_of(node, id), id.brief())).collect()
}

/// Lists the present and former members, by tenure and then by name.
pub(crate) fn list(node: &Node) -> Result<Vec<MemberStatus>> {
    let settings = node.site.settings();
    let roster = node.federation.roster();
    let chains = roster.all().map(|(_, member, _)| &member.chain).chain([roster.own()]);
    let heirs: BTreeMap<_, _> = chains.filter_map(|chain| Some((chain.keys().nth(1)?, chain.member()))).collect();
    let mut members = Vec::new();
    for (id, member, tenure) in roster.all() {
        let profile = roster.profile(id);
        members.push(MemberStatus {
            name: profile.map_or_else(|| id.brief(), |profile| profile.name.to_string()),
            node: id,
            tenure,
            inviter: member.chain.nodes().rev().nth(member.chain.keys().count()),
            may_have: if tenure == Tenure::Member { settings.allows(&member.chain) } else { None },
            wants: profile.map(|profile| profile.wanted.clone()),
            trusted: settings.trusts(&member.chain),
            steward: roster.council().has_key(id),
            replaced_by: heirs.get(&id).copied(),
            vote: None,
            returning: Vec::new(),
            addresses: member.addresses().iter().map(Address::to_string).collect(),
            link: LinkStatus::default(),
        });
    }
    // The roster's lock is released before the mesh is asked, so that the two are never held together.
    drop(roster);
    for member in &mut members {
        member.link = node.link_status(member.node)?;
    }
    members.sort_by(|a, b| (a.tenure, &a.name).cmp(&(b.tenure, &b.name)));
    Ok(members)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_does_not_lift_the_limits_on_those_invited() {
        let extended = MemberRules { with_invited: true, ..MemberRules::default() };
        assert!(blocking(MemberRules { edition: Edition::Cur, ..extended.clone() }, false).with_invited);
        assert!(!blocking(extended, false).with_invited);
    }
}
