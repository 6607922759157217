//! Replacing a dead leader without waiting for a timeout.

use std::io::ErrorKind;
use std::time::Duration;

use openraft::raft::TransferLeaderRequest;

use super::Replica;
use super::leader::Leader;
use super::raft::membership::NodeId;
use super::raft::{Fatal, Vote};
use crate::runtime;

/// Survivors campaign this far apart, so that their votes rarely split.
const STAGGER: Duration = Duration::from_millis(20);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(3);

/// Called when `node`'s replication link ends, which a killed process does at once.
pub async fn suspect(replica: &Replica, node: NodeId) {
    let Some(leader) = replica.leader.get().filter(|leader| leader.node == node) else { return };
    let Ok(_only_one) = replica.suspecting.try_lock() else { return };
    // Links also end for harmless reasons. Only a port that turns us away proves a death.
    let gone = [ErrorKind::ConnectionRefused, ErrorKind::ConnectionReset, ErrorKind::UnexpectedEof];
    let probe = replica.dialer.peer(node, &leader.member).connect().await;
    if probe.is_err_and(|error| gone.contains(&error.kind())) {
        tokio::select! {
            biased;
            () = replica.leader.replaced(&leader) => {}
            _ = runtime::timeout(replica.patience(), campaign(replica, &leader)) => {}
        }
    }
}

async fn campaign(replica: &Replica, dead: &Leader) -> Result<(), Fatal> {
    // A transfer from the dead leader to itself does nothing but end its lease here. Pre-vote
    // still guards against a mistake: a majority must have lost the leader too.
    let vote = Vote::new_committed(dead.term, dead.node);
    let transfer = TransferLeaderRequest::new(vote, dead.node, None);
    replica.raft.handle_transfer_leader(transfer).await?.ok();

    let ahead =
        replica.raft.voter_ids().filter(|voter| *voter != dead.node && *voter < replica.node);
    runtime::sleep(STAGGER * ahead.count() as u32).await;
    let mut delay = FIRST_RETRY_DELAY;
    loop {
        replica.raft.trigger().elect(true).await?;
        runtime::sleep(delay).await;
        delay *= 2;
    }
}
