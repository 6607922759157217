//! The command line.

mod backup;
mod cluster;
mod completions;
mod dev;
mod export;
mod import;
mod inspect;
mod logging;
mod recover;
mod remote;
mod restore;
mod serve;

use std::error::Error;
use std::path::Path;

use clap::{Parser, Subcommand};

use self::logging::LogFormat;
use crate::config::{self, Config};
use crate::migrate::zoo_cfg;

const EXAMPLES: &str = "\
Examples:
  ringkeeper serve                             one node on 127.0.0.1:2181, data in ./data
  ringkeeper serve --config node.toml          one node of a cluster
  ringkeeper serve --config node.toml --check  validate a config and print its effect
  ringkeeper import --config zoo.cfg           take over a stopped ZooKeeper's data
  ringkeeper dev --nodes 3                     a cluster on this machine
  ringkeeper cluster status                    its nodes, and what failures it survives
  ringkeeper backup --to night.backup          a consistent copy, while it serves

Logs go to standard error. RUST_LOG sets their level, as in RUST_LOG=debug.";

/// A drop-in replacement for Apache ZooKeeper
#[derive(Debug, Parser)]
#[command(name = "ringkeeper", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,

    /// How the log is written
    #[arg(long, global = true, env = "RINGKEEPER_LOG_FORMAT", default_value = "text")]
    #[arg(value_name = "FORMAT", help_heading = "Logging")]
    pub log_format: LogFormat,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run one node until SIGTERM or Ctrl-C
    Serve(serve::Serve),
    /// Run a cluster on this machine, for trying things out
    Dev(dev::Dev),
    /// Take over the data of a stopped ZooKeeper
    Import(import::Import),
    /// Write a snapshot that ZooKeeper starts from
    Export(export::Export),
    /// Show or change the nodes of a running cluster
    Cluster(cluster::Cluster),
    /// Take a consistent copy from a running cluster
    Backup(backup::Backup),
    /// Found a new cluster from a backup, or from any moment in a log
    Restore(restore::Restore),
    /// Make a cluster of one from a survivor, after the quorum is lost for good
    Recover(recover::Recover),
    /// Verify and list a backup or a stopped node, or compare two live servers
    Inspect(inspect::Inspect),
    /// Print a shell's completion script
    Completions(completions::Completions),
}

/// An error here is only ever shown, and its message is complete without its sources.
type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// What `--config` names: our TOML, or a zoo.cfg.
fn load_config(path: &Path) -> std::result::Result<Config, config::Error> {
    load_config_and_unused_keys(path).map(|(config, _)| config)
}

fn load_config_and_unused_keys(
    path: &Path,
) -> std::result::Result<(Config, Vec<String>), config::Error> {
    if zoo_cfg::is_zoo_cfg(path) {
        zoo_cfg::load(path, |name| std::env::var(name).ok())
    } else {
        Ok((Config::load(path)?, Vec::new()))
    }
}

impl Cli {
    pub fn run(self) -> Result {
        match self.command {
            Command::Serve(serve) => serve.run(),
            Command::Dev(dev) => dev.run(),
            Command::Import(import) => import.run(),
            Command::Export(export) => export.run(),
            Command::Cluster(cluster) => cluster.run(),
            Command::Backup(backup) => backup.run(),
            Command::Restore(restore) => restore.run(),
            Command::Recover(recover) => recover.run(),
            Command::Inspect(inspect) => inspect.run(),
            Command::Completions(completions) => completions.run(),
        }
    }
}
