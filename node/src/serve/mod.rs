//! The commands that run nodes, `serve` and `demo`. They join the service, its servers and the control socket together.

pub(crate) mod demo;
pub(crate) mod foreground;
pub(crate) mod startup;
