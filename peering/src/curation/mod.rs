//! Curation decides which edition (Cur, Pur or Raw) each article is in. `docs/curation.md` explains the rules to users.
//!
//! An edition depends only on the articles held, their sources, the verdicts and the policy.
//! Every rule decides the edition in `grounds.rs`, and is explained in `explain.rs`:
//!
//! | A rule about | Is detected in |
//! |---|---|
//! | One article by itself | `rules.rs` |
//! | Repeated bodies and links | `fingerprint.rs`, `repeats.rs` |
//! | Who answers whom | `graph.rs`, and for articles elsewhere `overheard.rs` and `testimony.rs` |
//! | Who is established in a group | `seats.rs` |
//! | An unknown author's words | `vocabulary.rs`, `trials.rs`, `review.rs`, `volumes.rs` |
//! | The operator's verdicts | `verdict.rs` |
//!
//! **To add a rule, start in `rules.rs`**, whose head lists the steps. Most new rules are of the first kind.
//!
//! `post.rs` reduces an article to the facts that the rules need. The curator (`curator.rs`) feeds those to the graph,
//! and moves articles in the store. Neither holds any rule.

pub(crate) mod assessment;
pub(crate) mod author;
pub(crate) mod author_report;
pub(crate) mod backlog;
pub(crate) mod commit;
pub(crate) mod curator;
pub(crate) mod explain;
pub(crate) mod fingerprint;
pub(crate) mod graph;
pub(crate) mod grounds;
pub(crate) mod keys;
pub(crate) mod moves;
pub(crate) mod overheard;
pub(crate) mod post;
pub(crate) mod repeats;
pub(crate) mod reprieves;
pub(crate) mod review;
pub(crate) mod rows;
pub(crate) mod rules;
pub(crate) mod rulings;
pub(crate) mod seats;
pub(crate) mod table;
pub(crate) mod tables;
pub(crate) mod tags;
pub(crate) mod testimony;
pub(crate) mod text;
pub(crate) mod trials;
pub(crate) mod verdict;
pub(crate) mod vocabulary;
pub(crate) mod volumes;

pub use crate::base::settings::curation::Policy;
pub use author::Subject;
pub use author_report::AuthorReport;
pub use explain::{Explanation, Standing};
pub use moves::{Shift, Shifts};
pub use verdict::{Ruling, Verdict};

#[cfg(test)]
mod tests;
