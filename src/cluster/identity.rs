//! Who a data directory belongs to.

use serde::{Deserialize, Serialize};

use super::Error;
use super::raft::entry::{decode, encode};
use super::raft::membership::NodeId;
use crate::runtime;
use crate::storage::DataDir;

/// Drawn by the founder. Nodes of different clusters refuse each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterId(u128);

impl ClusterId {
    pub fn random() -> Self {
        Self(runtime::random())
    }
}

/// A stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub node: NodeId,
    /// Counts this incarnation's starts.
    pub epoch: u64,
    pub cluster: Option<ClusterId>,
    /// Other voters hold the data too. Such a node may refill from them, and never founds.
    pub has_peers: bool,
}

impl Identity {
    pub fn new(id: u32) -> Self {
        let node = NodeId { id, incarnation: runtime::random() };
        Self { node, epoch: 0, cluster: None, has_peers: false }
    }

    pub async fn load(dir: &DataDir) -> Result<Option<Self>, Error> {
        Ok(dir.load_identity().await?.as_deref().map(decode).transpose()?)
    }

    pub async fn save(&self, dir: &DataDir) -> Result<(), Error> {
        Ok(dir.save_identity(&encode(self)).await?)
    }
}
