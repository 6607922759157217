//! Replacing a dead leader without waiting for a timeout.

use std::io::ErrorKind;
use std::time::Duration;

use openraft::Instant as _;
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
    while may_lead(replica) {
        replica.raft.trigger().elect(true).await?;
        runtime::sleep(delay).await;
        delay *= 2;
    }
    Ok(())
}

fn may_lead(replica: &Replica) -> bool {
    replica.metrics().membership_config.membership().may_lead(&replica.node)
}

/// Keeps a voter of priority 0 out of elections until the others have failed for long. It may be
/// the only one with the whole log: it then wins, passes the log on, and hands over at once.
pub async fn hold_back(replica: &Replica) {
    let mut led_at = runtime::now();
    loop {
        let metrics = replica.metrics();
        let membership = metrics.membership_config.membership();
        if metrics.last_leader_contact.is_some_and(|at| at.elapsed() < replica.patience()) {
            led_at = runtime::now();
        }
        let is_reluctant = membership.votes(&replica.node) && !membership.may_lead(&replica.node);
        let is_needed = runtime::now() > led_at + replica.patience();
        replica.raft.runtime_config().elect(!is_reluctant || is_needed);
        runtime::sleep(replica.patience() / 4).await;
    }
}
