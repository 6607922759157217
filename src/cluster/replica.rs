//! What the tasks on the Raft core share.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use openraft::async_runtime::watch::WatchReceiver;
use openraft::{Instant as _, RaftMetrics};
use tokio::sync::{Mutex, watch};

use super::leader::LeaderWatch;
use super::machine::Machine;
use super::peer::Dialer;
use super::raft::membership::NodeId;
use super::raft::{Raft, Types};
use crate::config::Config;
use crate::shard::link::{RaftStatus, Role};
use crate::storage::Log;

pub struct Replica {
    pub node: NodeId,
    pub config: Config,
    pub raft: Raft,
    pub log: Log,
    pub machine: Machine,
    pub dialer: Rc<Dialer>,
    pub leader: LeaderWatch,
    /// `None` while the node does not serve.
    pub role: Cell<Option<Role>>,
    /// Held while we look into whether the leader has died.
    pub suspecting: Mutex<()>,
    pub status: watch::Sender<RaftStatus>,
    /// The last, least and greatest size of a proposed batch.
    pub proposal_bytes: Cell<Option<[usize; 3]>>,
}

impl Replica {
    /// How long anything that involves a peer may show no progress.
    pub fn patience(&self) -> Duration {
        self.dialer.credentials.patience
    }

    pub fn metrics(&self) -> RaftMetrics<Types> {
        self.raft.metrics().borrow_watched().clone()
    }

    pub fn count_proposal(&self, bytes: usize) {
        let [_, least, most] = self.proposal_bytes.get().unwrap_or([bytes; 3]);
        self.proposal_bytes.set(Some([bytes, least.min(bytes), most.max(bytes)]));
    }

    pub fn refresh_status(&self) {
        let metrics = self.metrics();
        let membership = metrics.membership_config.membership();
        let followers =
            || metrics.heartbeat.iter().flatten().filter(|(node, _)| **node != self.node);
        let synced = |votes: bool| {
            let answering = followers()
                .filter(|(_, heard)| heard.is_some_and(|at| at.elapsed() < self.patience()));
            answering.filter(|(node, _)| membership.votes(node) == votes).count()
        };
        let (purged, last) = (self.log.purged(), self.log.last());
        let snapshots = self.machine.archive.snapshots.list();
        self.status.send_replace(RaftStatus {
            role: self.role.get(),
            leader: metrics.current_leader.map(|leader| leader.id),
            term: metrics.current_term,
            voters: self.raft.voter_ids().count(),
            learners: followers().count(),
            synced_followers: synced(true),
            synced_observers: synced(false),
            first_log_index: purged.map_or(0, |purged| purged.index + 1),
            first_log_term: purged.map_or(0, |purged| purged.term),
            last_log_index: last.or(purged).map_or(0, |last| last.index),
            last_log_term: last.or(purged).map_or(0, |last| last.term),
            committed_index: metrics.local_committed.map_or(0, |at| at.index),
            applied_index: metrics.last_applied.map_or(0, |at| at.index),
            snapshot_index: snapshots.first().map_or(0, |newest| newest.index),
            log_bytes: self.log.bytes_on_disk(),
            snapshot_bytes: snapshots.iter().map(|saved| saved.bytes).sum(),
            proposal_bytes: self.proposal_bytes.get(),
        });
    }
}
