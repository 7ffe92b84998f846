//! Finds out which articles another node has that this one lacks, fetches them and commits them.

pub(crate) mod assignments;
pub(crate) mod borrowing;
mod comparing;
pub(crate) mod fetcher;
pub(crate) mod in_flight;
pub(crate) mod local_side;
mod questions;
pub(crate) mod rivals;
mod transfer;
mod unloading;
