//! `compeer member`: prints the members, or the one that was changed.

use std::{collections::BTreeMap, fmt};

use anyhow::Result;
use compeer_protocol::mesh::Tenure;

use super::steward::outcome_of;
use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, remark},
    },
    service::operations::member::{MemberRequest, MemberStatus},
};

pub(crate) async fn run(node: &mut Connection, request: MemberRequest, output: Output) -> Result<()> {
    let members = match request {
        MemberRequest::List => return show_all(&node.call(request).await?, output),
        MemberRequest::NoGuests => {
            return output.show_as(&node.call(request).await?, "Only members can fetch from this node now.");
        }
        MemberRequest::Block(_) | MemberRequest::Unblock(_) => {
            let before = node.call(MemberRequest::List).await?;
            let changed = node.call(request).await?;
            let after = node.call(MemberRequest::List).await?;
            remark_on_tenures(&before, &after);
            changed
        }
        _ => node.call(request).await?,
    };
    match &members[..] {
        [member @ MemberStatus { vote: Some(vote), returning, .. }] => {
            let mut lines = vec![outcome_of(vote)];
            if !returning.is_empty() {
                let verb = if vote.decided { "are" } else { "would be" };
                lines.push(format!(
                    "Its revokes then cease to count, so these {verb} members again: {}.",
                    returning.join(", ")
                ));
            }
            output.show_as(member, lines.join("\n"))
        }
        [member] => output.show(member),
        _ => show_all(&members, output),
    }
}

fn show_all(members: &[MemberStatus], output: Output) -> Result<()> {
    output.show_list(members, MemberStatus::to_string, "There are no members: see `compeer invite`.")
}

/// Names each node that a block has brought back, or an unblock has put out. A blocked member's revokes do not count.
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

/// Describes a member and its link in one line.
pub(super) fn heading(member: &MemberStatus) -> String {
    let mut text = format!("{} ({}), {}", member.name, member.node.brief(), member.state());
    if member.steward {
        text += ", steward";
    }
    if member.trusted {
        text += ", trusted";
    }
    if let Some(time) = member.link.level_at {
        text += &format!(", had nothing more for this node at {time}");
    }
    if member.may_have.is_some()
        && let Some(error) = &member.link.error
    {
        text += &format!(": {error}");
    }
    text
}

impl fmt::Display for MemberStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&heading(self))?;
        let Some(may_have) = &self.may_have else { return Ok(()) };
        let origin = self.inviter.map_or("the founder".into(), |inviter| format!("invited by {}", inviter.brief()));
        write!(f, "\n    {origin}; may have {may_have}")?;
        if let Some(wants) = &self.wants
            && wants != may_have
        {
            write!(f, "\n    wants {wants}")?;
            if wants.is_nothing() {
                f.write_str(" apart from its share, if it has pledged")?;
            }
        }
        Ok(())
    }
}
