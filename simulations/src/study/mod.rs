//! Runs several cases with many seeds each, and sums up how they differ.

pub(crate) mod comparison;
pub(crate) mod estimate;
pub(crate) mod measures;
pub(crate) mod tables;
pub(crate) mod trials;
