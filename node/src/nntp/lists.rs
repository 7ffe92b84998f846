//! `LIST` and `NEWGROUPS` (RFC 3977 section 7, and RFC 6048).

use compeer_protocol::{
    GroupName, Time, Wildmat,
    nntp::{List, write_stuffed},
};
use compeer_store::Group;

use super::{
    listing::Listing,
    reader::{LongAnswer, Reader, Rest},
    reply::Output,
};
use crate::service::config::Readers;

pub(super) const KEYWORDS: &str = "ACTIVE ACTIVE.TIMES COUNTS DISTRIB.PATS DISTRIBUTIONS HEADERS MODERATORS MOTD NEWSGROUPS OVERVIEW.FMT SUBSCRIPTIONS";
const LIST_FOLLOWS: &str = "215 List follows";
/// Names fetched while the index is locked once.
const GROUPS_AT_ONCE: usize = 4096;

/// The groups that remain to be listed.
pub(super) struct GroupList {
    wildmat: Wildmat,
    line: GroupLine,
    after: Option<GroupName>,
}

/// What is told of each group.
enum GroupLine {
    Active,
    ActiveIfListedSince(Time),
    Counts,
    Description,
}

impl Reader {
    pub(super) fn list(&self, list: List, config: &Readers, out: &mut Vec<u8>) -> Rest {
        match list {
            List::Active(wildmat) => return begin_groups(LIST_FOLLOWS, wildmat, GroupLine::Active, out),
            List::Counts(wildmat) => return begin_groups(LIST_FOLLOWS, wildmat, GroupLine::Counts, out),
            List::Newsgroups(wildmat) => return begin_groups(LIST_FOLLOWS, wildmat, GroupLine::Description, out),
            List::ActiveTimes(wildmat) => return Rest::Long(LongAnswer::ActiveTimes(wildmat)),
            List::Subscriptions(wildmat) => {
                out.line(LIST_FOLLOWS);
                let is_shown = |name: &&_| wildmat.matches(name) && self.view.group(name.as_str()).is_some();
                config.subscriptions.iter().filter(is_shown).for_each(|name| out.line(name));
            }
            List::Headers => {
                out.line(LIST_FOLLOWS);
                out.line(":\r\n:bytes\r\n:lines");
            }
            List::OverviewFmt => {
                out.line(LIST_FOLLOWS);
                out.line("Subject:\r\nFrom:\r\nDate:\r\nMessage-ID:\r\nReferences:");
                // RFC 3977 section 8.4.2 allows both. Clients from before it, such as slrn, know only the second.
                out.line(if self.knows_rfc_3977 { ":bytes\r\n:lines" } else { "Bytes:\r\nLines:" });
                out.line("Xref:full");
            }
            List::Motd => {
                out.line(LIST_FOLLOWS);
                config.motd.lines().for_each(|line| write_stuffed(format!("{line}\r\n").as_bytes(), out));
            }
            List::Unkept => out.line(LIST_FOLLOWS),
        }
        out.end_block();
        Rest::Nothing
    }

    /// It is in order of time, and so cannot be made a page of names at a time.
    pub(super) fn write_active_times(&self, wildmat: &Wildmat, out: &mut Vec<u8>) {
        let mut groups = self.view.groups();
        groups.retain(|group| wildmat.matches(&group.name));
        groups.sort_by_key(|group| group.since);
        out.line(LIST_FOLLOWS);
        for group in groups {
            out.line(format_args!("{} {} {}", group.name, group.since.0, self.name));
        }
        out.end_block();
    }
}

pub(super) fn new_groups(since: Time, out: &mut Vec<u8>) -> Rest {
    let all = "*".parse().expect("it is a wildmat");
    begin_groups("231 New groups follow", all, GroupLine::ActiveIfListedSince(since), out)
}

fn begin_groups(response: &str, wildmat: Wildmat, line: GroupLine, out: &mut Vec<u8>) -> Rest {
    out.line(response);
    Rest::Listing(Listing::Groups(GroupList { wildmat, line, after: None }))
}

impl GroupList {
    /// Writes one part, and gives what is left.
    pub(super) fn write_more(mut self, reader: &Reader, out: &mut Vec<u8>) -> Option<Self> {
        let names = reader.view.group_names(&self.wildmat, self.after.as_ref(), GROUPS_AT_ONCE);
        let is_last_page = names.len() < GROUPS_AT_ONCE;
        for name in names {
            if let Some(group) = reader.view.group(name.as_str()) {
                self.line.write(&group, out);
            }
            self.after = Some(name);
            if out.len() >= reader.part_bytes {
                return Some(self);
            }
        }
        if is_last_page { None } else { Some(self) }
    }
}

impl GroupLine {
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
