//! The command line: it reads arguments, asks the node, and prints the answer.

pub(crate) mod arguments;
pub(crate) mod commands;
pub(crate) mod terminal;
