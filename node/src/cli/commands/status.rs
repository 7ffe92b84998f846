//! `compeer status`, and `compeer reindex`, which ends by printing the status.

use std::fmt;

use anyhow::Result;
use bytesize::ByteSize;
use compeer_peering::TaskFailure;
use compeer_protocol::mesh::Tenure;
use indicatif::HumanCount;

use super::{member, policy};
use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, elapsed_bar, remark},
    },
    service::{
        keeping::{self, Assessment},
        operations::{
            status::{BucketStatus, GetStatus, HostStatus, MemberOrPeer, Membership, Status},
            verify::Reindex,
        },
        text::counted,
    },
};

/// With more members and peers than this, the members that have no link are counted and not named.
const MAX_LISTED: usize = 12;

pub(crate) async fn run(node: &mut Connection, output: Output) -> Result<()> {
    let status = node.call(GetStatus).await?;
    if status.policy_pending {
        policy::warn_of_pending();
    }
    output.show(&status)
}

pub(crate) async fn reindex(node: &mut Connection, output: Output) -> Result<()> {
    node.call_with_bar(Reindex, elapsed_bar("Indexing")).await?;
    remark("The index is rebuilt.");
    run(node, output).await
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Node      {} ({})", self.name, self.node.brief())?;
        writeln!(f, "Data      {}", self.data)?;
        write_archive(f, self)?;
        write_activity(f, self)?;
        write_members_and_peers(f, self)
    }
}

fn write_archive(f: &mut fmt::Formatter<'_>, status: &Status) -> fmt::Result {
    let articles = counted(status.articles, "article");
    let groups = counted(status.groups, "group");
    writeln!(f, "Holds     {articles} in {groups}, {} of text", ByteSize(status.bytes))?;
    let editions: Vec<_> =
        status.editions.iter().map(|(name, count)| format!("{name} {}", HumanCount(*count))).collect();
    writeln!(f, "Editions  {}", editions.join(", "))?;
    writeln!(f, "Root      {}", status.root)?;
    if status.damaged > 0 {
        writeln!(f, "Damaged   {}: run `compeer repair`", counted(status.damaged, "article"))?;
    }
    for rule in &status.retention {
        writeln!(f, "Keeps     {rule}")?;
    }
    if status.retention_pending {
        writeln!(f, "Keeps     not what compeer.toml says: see `compeer retention preview`")?;
    }
    if let Some(leap) = &status.clock_leap {
        writeln!(f, "Clock     {leap}")?;
    }
    if let Some(error) = &status.sealing_error {
        writeln!(f, "Packs     one cannot be compressed: {error}")?;
    }
    if let Some(BucketStatus { url, read_only, error }) = &status.bucket {
        let mode = if *read_only { ", read-only" } else { "" };
        let error = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        writeln!(f, "Bucket    {url}{mode}{error}")?;
    }
    Ok(())
}

fn write_activity(f: &mut fmt::Formatter<'_>, status: &Status) -> fmt::Result {
    if status.serving {
        writeln!(f, "Serving   {}", status.listen)?;
    } else {
        writeln!(f, "Serving   no: run `compeer serve`")?;
    }
    for server in &status.subscriptions {
        writeln!(f, "Pulls     {server}")?;
    }
    for host in &status.hosts {
        writeln!(f, "Host      {host}")?;
    }
    for TaskFailure { task, count, last, cause } in &status.failed_tasks {
        writeln!(f, "Failed    {task}, {}, last at {last}: {cause}", counted(*count, "time"))?;
    }
    Ok(())
}

fn write_members_and_peers(f: &mut fmt::Formatter<'_>, status: &Status) -> fmt::Result {
    match &status.federation {
        Some(Membership { tenure: Tenure::Member, wants, .. }) => writeln!(f, "Wants     {wants}")?,
        Some(Membership { tenure: Tenure::Left, .. }) => writeln!(
            f,
            "Members   none: this node has given up its key's place. After `compeer key replace`, restart it"
        )?,
        Some(_) => writeln!(f, "Members   none: this node has been revoked, and needs a new ticket")?,
        None => {}
    }
    if let Some(keeping) = &status.keeping {
        if let Some(pledge) = keeping::pledge(keeping) {
            writeln!(f, "Pledge    {pledge}")?;
        }
        for Assessment { text, .. } in keeping::assessments(keeping) {
            writeln!(f, "Copies    {text}")?;
        }
    }
    let names_all = status.peers.len() <= MAX_LISTED;
    let mut unlinked = 0;
    for entry in &status.peers {
        match entry {
            MemberOrPeer::Peer(peer) => writeln!(f, "Peer      {peer}")?,
            MemberOrPeer::Member(member) if member.link.connected || names_all => {
                writeln!(f, "Member    {}", member::heading(member))?
            }
            MemberOrPeer::Member(_) => unlinked += 1,
        }
    }
    if unlinked > 0 {
        writeln!(f, "Members   {unlinked} without a link: see `compeer member list`")?;
    }
    Ok(())
}

impl fmt::Display for HostStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, followed as a guest for {}", self.node.brief(), self.wants)?;
        if let Some(time) = self.level_at {
            write!(f, ", had nothing more for this node at {time}")?;
        }
        if let Some(error) = &self.error {
            write!(f, ": {error}")?;
        }
        Ok(())
    }
}
