//! The two kinds of response that are too long to write while their command runs.

use compeer_protocol::{Wildmat, nntp::Part};

use super::{
    article,
    list::{self, GroupListing},
    newnews::NewArticleListing,
    overview::RowListing,
};
use crate::nntp::{
    reader::{FoundArticle, Reader},
    reply::{Output, Result},
};

/// The remaining lines of a response of any length. They are made and sent a part at a time.
pub(in crate::nntp) enum Listing {
    Rows(RowListing),
    Groups(GroupListing),
    NewArticles(NewArticleListing),
}

impl Listing {
    /// Writes the next part, and returns what remains. After the last part, it writes the closing dot.
    pub(in crate::nntp) fn write_part(self, reader: &Reader, out: &mut Vec<u8>) -> compeer_store::Result<Option<Self>> {
        let rest = match self {
            Self::Rows(rows) => rows.write_part(reader, out)?.map(Self::Rows),
            Self::Groups(groups) => groups.write_part(reader, out).map(Self::Groups),
            Self::NewArticles(articles) => articles.write_part(reader, out)?.map(Self::NewArticles),
        };
        if rest.is_none() {
            out.end_block();
        }
        Ok(rest)
    }
}

/// A response that can only be made whole, but may be too large for one part of the output.
pub(in crate::nntp) enum LargeReply {
    Article(Part, FoundArticle),
    ActiveTimes(Wildmat),
}

impl LargeReply {
    /// Makes the whole response. This changes nothing, so it can be repeated for a client that reads slowly.
    pub(in crate::nntp) fn make(&self, reader: &Reader) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        match self {
            Self::Article(part, found) => article::write(reader, *part, found, &mut out)?,
            Self::ActiveTimes(wildmat) => list::write_active_times(reader, wildmat, &mut out),
        }
        Ok(out)
    }
}
