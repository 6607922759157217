//! Moves leadership on purpose: to the preferred zone, to a higher priority, or off a node that
//! is about to stop.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use openraft::RaftMetrics;

use super::{check_quorum, roll_call};
use crate::cluster::Replica;
use crate::cluster::leader::Leader;
use crate::cluster::raft::Types;
use crate::cluster::raft::membership::{Membership, NodeId};
use crate::runtime;

const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// A node must keep up for this long before leadership returns to it, so that it does not flap.
const PROBATION: Duration = Duration::from_secs(4);

/// The greater is the better leader.
fn rank(membership: &Membership, node: &NodeId) -> Option<(bool, u32)> {
    let member = membership.members().get(node).filter(|_| membership.may_lead(node))?;
    let preferred = &membership.roster.preferred_zone;
    Some((preferred.is_some() && member.zone == *preferred, member.priority))
}

pub async fn run(replica: &Replica) -> ! {
    let mut healthy_since: BTreeMap<NodeId, Instant> = BTreeMap::new();
    loop {
        let (healthy, now) = (replica.keeping_up(CHECK_INTERVAL).await, runtime::now());
        healthy_since =
            healthy.iter().map(|node| (*node, *healthy_since.get(node).unwrap_or(&now))).collect();

        let present = replica.metrics().membership_config;
        let rank = |node: &NodeId| rank(present.membership(), node);
        let own = rank(&replica.node);
        let proven =
            healthy_since.iter().filter(|(_, since)| own.is_none() || now >= **since + PROBATION);
        let best = proven.map(|(node, _)| *node).max_by_key(rank);
        if let Some(best) = best.filter(|best| rank(best) > own)
            && roll_call(replica, |up| check_quorum(present.membership(), up)).await.is_ok()
        {
            tracing::info!(node = best.id, "passing leadership to a better placed node");
            transfer(replica, best).await;
            healthy_since.clear();
        }
    }
}

/// The best other voter that answers this leader.
pub fn successor(replica: &Replica) -> Option<NodeId> {
    successor_among(replica, |_| true)
}

pub fn successor_among(replica: &Replica, wanted: impl Fn(&NodeId) -> bool) -> Option<NodeId> {
    let metrics = replica.metrics();
    let membership = metrics.membership_config.membership();
    let matched = |node: &NodeId| metrics.replication.as_ref().and_then(|all| *all.get(node)?);
    let others = replica.reachable().into_iter().filter(|node| *node != replica.node);
    let eligible = others.filter(|node| membership.may_lead(node) && wanted(node));
    eligible.max_by_key(|node| (matched(node) >= metrics.local_committed, rank(membership, node)))
}

/// Writes pause while a successor catches up, so it gets the chance to do that beforehand.
pub async fn catches_up(replica: &Replica, node: NodeId) -> bool {
    let committed = replica.metrics().local_committed;
    let holds_it = |metrics: &RaftMetrics<Types>| {
        let matched = metrics.replication.as_ref().and_then(|all| all.get(&node));
        matched.is_none_or(|matched| *matched >= committed)
    };
    replica.raft.wait(Some(replica.patience())).metrics(holds_it, "").await.is_ok()
}

/// Returns whether another node has taken over.
pub async fn transfer(replica: &Replica, successor: NodeId) -> bool {
    let Some(Leader { term, node, .. }) = replica.leader.get() else { return false };
    let next = |leader: Option<&Leader>| leader.filter(|it| it.term > term).map(|it| it.node);
    node != replica.node
        || replica.raft.trigger().transfer_leader(successor).await.is_ok()
            && runtime::timeout(replica.patience(), replica.leader.until(next))
                .await
                .is_ok_and(|next| next != replica.node)
}
