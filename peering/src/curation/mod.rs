//! Curation decides which edition (Cur, Pur or Raw) each article is in. `docs/curation.md` explains the rules to users.
//!
//! An edition depends only on the articles held, the grades of their sources, the verdicts and the policy.
//! There are four kinds of rule. Every one decides the edition in `graph.rs`, and is explained in `explain.rs`:
//!
//! | A rule about | Is detected in | Decides in `graph.rs` | Is explained in `explain.rs` |
//! |---|---|---|---|
//! | One article by itself | `rules.rs` | `quality`, `edition` | `exclusion_reason` |
//! | Repeated bodies and links | `fingerprint.rs`, `repeats.rs` | `quality`, `edition` | `repetition_reason` |
//! | Who answers whom | `graph.rs` (`rerank`) | `edition` | `conversation_reason` |
//! | The operator's verdicts | `verdict.rs` | `quality`, `rerank`, `edition` | `explain` |
//!
//! **To add a rule, start in `rules.rs`**, whose head lists the steps. Most new rules are of the first kind.
//!
//! `post.rs` reduces an article to the facts that the rules need. The curator (`curator.rs`) feeds those to the graph,
//! and moves articles in the store. Neither holds any rule.

pub(crate) mod author;
pub(crate) mod author_report;
pub(crate) mod backlog;
pub(crate) mod commit;
pub(crate) mod curator;
pub(crate) mod explain;
pub(crate) mod fingerprint;
pub(crate) mod graph;
pub(crate) mod moves;
pub(crate) mod post;
pub(crate) mod repeats;
pub(crate) mod reprieves;
pub(crate) mod rows;
pub(crate) mod rules;
pub(crate) mod rulings;
pub(crate) mod table;
pub(crate) mod tables;
pub(crate) mod text;
pub(crate) mod verdict;

pub use crate::base::settings::curation::Policy;
pub use author::Subject;
pub use author_report::AuthorReport;
pub use explain::{Explanation, Standing};
pub use moves::{Shift, Shifts};
pub use verdict::{Ruling, Verdict};

#[cfg(test)]
mod tests;
