//! `LIST` and `NEWGROUPS` (RFC 3977 section 7, and RFC 6048).

use compeer_protocol::{
    Time, Wildmat,
    nntp::{List, write_stuffed},
};
use compeer_store::Group;

use super::{reader::Reader, reply::Output};
use crate::config::Readers;

pub(super) const KEYWORDS: &str = "ACTIVE ACTIVE.TIMES COUNTS DISTRIB.PATS DISTRIBUTIONS HEADERS MODERATORS MOTD NEWSGROUPS OVERVIEW.FMT SUBSCRIPTIONS";

impl Reader {
    fn groups_in(&self, wildmat: &Wildmat) -> impl Iterator<Item = Group> {
        self.view.groups().into_iter().filter(|group| wildmat.matches(&group.name))
    }

    pub(super) fn list(&self, list: &List, config: &Readers, out: &mut Vec<u8>) {
        out.line("215 List follows");
        match list {
            List::Active(groups) => self.groups_in(groups).for_each(|group| write_active(&group, out)),
            List::ActiveTimes(groups) => {
                let mut groups: Vec<_> = self.groups_in(groups).collect();
                groups.sort_by_key(|group| group.since);
                groups
                    .iter()
                    .for_each(|group| out.line(format_args!("{} {} {}", group.name, group.since.0, self.name)));
            }
            List::Counts(groups) => {
                self.groups_in(groups).for_each(|Group { name, high, low, count, listing, .. }| {
                    out.line(format_args!("{name} {high} {low} {count} {}", listing.posting.flag()));
                })
            }
            List::Newsgroups(groups) => {
                for group in self.groups_in(groups).filter(|group| !group.listing.description.is_empty()) {
                    out.line(format_args!("{}\t{}", group.name, group.listing.description));
                }
            }
            List::Subscriptions(groups) => {
                let is_shown = |name: &&_| groups.matches(name) && self.view.group(name.as_str()).is_some();
                config.subscriptions.iter().filter(is_shown).for_each(|name| out.line(name));
            }
            List::Headers => out.line(":\r\n:bytes\r\n:lines"),
            List::OverviewFmt => {
                out.line("Subject:\r\nFrom:\r\nDate:\r\nMessage-ID:\r\nReferences:\r\n:bytes\r\n:lines\r\nXref:full")
            }
            List::Motd => config.motd.lines().for_each(|line| write_stuffed(format!("{line}\r\n").as_bytes(), out)),
            List::Unkept => {}
        }
        out.end_block();
    }

    pub(super) fn new_groups(&self, since: Time, out: &mut Vec<u8>) {
        out.line("231 New groups follow");
        self.view.groups().iter().filter(|group| group.since >= since).for_each(|group| write_active(group, out));
        out.end_block();
    }
}

fn write_active(group: &Group, out: &mut Vec<u8>) {
    out.line(format_args!("{} {} {} {}", group.name, group.high, group.low, group.listing.posting.flag()));
}
