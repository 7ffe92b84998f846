//! The names under which members are recorded as the sources of articles.

use compeer_protocol::{Route, Source, mesh::NodeId};

/// How many digits of a member's key are in the name of its source.
pub(crate) const NAME_DIGITS: usize = 32;
/// The name of the source of a copy that the member did not serve itself ends with this.
pub(crate) const PASSED_ON: &str = "/variant";

/// The source of the articles that have come from a member.
pub fn source_of_member(node: NodeId) -> Source {
    Source::new(Route::Mesh, &node.to_string()[..NAME_DIGITS])
}

/// If a copy has come from a member, gives the start of that member's key, and whether it served the copy itself.
pub fn member_behind(source: &Source) -> Option<(&str, bool)> {
    let digits = source.name().get(..NAME_DIGITS).filter(|_| source.route() == Route::Mesh)?;
    Some((digits, !source.name().ends_with(PASSED_ON)))
}
