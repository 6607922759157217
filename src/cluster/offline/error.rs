//! Each message names the file, the cause and the cure.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use crate::state::Zxid;
use crate::{cluster, storage};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Node(#[from] cluster::Error),
    #[error("{name} {cause}")]
    Backup { name: String, cause: storage::BackupError },
    #[error("{name} passes its checksums, but {cause}; did a later release write it?")]
    Contents { name: String, cause: String },
    #[error("{0:?} holds no Ringkeeper data; name a node's data_dir, which has a file `identity`")]
    NoData(PathBuf),
    #[error("{0:?} holds nothing of a cluster yet; choose a node that has served")]
    NeverJoined(PathBuf),
    #[error("{0:?} is in use by a running node; stop that node first")]
    Running(PathBuf),
    #[error("{0:?} exists, and is never overwritten; choose another name")]
    Exists(PathBuf),
    #[error("cannot write {path:?}: {cause}")]
    Write { path: PathBuf, cause: io::Error },
    #[error("the log in {log:?} does not continue the backup: {problem}")]
    Discontinuous { log: PathBuf, problem: String },
    #[error("cannot reach {wanted}: {problem}")]
    OutOfReach { wanted: String, problem: String },
    #[error("{path:?} differs from the state that the log leads to; refill this node from a peer")]
    Inconsistent { path: PathBuf },
    #[error(
        "era {era} is not later than that of zxid {zxid:#x}. Correct this machine's clock, or \
         give an --era above any that the old cluster reached"
    )]
    EraTooEarly { era: u32, zxid: Zxid },
    /// What an observer of the log returned.
    #[error(transparent)]
    Output(io::Error),
}

impl Error {
    pub(super) fn contents(name: &str, cause: impl Display) -> Self {
        Self::Contents { name: name.to_owned(), cause: cause.to_string() }
    }

    pub(super) fn write(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => Self::Exists(path.to_owned()),
            _ => Self::Write { path: path.to_owned(), cause },
        }
    }

    /// Whether a node's data is wrong or missing, rather than out of reach for now.
    pub(super) fn is_loss(&self) -> bool {
        match self {
            Self::Node(error) => error.is_damage(),
            other => matches!(other, Self::NoData(_) | Self::NeverJoined(_)),
        }
    }
}

impl From<storage::Error> for Error {
    fn from(error: storage::Error) -> Self {
        match error {
            storage::Error::Locked { path } => Self::Running(path),
            other => Self::Node(other.into()),
        }
    }
}
