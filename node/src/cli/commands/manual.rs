//! What the command line says of itself.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::cli::{arguments::Cli, terminal::pass_on};

pub(super) fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "compeer", &mut script);
    pass_on(&script[..])
}

pub(super) fn man(folder: Option<&std::path::Path>) -> Result<()> {
    let mut page = Vec::new();
    match folder {
        Some(folder) => {
            Ok(std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder))?)
        }
        None => Man::new(Cli::command()).render(&mut page).map_err(Into::into).and_then(|()| pass_on(&page[..])),
    }
}
