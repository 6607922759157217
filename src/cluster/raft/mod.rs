//! openraft's view of a node: its types, its runtime, its log and its membership.

pub mod entry;
mod log_store;
pub mod membership;
mod runtime;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use openraft::SnapshotPolicy;
use openraft::impls::{OneshotResponder, leader_id_std};
use openraft::type_config::alias;

pub use self::log_store::LogStore;
use self::membership::{Member, Membership, NodeId};
use super::machine::Machine;
use crate::config;
use crate::storage::Position;

openraft::declare_raft_types!(
    pub Types:
        D = entry::Commands,
        R = (),
        NodeId = NodeId,
        Node = Member,
        LeaderId = leader_id_std::LeaderId<u64, NodeId>,
        Membership = Membership,
        MembershipEdit = Membership,
        Responder<T> = OneshotResponder<Self, T>,
        AsyncRuntime = runtime::CoreRuntime,
);

pub type Raft = openraft::Raft<Types, Machine>;
pub type Entry = alias::EntryOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type StoredMembership = alias::StoredMembershipOf<Types>;
pub type Fatal = openraft::errors::Fatal<Types>;

pub fn log_id(Position { index, term }: Position) -> LogId {
    LogId::new(leader_of(term), index)
}

pub fn position(log_id: &LogId) -> Position {
    Position { index: log_id.index, term: log_id.leader_id.term }
}

/// A term has one leader at most, so the term alone names it.
pub fn leader_of(term: u64) -> alias::CommittedLeaderIdOf<Types> {
    alias::CommittedLeaderIdOf::<Types>::new(term)
}

pub fn settings(cluster: &config::Cluster) -> Arc<openraft::Config> {
    let election_ms = cluster.election_timeout_ms;
    Arc::new(openraft::Config {
        heartbeat_interval: cluster.heartbeat_ms,
        // A follower campaigns after the leader's lease, which is the maximum, plus a draw from
        // this range.
        election_timeout_min: (election_ms / 2).max(cluster.heartbeat_ms + 1),
        election_timeout_max: election_ms,
        enable_pre_vote: Some(true),
        // A leader that cannot hear its followers falls silent, so that they can elect another.
        quorum_loss_probe_interval: Some(2 * election_ms),
        backoff: Some("10ms 20ms ...200ms".into()),
        // Snapshots and trimming go by bytes, which openraft does not count: see `compaction`.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        // Our transport times out on lack of progress instead.
        install_snapshot_timeout: 24 * 60 * 60 * 1000,
        // A follower restored from an old copy of its disk must not stop the leader.
        allow_log_reversion: Some(true),
        max_payload_entries: 4096,
        broadcast_submitted_on_append: Some(true),
        // A slow apply must not keep the Raft loop from sending heartbeats.
        enable_unbounded_state_machine_buffer: Some(true),
        ..openraft::Config::default()
    })
}
