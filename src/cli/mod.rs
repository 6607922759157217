//! The command line.

mod cluster;
mod dev;
mod remote;
mod serve;

use std::error::Error;

use clap::{Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  ringkeeper serve                             one node on 127.0.0.1:2181, data in ./data
  ringkeeper serve --config node.toml          one node of a cluster
  ringkeeper serve --config node.toml --check  validate a config and print its effect
  ringkeeper dev --nodes 3                     a cluster on this machine
  ringkeeper cluster status                    its nodes, and what failures it survives

Logs go to standard error. RUST_LOG sets their level, as in RUST_LOG=debug.";

/// A drop-in replacement for Apache ZooKeeper
#[derive(Debug, Parser)]
#[command(name = "ringkeeper", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run one node until SIGTERM or Ctrl-C
    Serve(serve::Serve),
    /// Run a cluster on this machine, for trying things out
    Dev(dev::Dev),
    /// Show or change the nodes of a running cluster
    Cluster(cluster::Cluster),
}

/// An error here is only ever shown, and its message is complete without its sources.
type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

impl Cli {
    pub fn run(self) -> Result {
        match self.command {
            Command::Serve(serve) => serve.run(),
            Command::Dev(dev) => dev.run(),
            Command::Cluster(cluster) => cluster.run(),
        }
    }
}
