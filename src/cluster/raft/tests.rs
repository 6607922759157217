//! openraft's own suites, on our runtime and our storage.

use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use tempfile::TempDir;

use super::membership::NodeId;
use super::runtime::CoreRuntime;
use super::{LogStore, Types};
use crate::cluster::machine::Machine;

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
        let (machine, log) = Machine::in_folder(&folder).await;
        Ok(((), LogStore::new(log, NodeId::default()), machine))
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
