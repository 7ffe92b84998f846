//! Finds out which part of a search is to blame for its finding nothing.

use serde::{Deserialize, Serialize};

/// No more parts than this are examined, since each costs two searches.
const MAX_PARTS: usize = 12;

/// A part of a search that leaves no article.
#[derive(Serialize, Deserialize)]
pub(crate) struct Culprit {
    /// The part's position among those that were examined.
    #[serde(skip)]
    pub(crate) position: usize,
    /// The part as it was written.
    pub(crate) part: String,
    /// A sentence that says what the part does.
    pub(crate) reason: String,
}

/// `count` is given the positions of some parts, and tells how many articles meet them all. It gives `None` for parts
/// that are no search by themselves.
pub(crate) fn culprits<E>(
    parts: &[String],
    count: impl Fn(&[usize]) -> Result<Option<u64>, E>,
) -> Result<Vec<Culprit>, E> {
    let examined = Vec::from_iter(0..parts.len().min(MAX_PARTS));
    let culprit = |position: usize, reason| Culprit { position, part: parts[position].clone(), reason };
    let mut culprits = Vec::new();
    for &position in &examined {
        if parts.len() == 1 || count(&[position])? == Some(0) {
            culprits.push(culprit(position, nothing_matches(&parts[position])));
        }
    }
    if !culprits.is_empty() {
        return Ok(culprits);
    }
    for position in 1..examined.len() {
        if count(&examined[..=position])? == Some(0) {
            let reason =
                format!("No article that matches {} also matches {}.", parts[..position].join(" "), parts[position]);
            return Ok(vec![culprit(position, reason)]);
        }
    }
    Ok(Vec::new())
}

fn nothing_matches(part: &str) -> String {
    if part.to_ascii_lowercase().starts_with("group:") {
        format!("No group with articles here matches {part}. A name must be whole, or have a * as in group:comp.*")
    } else {
        format!("No article matches {part}.")
    }
}
