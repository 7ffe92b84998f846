//! What all of peering stands on: the machine's clock, signals, the settings and the supervisor.

pub(crate) mod checkpoints;
pub(crate) mod host;
pub(crate) mod leaps;
pub(crate) mod settings;
pub(crate) mod signal;
pub(crate) mod tasks;
pub(crate) mod toml_file;
