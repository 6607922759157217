//! openraft's own suites, on our runtime and our storage.

use std::collections::BTreeSet;

use openraft::StorageError;
use openraft::membership::{QuorumSet, RaftMembership, RaftMembershipEdit};
use openraft::testing::log::{StoreBuilder, Suite};
use tempfile::TempDir;

use super::membership::{Edit, Member, Membership, NodeId};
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

struct OnDisk;

impl StoreBuilder<Types, LogStore, Machine, TempDir> for OnDisk {
    async fn build(&self) -> Result<(TempDir, LogStore, Machine), StorageError<Types>> {
        let temp = TempDir::new().unwrap();
        let dir = DataDir::open(temp.path(), None).await.unwrap();
        let options = LogOptions { segment_bytes: 1 << 20, compress: true };
        let log = Log::open(&dir, options).await.unwrap();
        let archive = Archive::new(Snapshots::open(&dir, 2).await.unwrap());
        let node = NodeId::default();
        let machine = Machine::new(Image::default(), Outbox::new(node, 1), archive, Vec::new());
        Ok((temp, LogStore::new(log, node), machine))
    }
}

#[test]
fn storage_passes_openrafts_suite() {
    crate::runtime::block_on(Suite::test_all(OnDisk)).unwrap();
}

#[test]
fn runtime_passes_openrafts_suite() {
    openraft::async_runtime::testing::Suite::<CoreRuntime>::test_all();
}

fn edited(membership: &Membership, edit: Edit) -> Membership {
    edit.apply(membership, false).unwrap()
}

fn voters(membership: &Membership) -> Vec<NodeId> {
    membership.write_quorum_set().ids().collect()
}

#[test]
fn a_cluster_is_formed_once_every_founding_voter_is_promoted() {
    let mut membership =
        Membership::founded_by(1.into(), Member::default(), BTreeSet::from([2, 3]));
    for id in [2, 3] {
        membership = edited(&membership, Edit::Admit(id.into(), Member::default()));
        assert!(!membership.is_formed());
        membership = edited(&membership, Edit::Promote(id.into()));
    }
    assert!(membership.is_formed());
    assert_eq!(voters(&membership), [1, 2, 3].map(NodeId::from));
}

#[test]
fn a_new_incarnation_replaces_the_old_voter_through_a_joint_step() {
    let [a, b, old] = [1, 2, 3].map(NodeId::from);
    let new = NodeId { incarnation: 9, ..old };
    let members = std::collections::BTreeMap::from([a, b, old].map(|id| (id, Member::default())));
    let before = edited(&members.into(), Edit::Admit(new, Member::default()));
    assert_eq!(voters(&before), [a, b, old]);

    let after = edited(&before, Edit::Promote(new));
    assert!(!before.supports_direct_transition_to(&after));
    let joint = before.joint_with(&after);
    assert!(!joint.write_quorum_set().is_quorum([a, new].iter()));
    assert!(joint.write_quorum_set().is_quorum([a, b].iter()));
    assert_eq!(edited(&joint, Edit::Complete), after);
    assert_eq!(after.node_ids().collect::<Vec<_>>(), [a, b, new]);
}
