//! NOOBNB curation: which edition each article is in. `docs/curation.md` explains the rules.
//!
//! Editions are a function of the articles held, their grades, the verdicts and the policy, in layers that
//! each use only those before: what an article shows by itself ([`post`]), what it has in common with others
//! ([`repeats`]), who talks with whom ([`graph`]), and from those its edition.

pub(crate) mod author;
pub(crate) mod curator;
pub(crate) mod explain;
pub(crate) mod fingerprint;
pub(crate) mod graph;
pub(crate) mod post;
pub(crate) mod repeats;
pub(crate) mod text;
pub(crate) mod verdict;

pub use crate::base::settings::curation::Policy;
pub use author::Subject;
pub use curator::{Shift, Shifts};
pub use explain::{AuthorReport, Explanation, Standing};
pub use verdict::{Ruling, Verdict};

#[cfg(test)]
mod tests;
