//! Subscribers: folders, programs and mailboxes that get each new article of some groups.

pub(crate) mod delivery;
pub(crate) mod enrolment;
pub(crate) mod extraction;
pub(crate) mod folder;
pub(crate) mod program;
pub(crate) mod settings;

pub use extraction::{Extracted, extract_files};
pub use folder::write_into;
pub use settings::Subscriber;
