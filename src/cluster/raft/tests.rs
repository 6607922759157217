//! openraft's own suites, on our runtime and our storage.

use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use tempfile::TempDir;

use super::membership::NodeId;
use super::runtime::CoreRuntime;
use super::{LogStore, Types};
use crate::cluster::archive::Archive;
use crate::cluster::image::Image;
use crate::cluster::machine::Machine;
use crate::cluster::outbox::Outbox;
use crate::storage::{DataDir, Log, LogOptions, Snapshots};

impl From<u64> for NodeId {
    fn from(id: u64) -> Self {
        Self { id: id as u32, incarnation: 0 }
    }
}

/// A log prepares segments in the background, so its folder has to outlive the executor.
struct OnDisk<'a>(&'a TempDir);

impl StoreBuilder<Types, LogStore, Machine> for OnDisk<'_> {
    async fn build(&self) -> Result<((), LogStore, Machine), StorageError<Types>> {
        let folder = TempDir::new_in(self.0).unwrap().keep();
        let dir = DataDir::open(&folder, None).await.unwrap();
        let options = LogOptions { segment_bytes: 1 << 20, compress: true };
        let log = Log::open(&dir, options).await.unwrap();
        let archive = Archive::new(Snapshots::open(&dir, 2).await.unwrap());
        let node = NodeId::default();
        let machine = Machine::new(Image::default(), Outbox::new(node, 1), archive, Vec::new());
        Ok(((), LogStore::new(log, node), machine))
    }
}

#[test]
fn storage_passes_openrafts_suite() {
    let temp = TempDir::new().unwrap();
    crate::runtime::block_on(Suite::test_all(OnDisk(&temp))).unwrap();
}

#[test]
fn runtime_passes_openrafts_suite() {
    openraft_rt::testing::Suite::<CoreRuntime>::test_all();
}
