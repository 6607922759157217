//! `ringkeeper completions`.

use std::io::{self, Write};

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, Result};

const EXAMPLES: &str = "\
Examples:
  ringkeeper completions bash > ~/.local/share/bash-completion/completions/ringkeeper
  ringkeeper completions fish > ~/.config/fish/completions/ringkeeper.fish";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result {
        // The generator panics if a write fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "ringkeeper", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
