//! The directory that `--data` names. If a command has to make a new node there, it says so, in case of a typing mistake.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{
    connection::{Connection, with_node},
    terminal::remark,
};
use crate::service::config::home::Home;

pub(crate) struct DataDirectory {
    flag: Option<PathBuf>,
    /// The directory, if the command has asked for it and it held no node then.
    found_empty: Option<Home>,
}

impl DataDirectory {
    pub(crate) fn new(flag: Option<PathBuf>) -> Self {
        Self { flag, found_empty: None }
    }

    /// Gives the directory, and creates it if it does not exist.
    pub(crate) fn home(&mut self) -> Result<Home> {
        let home = Home::create(self.flag.clone())?;
        if !home.has_node() {
            self.found_empty = Some(home.clone());
        }
        Ok(home)
    }

    pub(crate) async fn with_node(&mut self, command: impl AsyncFnOnce(&mut Connection) -> Result<()>) -> Result<()> {
        with_node(&self.home()?, command).await
    }

    /// Passes on a command's result, and tells the user if the command has made a new node.
    pub(crate) fn mention_new_node(self, result: Result<()>) -> Result<()> {
        let Some(home) = self.found_empty.filter(Home::has_node) else { return result };
        // A failure is printed as a single line, so there the mention becomes part of the error.
        result.with_context(|| format!("in a new node at {:?}", home.path()))?;
        remark_on_new_node(&home);
        Ok(())
    }
}

pub(crate) fn remark_on_new_node(home: &Home) {
    let path = home.path();
    remark(format_args!(
        "There was no node in {path:?}, so a new one was made there. If you meant another, check --data."
    ));
}
