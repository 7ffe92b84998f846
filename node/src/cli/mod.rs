//! The command line: it reads arguments, asks the node, and prints the answer.

pub(crate) mod arguments;
pub(crate) mod commands;
pub(crate) mod connection;
pub(crate) mod data_directory;
pub(crate) mod inn_files;
pub(crate) mod manual;
pub(crate) mod terminal;
