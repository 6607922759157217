//! Why a node cannot start, or cannot go on.

use std::io;
use std::path::PathBuf;

use crate::storage;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] storage::Error),
    #[error(transparent)]
    Tls(#[from] crate::tls::TlsError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(
        "{dir:?} belongs to node {owner}, but the config says id = {id}; correct id or data_dir"
    )]
    OtherNode { dir: PathBuf, owner: u32, id: u32 },
    #[error("{path:?} passes its checksums, but {cause}; did a later release write it?")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{0}; put the missing files back, or restore this node from a backup")]
    Incomplete(String),
    #[error(
        "{0:?} holds Ringkeeper data already, and nothing was changed; choose an empty data_dir"
    )]
    Occupied(PathBuf),
    #[error(
        "at log index {0} this node's state differs from that of a majority, so it stops. Check \
         its memory, then empty its data directory so that it refills from its peers"
    )]
    Diverged(u64),
    #[error("the node cannot go on: {0}")]
    Raft(String),
}

impl Error {
    /// Whether stored data is wrong or missing, rather than out of reach for now.
    pub fn is_damage(&self) -> bool {
        match self {
            Self::Storage(error) => error.is_damage(),
            Self::Incomplete(_) => true,
            _ => false,
        }
    }
}
