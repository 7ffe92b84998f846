//! `NEWNEWS` (RFC 3977 section 7.4), which reads the log from a given time on.

use compeer_protocol::{Time, Wildmat};
use compeer_store::Mark;

use crate::nntp::{
    reader::{MESSAGE_ID_FIELD, Reader},
    reply::{Output, Result},
};

const ARRIVALS_PER_PART: usize = 1024;

/// The Message-IDs that `NEWNEWS` has yet to list.
pub(in crate::nntp) struct NewArticleListing {
    groups: Wildmat,
    after: Mark,
}

pub(super) fn begin(reader: &Reader, groups: Wildmat, since: Time, out: &mut Vec<u8>) -> Result<NewArticleListing> {
    let after = reader.view.mark_at(since)?;
    out.line("230 New articles follow");
    Ok(NewArticleListing { groups, after })
}

impl NewArticleListing {
    /// Writes the next part, and returns what remains.
    pub(super) fn write_part(self, reader: &Reader, out: &mut Vec<u8>) -> compeer_store::Result<Option<Self>> {
        let (arrivals, reached) = reader.view.arrivals(self.after, ARRIVALS_PER_PART)?;
        for (_, article) in arrivals {
            reader.view.row(article.key, |row| {
                if row.numbers().any(|(group, _)| self.groups.matches(group)) {
                    out.extend_from_slice(row.overview().field(MESSAGE_ID_FIELD));
                    out.line("");
                }
            })?;
        }
        Ok(if reached > self.after { Some(Self { after: reached, ..self }) } else { None })
    }
}
