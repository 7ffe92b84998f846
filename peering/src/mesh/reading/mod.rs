//! Reads through: shows this node's readers the articles that other members keep.
//!
//! An article is listed here by its outline, which draws numbers as the article would. Its text is fetched when read.

pub(crate) mod groups;
pub(crate) mod local_rules;
pub(crate) mod outline_cache;
pub(crate) mod read_through;
pub(crate) mod searching;
pub(crate) mod sources;
pub(crate) mod texts;
pub(crate) mod threads;
