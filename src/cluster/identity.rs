//! Who a data directory belongs to.

use std::io;

use serde::{Deserialize, Serialize};

use super::raft::LogStore;
use super::raft::entry::encode;
use super::raft::membership::NodeId;
use crate::runtime;
use crate::storage::{DataDir, Log};

/// Drawn by the founder. Nodes of different clusters refuse each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterId(u128);

impl ClusterId {
    pub fn random() -> Self {
        Self(runtime::random())
    }
}

/// A stored format.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Identity {
    pub node: NodeId,
    /// Counts this incarnation's starts.
    pub epoch: u64,
    pub cluster: Option<ClusterId>,
}

const REFILL: &str = "Put the missing files back, or empty both data_dir and log_dir so that the \
                      node refills from its peers";

impl Identity {
    /// Takes up the directory's identity in a new epoch, or gives an empty directory one.
    pub async fn assume(
        id: u32,
        dir: &DataDir,
        log: &Log,
        has_snapshots: bool,
    ) -> io::Result<Self> {
        let identity = match dir.load_identity().await.map_err(io::Error::other)? {
            Some(bytes) => {
                Self::resume(postcard::from_bytes(&bytes).map_err(io::Error::other)?, id, log)?
            }
            None if has_snapshots || log.last().or(log.purged()).is_some() => {
                return Err(io::Error::other(format!(
                    "there is a log or a snapshot, but data_dir has no identity file. {REFILL}"
                )));
            }
            None => {
                let node = NodeId { id, incarnation: runtime::random() };
                LogStore::new(log.clone(), node).claim().await?;
                Self { node, epoch: 1, cluster: None }
            }
        };
        identity.save(dir).await?;
        Ok(identity)
    }

    fn resume(stored: Self, id: u32, log: &Log) -> io::Result<Self> {
        if stored.node.id != id {
            return Err(io::Error::other(format!(
                "the data directory belongs to node {}, but the config says id = {id}. Correct id \
                 or data_dir",
                stored.node.id
            )));
        }
        if LogStore::owner_of(log)? != Some(stored.node) {
            return Err(io::Error::other(format!(
                "the log of node {id} is missing, or is another node's; has log_dir changed? \
                 {REFILL}"
            )));
        }
        Ok(Self { epoch: stored.epoch + 1, ..stored })
    }

    pub async fn save(&self, dir: &DataDir) -> io::Result<()> {
        dir.save_identity(&encode(self)).await.map_err(io::Error::other)
    }
}
