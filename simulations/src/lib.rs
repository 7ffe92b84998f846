//! Made-up traffic, for demonstrations and tests.

mod workload;

pub use workload::Workload;
