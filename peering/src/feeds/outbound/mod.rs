//! Sends articles to other news servers, in standing feeds and in jobs.

pub(crate) mod backlog;
pub(crate) mod batch;
pub(crate) mod delivery;
pub(crate) mod enrolment;
pub(crate) mod offer;
pub(crate) mod outfeeds;
pub(crate) mod own_posts;
pub(crate) mod plan;
