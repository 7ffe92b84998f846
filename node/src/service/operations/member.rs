//! Lists the members of the federation, and changes how this node deals with one.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use bytesize::ByteSize;
use compeer_peering::mesh::{LinkStatus, Member, MemberRules, MeshError};
use compeer_protocol::{
    Edition, Grade, Scope, Wildmat,
    mesh::{Address, NodeId, Tenure},
};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{keep::tell_members, operation::Operation, part::check_mesh_groups};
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
    /// Obey a member's verdicts and takedowns, also its earlier ones
    Trust(NamedMember),
    /// Stop obeying them, and undo them
    Distrust(NamedMember),
    /// Have no dealings with a member, and heed none of its revokes or verdicts; the others still may
    Block(MemberAndInvited),
    /// Deal with it again
    Unblock(NamedMember),
    /// Narrow what a member gets from this node; what is not given stays as it is
    Limit(Limit),
    /// End a membership for everyone; only those before it on its chain of invitations can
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
    addresses: Vec<String>,
    #[serde(flatten)]
    pub(crate) link: LinkStatus,
}

impl MemberStatus {
    /// Says in a word or two how this node stands with the member.
    pub(crate) fn state(&self) -> &str {
        match self.tenure {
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
        let is_revoke = matches!(self, Self::Revoke(_));
        let named = block_in_place(|| self.apply(node))?;
        let mut members = block_in_place(|| list(node))?;
        if let Some(id) = named {
            members.retain(|member| member.node == id);
        }
        if is_revoke {
            tell_members(node).await?;
        }
        Ok(members)
    }
}

impl MemberRequest {
    /// Makes the change, and gives the member that the request names, if it names one.
    fn apply(self, node: &Node) -> Result<Option<NodeId>> {
        let id = match self {
            Self::List => return Ok(None),
            Self::NoGuests => {
                node.edit_config(|document| remove_section(document, "mesh", "guests"))?;
                return Ok(None);
            }
            Self::Trust(who) => change_rules(node, &who, |old| MemberRules { trusted: true, ..old })?,
            Self::Distrust(who) => change_rules(node, &who, |old| MemberRules { trusted: false, ..old })?,
            Self::Block(MemberAndInvited { who, with_invited }) => {
                change_rules(node, &who, |old| MemberRules { blocked: true, with_invited, ..old })?
            }
            Self::Unblock(who) => change_rules(node, &who, |old| MemberRules { blocked: false, ..old })?,
            Self::Limit(request) => limit(node, request)?,
            Self::Revoke(request) => revoke(node, &request)?,
        };
        Ok(Some(id))
    }
}

pub(super) fn find(node: &Node, member: &str) -> Result<NodeId> {
    match node.federation.find(member) {
        Ok(id) => Ok(id),
        Err(candidates) if candidates.is_empty() => bail!("there is no member {member:?}: see `compeer member list`"),
        Err(candidates) => {
            let keys: Vec<_> = candidates.iter().map(NodeId::brief).collect();
            bail!("{member:?} could be any of {}: give its key", keys.join(", "))
        }
    }
}

/// Rewrites a member's section of `compeer.toml`. A section that would hold only the defaults is removed.
fn change_rules(node: &Node, who: &NamedMember, changed: impl FnOnce(MemberRules) -> MemberRules) -> Result<NodeId> {
    let id = find(node, &who.member)?;
    let rules = changed(node.config().members.get(&id).cloned().unwrap_or_default());
    if rules == MemberRules::default() {
        node.edit_config(|document| remove_section(document, "members", &id.to_string()))?;
    } else {
        node.edit_config(|document| set_section(document, "members", &id.to_string(), &rules))?;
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

fn revoke(node: &Node, Revoke { target, keep_invited }: &Revoke) -> Result<NodeId> {
    let id = find(node, &target.who.member)?;
    let roster = node.federation.roster();
    let Some((Member { chain, .. }, _)) = roster.get(id) else { bail!("it is no longer in the list of members") };
    if !roster.can_revoke(chain) {
        ensure!(
            chain.inviter().is_some(),
            "the founder did not come in through this node, and nobody can revoke it: use `compeer member block`"
        );
        bail!(MeshError::NotElder);
    }
    let invited = roster.descendants(chain.hash()).count();
    drop(roster);
    ensure!(
        invited == 0 || *keep_invited || target.with_invited,
        "{} came in through it: add --keep-invited or --with-invited",
        counted(invited as u64, "member")
    );
    node.federation.revoke(id, *keep_invited)?;
    Ok(id)
}

/// Lists the present and former members, by tenure and then by name.
pub(crate) fn list(node: &Node) -> Result<Vec<MemberStatus>> {
    let settings = node.site.settings();
    let roster = node.federation.roster();
    let mut members = Vec::new();
    for (id, member, tenure) in roster.all() {
        let profile = roster.profile(id);
        members.push(MemberStatus {
            name: profile.map_or_else(|| id.brief(), |profile| profile.name.to_string()),
            node: id,
            tenure,
            inviter: member.chain.inviter(),
            may_have: if tenure == Tenure::Member { settings.allows(&member.chain) } else { None },
            wants: profile.map(|profile| profile.wanted.clone()),
            trusted: settings.members.get(&id).is_some_and(|rules| rules.trusted),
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

/// The name of this node or of a member, or else the start of its key.
pub(crate) fn name_of(node: &Node, id: NodeId) -> String {
    if id == node.federation.identity().id() {
        return node.site.settings().name.to_string();
    }
    node.federation.roster().profile(id).map_or_else(|| id.brief(), |profile| profile.name.to_string())
}
