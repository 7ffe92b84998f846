//! Pulls articles from a news server as a newsreader does: lists what the server has, and fetches what this node lacks.
//!
//! Start at `run.rs`. It finds the groups with `wanted_groups.rs`, and hands each to `one_group.rs`. That lists the
//! group's articles with `scan.rs`, picks those that this node needs with `lacking.rs`, gets them with `fetch.rs`, and
//! records how far it came with `resume_point.rs`.

pub(crate) mod compression;
mod connection_pool;
pub(crate) mod context;
pub(crate) mod fetch;
pub(crate) mod lacking;
pub(crate) mod learning;
pub(crate) mod list_command;
pub(crate) mod missed;
pub(crate) mod one_group;
pub(crate) mod options;
pub(crate) mod rate_limit;
pub(crate) mod reader;
pub(crate) mod report;
pub(crate) mod resume_point;
pub(crate) mod retry;
pub(crate) mod run;
pub(crate) mod scan;
pub(crate) mod wanted_groups;
