//! `LIST` and `NEWGROUPS` (RFC 3977 section 7, and RFC 6048).

use compeer_protocol::{
    GroupName, Time, Wildmat,
    nntp::{List, write_stuffed},
};
use compeer_store::Group;

use crate::nntp::{
    client::Client,
    reader::Reader,
    reply::{Output, Result},
};

/// The keywords of `LIST`, as `CAPABILITIES` names them.
pub(super) const KEYWORDS: &str = "ACTIVE ACTIVE.TIMES COUNTS DISTRIB.PATS DISTRIBUTIONS HEADERS MODERATORS MOTD NEWSGROUPS OVERVIEW.FMT SUBSCRIPTIONS";
const LIST_FOLLOWS: &str = "215 List follows";
/// The index stays locked while this many group names are fetched.
const GROUPS_AT_ONCE: usize = 4096;

/// What is still to be sent after [`list`] has run.
pub(super) enum ListRest {
    Nothing,
    Groups(GroupListing),
    /// The whole response is still to be made, by [`write_active_times`].
    ActiveTimes(Wildmat),
}

/// The groups that `LIST` or `NEWGROUPS` has yet to list.
pub(in crate::nntp) struct GroupListing {
    wildmat: Wildmat,
    format: LineFormat,
    last_listed: Option<GroupName>,
}

/// What a listing says about each group.
enum LineFormat {
    Active,
    ActiveIfListedSince(Time),
    Counts,
    Description,
}

pub(super) fn list(client: &Client, keyword: List, out: &mut Vec<u8>) -> Result<ListRest> {
    let reader = client.require_reader()?;
    match keyword {
        List::Active(wildmat) => return Ok(begin_groups(wildmat, LineFormat::Active, out)),
        List::Counts(wildmat) => return Ok(begin_groups(wildmat, LineFormat::Counts, out)),
        List::Newsgroups(wildmat) => return Ok(begin_groups(wildmat, LineFormat::Description, out)),
        List::ActiveTimes(wildmat) => return Ok(ListRest::ActiveTimes(wildmat)),
        List::Subscriptions(wildmat) => {
            out.line(LIST_FOLLOWS);
            for name in &client.node.config().readers.subscriptions {
                if wildmat.matches(name) && reader.view.group(name.as_str()).is_some() {
                    out.line(name);
                }
            }
        }
        List::Headers => {
            out.line(LIST_FOLLOWS);
            out.line(":\r\n:bytes\r\n:lines");
        }
        List::OverviewFmt => {
            out.line(LIST_FOLLOWS);
            out.line("Subject:\r\nFrom:\r\nDate:\r\nMessage-ID:\r\nReferences:");
            // RFC 3977 section 8.4.2 allows both spellings. Older clients, such as slrn, know only the second.
            out.line(if client.knows_rfc_3977 { ":bytes\r\n:lines" } else { "Bytes:\r\nLines:" });
            out.line("Xref:full");
        }
        List::Motd => {
            out.line(LIST_FOLLOWS);
            for line in message_of_the_day(client)?.lines() {
                write_stuffed(format!("{line}\r\n").as_bytes(), out);
            }
        }
        List::Unkept => out.line(LIST_FOLLOWS),
    }
    out.end_block();
    Ok(ListRest::Nothing)
}

fn begin_groups(wildmat: Wildmat, format: LineFormat, out: &mut Vec<u8>) -> ListRest {
    out.line(LIST_FOLLOWS);
    ListRest::Groups(GroupListing { wildmat, format, last_listed: None })
}

/// The operator's message, followed by a line for each of the account's posts that a peer has refused.
///
/// A peer refuses a post after the newsreader has been told that it is posted, so this is the only way to tell the poster.
fn message_of_the_day(client: &Client) -> Result<String> {
    let motd = client.node.config().readers.motd.clone();
    let Some(account) = &client.access.account else { return Ok(motd) };
    let mut lines: Vec<String> = motd.lines().map(String::from).collect();
    for peer in client.access.settings.peers.keys() {
        for post in client.node.outfeeds.refused_posts(peer)? {
            if post.poster == *account {
                lines.push(format!("Your post {} is here, but {peer} refused it: {}", post.id, post.reason));
            }
        }
    }
    Ok(lines.join("\n"))
}

/// Writes the response to `LIST ACTIVE.TIMES`. It is sorted by time, so it cannot be made a page of names at a time.
pub(super) fn write_active_times(reader: &Reader, wildmat: &Wildmat, out: &mut Vec<u8>) {
    let mut groups = reader.view.groups();
    groups.retain(|group| wildmat.matches(&group.name));
    groups.sort_by_key(|group| group.since);
    out.line(LIST_FOLLOWS);
    for group in groups {
        out.line(format_args!("{} {} {}", group.name, group.since.0, reader.node_name));
    }
    out.end_block();
}

pub(super) fn newgroups(since: Time, out: &mut Vec<u8>) -> GroupListing {
    out.line("231 New groups follow");
    let wildmat = "*".parse().expect("it is a wildmat");
    GroupListing { wildmat, format: LineFormat::ActiveIfListedSince(since), last_listed: None }
}

impl GroupListing {
    /// Writes the next part, and returns what remains.
    pub(super) fn write_part(mut self, reader: &Reader, out: &mut Vec<u8>) -> Option<Self> {
        let names = reader.view.group_names(&self.wildmat, self.last_listed.as_ref(), GROUPS_AT_ONCE);
        let is_last_page = names.len() < GROUPS_AT_ONCE;
        for name in names {
            if let Some(group) = reader.view.group(name.as_str()) {
                self.format.write(&group, out);
            }
            self.last_listed = Some(name);
            if out.len() >= reader.part_bytes {
                return Some(self);
            }
        }
        if is_last_page { None } else { Some(self) }
    }
}

impl LineFormat {
    fn write(&self, group: &Group, out: &mut Vec<u8>) {
        let Group { name, high, low, count, listing, .. } = group;
        let flag = listing.posting.flag();
        match self {
            Self::ActiveIfListedSince(since) if group.since < *since => {}
            Self::Active | Self::ActiveIfListedSince(_) => out.line(format_args!("{name} {high} {low} {flag}")),
            Self::Counts => out.line(format_args!("{name} {high} {low} {count} {flag}")),
            Self::Description if listing.description.is_empty() => {}
            Self::Description => out.line(format_args!("{name}\t{}", listing.description)),
        }
    }
}
