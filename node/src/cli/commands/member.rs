use std::{collections::BTreeMap, fmt};

use anyhow::{Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use compeer_peering::mesh::{LinkStatus, Member, MemberRules, MeshError};
use compeer_protocol::{
    Edition, Grade, Scope, Wildmat,
    mesh::{Address, NodeId, Tenure},
};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::invite::check_mesh_groups;
use crate::{
    cli::terminal::{Output, remark},
    control::{Control, request::Request},
    service::{config::sections::set_section, node::Node, text::counted},
};

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Show the members, and those who were
    List,
    /// Obey a member's verdicts and takedowns, also its earlier ones
    Trust(Who),
    /// Stop obeying them, and undo them
    Distrust(Who),
    /// Have no dealings with a member, and heed none of its revokes or verdicts; the others still may
    Block(Family),
    /// Deal with it again
    Unblock(Who),
    /// Narrow what a member gets from this node; what is not given stays as it is
    Limit(Limit),
    /// End a membership for everyone; only those before it on its chain of invitations can
    Revoke(Revoke),
    /// Undo `compeer invite --anyone`
    NoGuests,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Who {
    /// Its name, whole or up to a dot, or the first six or more digits of its key
    member: String,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Family {
    #[command(flatten)]
    who: Who,
    /// The same for all who came in through it
    #[arg(long)]
    with_invited: bool,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Limit {
    #[command(flatten)]
    family: Family,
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
    family: Family,
    /// Those who came in through it stay members
    #[arg(long, conflicts_with = "with_invited")]
    keep_invited: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MemberStatus {
    pub(crate) name: String,
    pub(crate) node: NodeId,
    pub(crate) tenure: Tenure,
    inviter: Option<NodeId>,
    /// From this node. A blocked one may have nothing.
    may_have: Option<Scope>,
    wants: Option<Scope>,
    trusted: bool,
    addresses: Vec<String>,
    #[serde(flatten)]
    pub(crate) link: LinkStatus,
}

pub(super) async fn run(node: &mut Control, command: Command, output: Output) -> Result<()> {
    let (is_list, ends_guests) = (matches!(command, Command::List), matches!(command, Command::NoGuests));
    let mut before: Vec<MemberStatus> = Vec::new();
    if matches!(command, Command::Block(_) | Command::Unblock(_)) {
        before = node.call(Request::Member(Command::List)).await?;
    }
    let members: Vec<MemberStatus> = node.call(Request::Member(command)).await?;
    if !before.is_empty() {
        let after: Vec<MemberStatus> = node.call(Request::Member(Command::List)).await?;
        remark_on_tenures(&before, &after);
    }
    match &members[..] {
        _ if ends_guests => output.show_as(&members, "Only members can fetch from this node now."),
        [member] if !is_list => output.show(member),
        _ => output.show_list(&members, MemberStatus::to_string, "There are no members: see `compeer invite`."),
    }
}

/// A block undoes a member's revokes, and the operator may not want those whom it had put out.
fn remark_on_tenures(before: &[MemberStatus], after: &[MemberStatus]) {
    let earlier: BTreeMap<_, _> = before.iter().map(|member| (member.node, member.tenure)).collect();
    for member in after {
        let who = format!("{} ({})", member.name, member.node.brief());
        match (earlier.get(&member.node), member.tenure) {
            (Some(Tenure::Revoked), Tenure::Member) if member.may_have.is_some() => remark(format_args!(
                "{who} is a member here again, since a blocked member's revokes do not count. To keep it out, block it too."
            )),
            (Some(Tenure::Member), Tenure::Revoked) => {
                remark(format_args!("{who} is revoked, since that member's revokes count again."))
            }
            _ => {}
        }
    }
}

/// Gives the members that the command was about, as they then are.
pub(crate) fn carry_out(node: &Node, command: Command) -> Result<Vec<MemberStatus>> {
    let id = match command {
        Command::List => return list(node),
        Command::NoGuests => {
            node.edit_config(|document| set_section(document, "mesh", "guests", None::<&()>))?;
            return list(node);
        }
        Command::Trust(who) => change(node, &who, |rules| rules.trusted = true)?,
        Command::Distrust(who) => change(node, &who, |rules| rules.trusted = false)?,
        Command::Block(Family { who, with_invited }) => {
            change(node, &who, |rules| (rules.blocked, rules.with_invited) = (true, with_invited))?
        }
        Command::Unblock(who) => change(node, &who, |rules| rules.blocked = false)?,
        Command::Limit(Limit { family, edition, groups, grade, quota }) => {
            groups.iter().try_for_each(check_mesh_groups)?;
            change(node, &family.who, |rules| {
                rules.edition = edition.unwrap_or(rules.edition);
                rules.groups = groups.unwrap_or(rules.groups.clone());
                rules.grade = grade.unwrap_or(rules.grade);
                rules.quota = quota.or(rules.quota);
                rules.with_invited |= family.with_invited;
            })?
        }
        Command::Revoke(args) => revoke(node, &args)?,
    };
    Ok(list(node)?.into_iter().filter(|member| member.node == id).collect())
}

fn find(node: &Node, Who { member }: &Who) -> Result<NodeId> {
    node.federation.find(member).map_err(|found| match &found.iter().map(NodeId::brief).collect::<Vec<_>>()[..] {
        [] => anyhow!("there is no member {member:?}: see `compeer member list`"),
        keys => anyhow!("{member:?} could be any of {}: give its key", keys.join(", ")),
    })
}

fn change(node: &Node, who: &Who, edit: impl FnOnce(&mut MemberRules)) -> Result<NodeId> {
    let id = find(node, who)?;
    let mut rules = node.config().members.get(&id).cloned().unwrap_or_default();
    edit(&mut rules);
    let rules = Some(&rules).filter(|rules| **rules != MemberRules::default());
    node.edit_config(|document| set_section(document, "members", &id.to_string(), rules)).map(|()| id)
}

fn revoke(node: &Node, Revoke { family, keep_invited }: &Revoke) -> Result<NodeId> {
    let id = find(node, &family.who)?;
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
        invited == 0 || *keep_invited || family.with_invited,
        "{} came in through it: add --keep-invited or --with-invited",
        counted(invited as u64, "member")
    );
    Ok(node.federation.revoke(id, *keep_invited).map(|()| id)?)
}

/// A revoke must not wait until the node next serves.
pub(crate) async fn carry_out_and_tell(node: &Node, command: Command) -> Result<Vec<MemberStatus>> {
    let is_urgent = matches!(command, Command::Revoke(_)) && node.bound.get().is_none();
    let members = block_in_place(|| carry_out(node, command))?;
    if is_urgent && node.mesh().await?.tell_all().await? == 0 && !node.federation.members().is_empty() {
        tracing::warn!("no member can be reached: they will be told at the next `compeer serve` or `compeer sync`");
    }
    Ok(members)
}

pub(crate) fn list(node: &Node) -> Result<Vec<MemberStatus>> {
    let (settings, roster) = (node.site.settings(), node.federation.roster());
    let status = |(id, member, tenure): (NodeId, &Member, Tenure)| MemberStatus {
        name: roster.profile(id).map_or_else(|| id.brief(), |profile| profile.name.to_string()),
        node: id,
        tenure,
        inviter: member.chain.inviter(),
        may_have: settings.allows(&member.chain).filter(|_| tenure == Tenure::Member),
        wants: roster.profile(id).map(|profile| profile.wanted.clone()),
        trusted: settings.members.get(&id).is_some_and(|rules| rules.trusted),
        addresses: member.addresses().iter().map(Address::to_string).collect(),
        link: LinkStatus::default(),
    };
    let mut members: Vec<_> = roster.all().map(status).collect();
    drop(roster);
    for member in &mut members {
        member.link = node.mesh.get().map(|mesh| mesh.status(member.node)).transpose()?.unwrap_or_default();
    }
    members.sort_by(|a, b| (a.tenure, &a.name).cmp(&(b.tenure, &b.name)));
    Ok(members)
}

impl MemberStatus {
    pub(crate) fn state(&self) -> &str {
        let LinkStatus { connected, relayed, .. } = &self.link;
        match self.tenure {
            Tenure::Left => "has left",
            Tenure::Revoked => "revoked",
            Tenure::Member if self.may_have.is_none() => "blocked",
            Tenure::Member if *connected && *relayed => "linked through a relay",
            Tenure::Member if *connected => "linked",
            Tenure::Member => "no link",
        }
    }

    pub(super) fn heading(&self) -> String {
        let LinkStatus { level_at, error, .. } = &self.link;
        let mut text = format!("{} ({}), {}", self.name, self.node.brief(), self.state());
        text.extend(self.trusted.then_some(", trusted"));
        text.extend(level_at.map(|time| format!(", had nothing more for this node at {time}")));
        text.extend(error.as_ref().filter(|_| self.may_have.is_some()).map(|error| format!(": {error}")));
        text
    }
}

impl fmt::Display for MemberStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.heading())?;
        let Some(may_have) = &self.may_have else { return Ok(()) };
        let origin = self.inviter.map_or("the founder".into(), |inviter| format!("invited by {}", inviter.brief()));
        write!(f, "\n    {origin}; may have {may_have}")?;
        self.wants.iter().filter(|wants| *wants != may_have).try_for_each(|wants| write!(f, "\n    wants {wants}"))
    }
}
