//! NOOBNB curation: which edition each article is in. `docs/curation.md` explains the rules.
//!
//! Editions are a function of the articles held, their grades, the verdicts and the policy, in layers that
//! each use only those before: what an article shows by itself ([`post`]), what it has in common with others
//! ([`repeats`]), who talks with whom ([`graph`]), and from those its edition.

mod author;
mod curator;
mod explain;
mod graph;
mod policy;
mod post;
mod repeats;
mod text;
mod verdict;

pub use author::Subject;
pub(crate) use curator::{Curator, title};
pub use curator::{Shift, Shifts};
pub use explain::{AuthorReport, Explanation, Standing};
pub use policy::Policy;
pub use verdict::{Ruling, Verdict};

#[cfg(test)]
mod tests;
