//! Asks who is up right now. A node that died a moment ago still counts as reachable, and a change
//! that relied on it would stop the cluster.

use std::collections::BTreeSet;

use openraft::{Instant as _, RaftMetrics};

use crate::cluster::Replica;
use crate::cluster::raft::Types;
use crate::cluster::raft::membership::NodeId;
use crate::runtime;

/// Returns as soon as the nodes that answer a new heartbeat pass `check`, and otherwise its last
/// refusal. This node is among them.
pub async fn roll_call<E>(
    replica: &Replica,
    check: impl Fn(&BTreeSet<NodeId>) -> Result<(), E>,
) -> Result<(), E> {
    let called = runtime::now();
    let answered = |metrics: &RaftMetrics<Types>| -> BTreeSet<NodeId> {
        let waited = runtime::now() - called;
        let heard = metrics.heartbeat.iter().flatten();
        let since = heard.filter(|(_, sent)| sent.is_some_and(|sent| sent.elapsed() <= waited));
        since.map(|(node, _)| *node).chain([replica.node]).collect()
    };
    replica.raft.trigger().heartbeat().await.ok();
    let suffice = |metrics: &RaftMetrics<Types>| check(&answered(metrics)).is_ok();
    match replica.raft.wait(Some(replica.patience())).metrics(suffice, "").await {
        Ok(_) => Ok(()),
        Err(_) => check(&answered(&replica.metrics())),
    }
}
