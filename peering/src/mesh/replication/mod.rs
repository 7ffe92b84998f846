//! Keeps this node's notices and articles level with the members'. It knows no particular network, and not `Mesh`.

pub(crate) mod answering;
pub(crate) mod contact;
pub(crate) mod fetching;
pub(crate) mod gossip;
pub(crate) mod guest;
pub(crate) mod joining;
pub(crate) mod link;
pub(crate) mod notice_intake;
pub(crate) mod notice_trade;
pub(crate) mod offering;
pub(crate) mod plan_runner;
pub(crate) mod planning;
pub(crate) mod report;
pub(crate) mod retransfer_jobs;
pub(crate) mod roll_call;
pub(crate) mod sync;
