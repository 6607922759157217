//! `ringkeeper restore`.

use std::num::ParseIntError;
use std::path::PathBuf;
use std::time::SystemTime;

use clap::Args;

use super::Result;
use crate::cluster::offline::{self, Directories, Source, Until};
use crate::state::{self, State, Zxid};
use crate::{cluster, runtime};

const EXAMPLES: &str = "\
Examples:
  ringkeeper restore --from night.backup --config node.toml
  zstd -dc night.backup.zst | ringkeeper restore --from - --config node.toml
  ringkeeper restore --from old-data --until-zxid 0x1a2b --config node.toml
  ringkeeper restore --from night.backup --log old-data --until-time 2027-03-01T09:41:00Z -c node.toml

Restore on one node, and start the others with empty data directories.
`ringkeeper inspect old-data --log` lists the writes, with their zxids and times.";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Restore {
    /// A backup, - for standard input, or the data_dir of a stopped node
    #[arg(long, value_name = "SOURCE")]
    from: PathBuf,

    /// The config of the node to restore on, whose data_dir must be empty
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,

    /// The data_dir of a stopped node, whose log continues the backup
    #[arg(long, value_name = "DIR")]
    log: Option<PathBuf>,

    /// The stopped node's log_dir, if it had one
    #[arg(long, value_name = "DIR")]
    log_dir: Option<PathBuf>,

    /// Keep the writes up to and including this one [default: all]
    #[arg(long, value_name = "ZXID", value_parser = parse_zxid)]
    until_zxid: Option<Zxid>,

    /// Keep the writes up to this time in UTC, such as 2027-03-01T09:41:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "until_zxid")]
    until_time: Option<i64>,

    #[command(flatten)]
    era: Era,
}

#[derive(Debug, Args)]
pub struct Era {
    /// The high half of the new zxids [default: seconds since 2020]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..1 << 31))]
    pub era: Option<u32>,
}

impl Restore {
    pub fn run(self) -> Result {
        let (config, era) = (super::load_config(&self.config)?, self.era.era);
        let mut state = self.load()?;
        let last_zxid = state.zxid();
        offline::succeed(&mut state, era)?;
        runtime::block_on(cluster::seed(&config, state.clone()))?;
        println!("Restored {} into {:?}.", summary(&state, last_zxid), config.data_dir);
        println!("Start this node, and any others with empty data directories.");
        Ok(())
    }

    fn load(self) -> Result<State> {
        let point = self.until_zxid.map(Until::Zxid).or(self.until_time.map(Until::TimeMs));
        let until = point.unwrap_or(Until::End);
        Ok(match (Source::at(self.from, self.log_dir.clone()), self.log) {
            (Source::Node(node), None) => offline::rewind(None, &node, until)?,
            (Source::Backup(path), Some(data_dir)) => {
                let node = Directories { data_dir, log_dir: self.log_dir };
                offline::rewind(Some(offline::read_backup(&path)?), &node, until)?
            }
            (backup, None) if point.is_none() && self.log_dir.is_none() => offline::load(&backup)?,
            (_, None) => Err("a backup holds one moment; to go beyond it, add --log DATA_DIR")?,
            (_, Some(_)) => Err("--log continues a backup, but --from names a directory")?,
        })
    }
}

/// Of a state that has just begun an era.
pub fn summary(state: &State, last_zxid: Zxid) -> String {
    let (nodes, era) = (state.counts().nodes, state::era(state.zxid()));
    format!("{nodes} znodes as of zxid {last_zxid:#x}, with no sessions, as era {era},")
}

fn parse_zxid(text: &str) -> std::result::Result<Zxid, ParseIntError> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| Zxid::from_str_radix(hex, 16))
}

fn parse_time(text: &str) -> std::result::Result<i64, String> {
    let time = humantime::parse_rfc3339_weak(text)
        .map_err(|cause| format!("{cause}; write it in UTC, as in 2027-03-01T09:41:00Z"))?;
    Ok(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64)
}
