//! Work on a stopped node's files and on backups. Only [`recover`] changes what it reads.
//!
//! These functions block, and bring their own executors.

mod backup;
mod era;
mod error;
mod new_file;
mod recover;
mod replay;
mod stopped;
mod survey;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub use self::backup::{Backup, Label};
pub use self::era::succeed;
pub use self::error::Error;
pub use self::new_file::NewFile;
pub use self::recover::{Recovered, recover};
use self::replay::Replay;
pub use self::replay::{Cause, Step, Until, format_time};
use self::stopped::Stopped;
pub use self::survey::{SnapshotFacts, Survey, survey};
use crate::config::Config;
use crate::state::State;
use crate::storage::without_writing;

/// A node's directories, as its config names them.
#[derive(Debug, Clone)]
pub struct Directories {
    pub data_dir: PathBuf,
    pub log_dir: Option<PathBuf>,
}

impl Directories {
    pub fn of(config: &Config) -> Self {
        Self { data_dir: config.data_dir.clone(), log_dir: config.log_dir.clone() }
    }
}

#[derive(Debug, Clone)]
pub enum Source {
    /// A file, or `-` for standard input.
    Backup(PathBuf),
    Node(Directories),
}

impl Source {
    /// Whichever kind is at `path`.
    pub fn at(path: PathBuf, log_dir: Option<PathBuf>) -> Self {
        if path.is_dir() {
            Self::Node(Directories { data_dir: path, log_dir })
        } else {
            Self::Backup(path)
        }
    }
}

/// The latest state that `source` holds. A node's log may end with writes that were in flight and
/// never acknowledged; they are applied, as it cannot be told which they are.
pub fn load(source: &Source) -> Result<State, Error> {
    match source {
        Source::Backup(path) => Ok(read_backup(path)?.image.state),
        Source::Node(directories) => rewind(None, directories, Until::End),
    }
}

/// The state that a node's log leads to by `until`, from a backup or from its own snapshots.
pub fn rewind(
    backup: Option<Backup>,
    directories: &Directories,
    until: Until,
) -> Result<State, Error> {
    without_writing(async {
        let node = Stopped::open(directories).await?;
        let replay = match (backup, until) {
            (Some(backup), _) => Replay::after_backup(&node, backup).await?,
            (None, Until::End) => Replay::new(&node, node.newest_image().await?),
            (None, _) => Replay::new(&node, node.oldest_image().await?),
        };
        let state = replay.finish_at(until).await?;
        if until == Until::End && state.zxid() == 0 {
            return Err(Error::NeverJoined(directories.data_dir.clone()));
        }
        Ok(state)
    })
}

pub fn read_backup(path: &Path) -> Result<Backup, Error> {
    if path == "-" {
        return Backup::read(io::stdin().lock(), "standard input");
    }
    let name = format!("{path:?}");
    match File::open(path) {
        Ok(file) => Backup::read(file, &name),
        Err(cause) => Err(Error::Backup { name, cause: cause.into() }),
    }
}
