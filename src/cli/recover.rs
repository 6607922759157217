//! `ringkeeper recover`.

use std::path::PathBuf;

use clap::Args;

use super::Result;
use super::restore::{Era, summary};
use crate::cluster::offline::{self, Recovered};

const EXAMPLES: &str = "\
Example:
  ringkeeper recover --config node.toml

Only for a cluster that will never have a quorum again: stop every node that is left, and run this
on the one whose log ends latest (see `ringkeeper inspect`). Writes that it never received are lost.
The others can join it once their data directories are empty.";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Recover {
    /// The survivor's config, unchanged
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,

    #[command(flatten)]
    era: Era,
}

impl Recover {
    pub fn run(self) -> Result {
        let config = super::load_config(&self.config)?;
        let Recovered { last_zxid, state, kept } = offline::recover(&config, self.era.era)?;
        println!("Recovered {} into a cluster of one.", summary(&state, last_zxid));
        println!("The old files are in {kept:?}.");
        println!("Start this node, and then any others with empty data directories.");
        Ok(())
    }
}
