//! `NEWNEWS` (RFC 3977 section 7.4), which lists the articles that have come since a given time.

use compeer_protocol::{ShortKey, Time, Wildmat};
use compeer_store::Mark;

use crate::nntp::{
    reader::{MESSAGE_ID_FIELD, Reader},
    reply::{Output, Result},
};

const ARRIVALS_PER_PART: usize = 1024;

/// The Message-IDs that `NEWNEWS` has yet to list.
pub(in crate::nntp) struct NewArticleListing {
    groups: Wildmat,
    remaining: Remaining,
}

enum Remaining {
    /// The groups are so small that they have been read already. These are their new articles, oldest first.
    Found(Vec<ShortKey>),
    /// The log is still to be read from this mark on.
    LogAfter(Mark),
}

pub(super) fn begin(reader: &Reader, groups: Wildmat, since: Time, out: &mut Vec<u8>) -> Result<NewArticleListing> {
    let after = reader.view.mark_at(since)?;
    let remaining = match reader.view.arrivals_in_groups(&groups, after)? {
        Some(keys) => Remaining::Found(keys),
        None => Remaining::LogAfter(after),
    };
    out.line("230 New articles follow");
    Ok(NewArticleListing { groups, remaining })
}

impl NewArticleListing {
    /// Writes the next part, and returns what remains.
    pub(super) fn write_part(self, reader: &Reader, out: &mut Vec<u8>) -> compeer_store::Result<Option<Self>> {
        let (keys, remaining) = match self.remaining {
            Remaining::Found(mut keys) => {
                let later = keys.split_off(keys.len().min(ARRIVALS_PER_PART));
                (keys, (!later.is_empty()).then_some(Remaining::Found(later)))
            }
            Remaining::LogAfter(after) => {
                let (arrivals, reached) = reader.view.arrivals(after, ARRIVALS_PER_PART)?;
                let keys = arrivals.into_iter().map(|(_, article)| article.key).collect();
                (keys, (reached > after).then_some(Remaining::LogAfter(reached)))
            }
        };
        for key in keys {
            reader.view.row(key, |row| {
                if row.numbers().any(|(group, _)| self.groups.matches(group)) {
                    out.extend_from_slice(row.overview().field(MESSAGE_ID_FIELD));
                    out.line("");
                }
            })?;
        }
        Ok(remaining.map(|remaining| Self { groups: self.groups, remaining }))
    }
}
