//! The way in from ZooKeeper and the way back: its `zoo.cfg`, its snapshots and its logs.
//!
//! ZooKeeper's files are only ever read. All of this is blocking code for the command line.

mod digest;
mod export;
mod folders;
mod import;
mod input;
mod log;
mod replay;
mod snappy;
mod snapshot;
mod transaction;
pub mod zoo_cfg;

#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

pub use export::{Exported, export};
pub use folders::Folders;
pub use import::{Imported, Risk, import};

use crate::state::Zxid;

const OTHER_FILES: &str = "Copy the files again, or import from another member of the ensemble";

/// Each message gives the file, the cause and the cure.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} is damaged near byte {offset}: {cause}. {OTHER_FILES}", path.display())]
    Damaged { path: PathBuf, offset: u64, cause: String },
    #[error("{}: {cause}. {cure}", path.display())]
    Unusable { path: PathBuf, cause: String, cure: String },
}

impl Error {
    fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }

    fn unusable(path: &Path, cause: impl Into<String>, cure: impl Into<String>) -> Self {
        Self::Unusable { path: path.to_owned(), cause: cause.into(), cure: cure.into() }
    }
}

/// The high half of a ZooKeeper zxid, which each new leader raises.
fn epoch(zxid: Zxid) -> i64 {
    zxid >> 32
}

/// The zxid that a leader reports before its first write.
fn start_of(epoch: i64) -> Zxid {
    epoch.saturating_mul(1 << 32)
}
