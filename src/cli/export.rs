//! `ringkeeper export`.

use std::path::PathBuf;

use clap::Args;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::{Result, load_config};
use crate::cluster::offline::{self, Directories, Source};
use crate::limits::REQUEST_BYTES_DEFAULT;
use crate::migrate;

const EXAMPLES: &str = "\
Examples:
  ringkeeper export --config zoo.cfg --to /var/lib/zookeeper   from a stopped node
  ringkeeper export --from night.backup --to zookeeper-data    from a backup

Give every member of the ZooKeeper ensemble a copy of the version-2 folder that this makes.";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Export {
    /// A stopped node's data directory, a backup, or - for a backup on standard input
    #[arg(long, value_name = "PATH", required_unless_present = "config")]
    from: Option<PathBuf>,

    /// The node's log_dir, if it has one
    #[arg(long, value_name = "DIR", requires = "from")]
    log_dir: Option<PathBuf>,

    /// A stopped node's TOML config or zoo.cfg, instead of --from
    #[arg(long, short, value_name = "FILE", conflicts_with = "from")]
    config: Option<PathBuf>,

    /// ZooKeeper's dataDir, in which version-2 is made
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
}

impl Export {
    pub fn run(self) -> Result {
        let source = match (self.from, self.config) {
            (Some(from), _) => Source::at(from, self.log_dir),
            (None, config) => {
                let config = load_config(&config.expect("clap requires one of the two"))?;
                Source::Node(Directories::of(&config))
            }
        };
        let state = offline::load(&source)?;
        let style = "{msg:24} {wide_bar} {human_pos:>10} of {human_len} znodes";
        let progress = ProgressBar::no_length().with_style(ProgressStyle::with_template(style)?);
        let exported = migrate::export(&state, &self.to, &progress);
        progress.finish_and_clear();
        let exported = exported?;

        let counts = state.counts();
        println!("Exported to {}", exported.snapshot.display());
        println!("  znodes     {}", HumanCount(counts.nodes));
        println!("  sessions   {}", HumanCount(counts.sessions));
        println!("  last zxid  {:#x}", state.zxid());
        if exported.ttl_nodes > 0 {
            let count = HumanCount(exported.ttl_nodes);
            println!("ZooKeeper needs extendedTypesEnabled=true, or it deletes {count} TTL nodes.");
        }
        if exported.largest_value_bytes > REQUEST_BYTES_DEFAULT {
            let bytes = exported.largest_value_bytes;
            println!("ZooKeeper needs -Djute.maxbuffer above {bytes}, or it cannot load this.");
        }
        Ok(())
    }
}
