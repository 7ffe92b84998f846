//! Pulls articles from a news server as a newsreader does: lists what the server has, and fetches what this node lacks.
//!
//! Start at `run.rs`. It finds the groups with `wanted_groups.rs`, and hands each to `one_group.rs`. That lists the
//! group's articles with `scan.rs`, picks those that this node needs with `lacking.rs`, gets them with `fetch.rs`, and
//! records how far it came with `resume_point.rs`.

mod connection_pool;
mod context;
mod fetch;
mod lacking;
mod list_command;
mod missed;
mod one_group;
pub(crate) mod options;
mod rate_limit;
mod reader;
pub(crate) mod report;
mod resume_point;
mod retry;
pub(crate) mod run;
mod scan;
mod wanted_groups;
