//! The settings of an import.

use compeer_protocol::{Wildmat, article::SizeLimits};

/// Says which articles an import takes, and how it reads them.
#[derive(Debug, Clone)]
pub struct Options {
    /// Articles in none of these groups are skipped.
    pub groups: Wildmat,
    /// Larger articles are quarantined.
    pub sizes: SizeLimits,
    /// Takes one `>` from lines in an mbox that start with `>From `, `>>From ` and so on.
    pub unescape_from: bool,
    /// Whether the articles are to keep the numbers in their `Xref` headers.
    pub keep_numbers: bool,
}
