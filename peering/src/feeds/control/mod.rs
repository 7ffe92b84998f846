//! Obeys signed control messages and NoCeM notices, as far as the operator's rules and keys allow.

pub(crate) mod gpgv;
pub(crate) mod groups;
pub(crate) mod rules;
pub(crate) mod signed;

pub use gpgv::check_keyring;
pub use rules::Rules;
pub use signed::Trust;
