//! The leader's side of membership: admitting nodes, and promoting those that have caught up.

use std::convert::Infallible;
use std::time::Duration;

use openraft::Instant as _;

use super::Replica;
use super::peer::message::Admission;
use super::raft::membership::{Edit, Member, NodeId};
use crate::runtime;

const PROMOTION_CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub async fn admit(replica: &Replica, node: NodeId, member: Member) -> Admission {
    let not_now = |reason: &str| Admission::NotNow(reason.to_owned());
    let leader = match replica.leader.get() {
        Some(leader) => leader,
        None => {
            return not_now("it has no leader, and needs a majority of its voters to elect one");
        }
    };
    if leader.node != replica.node {
        return leader
            .member
            .peer
            .map_or_else(|| not_now("its leader has no address"), Admission::AskLeader);
    }

    let metrics = replica.metrics();
    let membership = metrics.committed_membership_config.membership();
    let listed = membership.members().get(&node);
    if listed.is_some_and(|listed| (&listed.peer, &listed.client) == (&member.peer, &member.client))
    {
        return Admission::Granted;
    }
    let mut namesakes = membership.with_id(node.id).map(|(other, _)| other).peekable();
    if namesakes.peek().is_none() && replica.config.members.iter().all(|other| other.id != node.id)
    {
        return not_now("neither the cluster nor its leader's config lists this node's id");
    }
    let answers = |other: &NodeId| {
        let heard = metrics.heartbeat.as_ref().and_then(|heard| *heard.get(other)?);
        *other == replica.node || heard.is_some_and(|heard| heard.elapsed() < replica.patience())
    };
    if namesakes.any(|other| *other != node && answers(other)) {
        return not_now("another node with the same id is running");
    }
    match change(replica, Edit::Admit(node, member)).await {
        Ok(()) => {
            tracing::info!(node = node.id, "admitted a node");
            Admission::Granted
        }
        Err(reason) => Admission::NotNow(reason),
    }
}

pub async fn promote(replica: &Replica) -> Infallible {
    loop {
        let target = replica.metrics().local_committed;
        runtime::sleep(PROMOTION_CHECK_INTERVAL).await;
        let metrics = replica.metrics();
        let membership = metrics.membership_config.membership();
        let mut progress = metrics.replication.iter().flatten();
        let ready = progress.find(|(node, matched)| {
            membership.is_promotable(node) && matched.is_some() && **matched >= target
        });
        // Whatever fails is tried again on the next round.
        if membership.is_changing() {
            change(replica, Edit::Complete).await.ok();
        } else if let Some((&node, _)) = ready
            && change(replica, Edit::Promote(node)).await.is_ok()
        {
            tracing::info!(node = node.id, "promoted a node to voter");
        }
    }
}

async fn change(replica: &Replica, edit: Edit) -> Result<(), String> {
    match runtime::timeout(2 * replica.patience(), replica.raft.change_membership(edit, false))
        .await
    {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(error)) if error.forward_to_leader().is_none() => {
            Err("another change of membership is under way".into())
        }
        _ => Err("its leader has no quorum".into()),
    }
}
