//! The operator's files in the data directory: the settings, the accounts and the node's key.

pub(crate) mod accounts;
pub(crate) mod control;
pub(crate) mod files;
pub(crate) mod home;
pub(crate) mod key;
pub(crate) mod listen;
pub(crate) mod sections;
pub(crate) mod settings;
