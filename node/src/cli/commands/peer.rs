//! `compeer peer`: prints the peers, or the one that was added.

use std::{fmt, time::Duration};

use anyhow::Result;
use compeer_peering::{Network, NntpPeer, nntp::DeliveryStatus};
use indicatif::HumanDuration;

use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, remark},
    },
    service::{
        operations::peer::{PeerRequest, PeerStatus},
        text::counted,
    },
};

pub(crate) async fn run(node: &mut Connection, request: PeerRequest, output: Output) -> Result<()> {
    let added_name = if let PeerRequest::Add(add) = &request { Some(add.name.clone()) } else { None };
    let peers = node.call(request).await?;
    let Some(added) = peers.iter().find(|status| Some(&status.name) == added_name.as_ref()) else {
        return output.show_list(&peers, PeerStatus::to_string, "There are no NNTP peers.");
    };
    if added.peer.to.is_some() && !added.peer.post {
        let edition = added.peer.edition;
        let withheld = counted(added.withheld, "article");
        remark(format_args!(
            "Edition {edition} withholds about {withheld} of those held; --edition raw withholds none."
        ));
    }
    output.show(added)
}

/// Describes the backlog, refusals and last error of a feed or a job, in indented lines.
pub(super) fn describe_delivery(DeliveryStatus { backlog, lag_s, tallies }: &DeliveryStatus) -> String {
    let mut text = format!("    {backlog} waiting");
    if *backlog > 0 {
        text += &format!(", the oldest for {}", HumanDuration(Duration::from_secs(*lag_s)));
    }
    text += &format!("; {} accepted, {} put off", tallies.accepted, tallies.deferred);
    for (reason, count) in &tallies.refused {
        text += &format!("\n    {count} refused: {reason}");
    }
    if let Some(error) = &tallies.error {
        text += &format!("\n    {error}");
    }
    text
}

impl fmt::Display for PeerStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let NntpPeer { from, to, groups, edition, post, .. } = &self.peer;
        write!(f, "{}, groups {groups}", self.name)?;
        if !from.is_empty() {
            let networks: Vec<_> = from.iter().map(Network::to_string).collect();
            write!(f, ", feeds from {}", networks.join(" and "))?;
        }
        if let Some(to) = to {
            let gets = if *post { "local posts".into() } else { edition.to_string() };
            write!(f, ", gets {gets} at {to}")?;
        }
        if let Some(feed) = &self.feed {
            write!(f, "\n{}", describe_delivery(feed))?;
        }
        Ok(())
    }
}
