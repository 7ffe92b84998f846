//! Decides which members to keep links with, and when to visit the others. It opens no stream.

pub(crate) mod link_plan;
pub(crate) mod planner;
pub(crate) mod visit_plan;
