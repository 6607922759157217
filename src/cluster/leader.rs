//! Who leads, as far as this node knows.

use openraft::async_runtime::watch::WatchReceiver;
use tokio::sync::watch;

use super::raft::Raft;
use super::raft::membership::{Member, NodeId};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Leader {
    pub node: NodeId,
    pub term: u64,
    pub member: Member,
}

/// openraft's own metrics change with every entry. This changes only with the leader.
#[derive(Default)]
pub struct LeaderWatch(watch::Sender<Option<Leader>>);

impl LeaderWatch {
    pub async fn follow(&self, raft: &Raft) -> ! {
        let mut metrics = raft.server_metrics();
        loop {
            self.0.send_if_modified(|known| {
                let metrics = metrics.borrow_and_update();
                let members = metrics.membership_config.membership().members();
                let term = metrics.vote.leader_id().term;
                // The vote shown is the last one on disk, which may be about an earlier leader.
                let leader = metrics.current_leader.filter(|_| metrics.vote.is_committed());
                let leader = leader.and_then(|node| Some((node, term, members.get(&node)?)));
                if leader == known.as_ref().map(|known| (known.node, known.term, &known.member)) {
                    return false;
                }
                *known = leader.map(|(node, term, member)| Leader {
                    node,
                    term,
                    member: member.clone(),
                });
                true
            });
            if metrics.changed().await.is_err() {
                std::future::pending::<!>().await;
            }
        }
    }

    pub fn get(&self) -> Option<Leader> {
        self.0.borrow().clone()
    }

    pub async fn known(&self) -> Leader {
        self.until(|leader| leader.cloned()).await
    }

    /// Waits until `node` leads.
    pub async fn elected(&self, node: NodeId) -> Leader {
        self.until(|leader| leader.filter(|leader| leader.node == node).cloned()).await
    }

    pub async fn replaced(&self, old: &Leader) {
        self.until(|leader| (leader != Some(old)).then_some(())).await;
    }

    pub async fn until<T>(&self, found: impl Fn(Option<&Leader>) -> Option<T>) -> T {
        let mut leader = self.0.subscribe();
        loop {
            if let Some(value) = found(leader.borrow_and_update().as_ref()) {
                return value;
            }
            leader.changed().await.expect("we hold the sender");
        }
    }
}
