//! `compeer completions` and `compeer man`, which clap makes from the list of commands.

use std::{fs, path::Path};

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::{arguments::Cli, terminal::print_bytes};

pub(crate) fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "compeer", &mut script);
    print_bytes(&script[..])
}

pub(crate) fn man(folder: Option<&Path>) -> Result<()> {
    if let Some(folder) = folder {
        fs::create_dir_all(folder)?;
        return Ok(clap_mangen::generate_to(Cli::command(), folder)?);
    }
    let mut page = Vec::new();
    Man::new(Cli::command()).render(&mut page)?;
    print_bytes(&page[..])
}
