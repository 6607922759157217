//! Carries signs of life to the leader, and decides whether this node may serve.
//!
//! Both rest on one exchange: a leader that a quorum has just confirmed answers this node.

use std::convert::Infallible;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use openraft::ReadPolicy;
use tokio::sync::mpsc;

use super::Replica;
use super::leader::Leader;
use super::peer::Peer;
use super::peer::message::{Renewal, Request};
use crate::runtime;
use crate::shard::link::{Report, Role, ToShard};
use crate::state::SessionId;

/// With nothing to report, a node still asks this often whether the leader is there.
const PROBE_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_DELAY: Duration = Duration::from_millis(10);

/// The leader's side. `None` if this node cannot prove that it leads a formed cluster.
pub async fn grant(replica: &Replica, sessions: &[SessionId]) -> Option<Renewal> {
    // A lease needs a quorum's answer to something sent after the report. Any later leader is
    // then elected later still, and gives every session a full timeout. A probe promises nothing.
    let proof = if sessions.is_empty() { ReadPolicy::LeaseRead } else { ReadPolicy::ReadIndex };
    let confirmed = runtime::timeout(replica.patience(), replica.raft.ensure_linearizable(proof));
    let confirmed = confirmed.await.ok()?.ok()?;
    if !replica.machine.image().membership.membership().is_formed() {
        return None;
    }
    let mut refused = Vec::new();
    for slice in sessions.chunks(1024) {
        {
            let mut timers = replica.machine.timers.borrow_mut();
            let timers = timers
                .as_mut()
                .filter(|timers| timers.term == confirmed.committed_leader_id().term)?;
            let (now, state) = (runtime::now(), &replica.machine.image().state);
            refused.extend(slice.iter().filter(|session| !timers.renew(now, **session, state)));
        }
        runtime::yield_if_needed().await;
    }
    Some(Renewal { refused, committed_index: confirmed.index() })
}

pub async fn run(replica: &Replica, mut reports: mpsc::Receiver<Report>) -> Infallible {
    let mut reporter = Reporter { replica, link: None, confirmed_at: runtime::now() };
    let mut waiting: Vec<Report> = Vec::new();
    loop {
        waiting.extend(std::iter::from_fn(|| reports.try_recv().ok()));
        let sessions = waiting.iter().flat_map(|report| &report.sessions).copied().collect();
        let Some((leader, renewal)) = reporter.renew(sessions).await else {
            reporter.doubt().await;
            runtime::sleep(RETRY_DELAY).await;
            continue;
        };
        for Report { shard, .. } in waiting.drain(..) {
            let renewed = ToShard::Renewed { refused: renewal.refused.clone() };
            replica.machine.tell(shard, renewed).await;
        }
        if reporter.confirm(&leader, &renewal).await {
            tokio::select! {
                biased;
                Some(report) = reports.recv() => waiting.push(report),
                () = replica.leader.replaced(&leader) => {}
                () = runtime::sleep(PROBE_INTERVAL) => {}
            }
        } else {
            runtime::sleep(RETRY_DELAY).await;
        }
    }
}

struct Reporter<'a> {
    replica: &'a Replica,
    link: Option<(Leader, Peer)>,
    confirmed_at: Instant,
}

impl Reporter<'_> {
    async fn renew(&mut self, sessions: Vec<SessionId>) -> Option<(Leader, Renewal)> {
        let replica = self.replica;
        let leader = runtime::timeout(PROBE_INTERVAL, replica.leader.known()).await.ok()?;
        let ask = async {
            if leader.node == replica.node {
                return grant(replica, &sessions).await;
            }
            self.link.take_if(|(linked, _)| *linked != leader);
            let dial = || (leader.clone(), replica.dialer.peer(leader.node, &leader.member));
            let (_, peer) = self.link.get_or_insert_with(dial);
            peer.call(&Request::Renew(sessions)).await.ok().flatten()
        };
        let renewal = match select(pin!(ask), pin!(replica.leader.replaced(&leader))).await {
            Either::Left((renewal, _)) => renewal,
            Either::Right(_) => None,
        };
        Some((leader, renewal?))
    }

    /// Returns whether the node serves.
    async fn confirm(&mut self, leader: &Leader, renewal: &Renewal) -> bool {
        let replica = self.replica;
        self.confirmed_at = runtime::now();
        if replica.role.get().is_none() {
            let wait = replica.raft.wait(Some(PROBE_INTERVAL));
            let index = Some(renewal.committed_index);
            if wait.applied_index_at_least(index, "catching up").await.is_err() {
                return false;
            }
        }
        let role = role_under(replica, leader);
        self.announce(role).await;
        role.is_some()
    }

    /// Clients stay through an election, and are sent elsewhere when it takes too long.
    async fn doubt(&self) {
        match self.replica.role.get() {
            Some(_) if runtime::now() > self.confirmed_at + 2 * self.replica.patience() => {
                self.announce(None).await;
            }
            Some(Role::Leader) => self.announce(Some(Role::Follower)).await,
            _ => {}
        }
    }

    async fn announce(&self, role: Option<Role>) {
        if self.replica.role.replace(role) == role {
            return;
        }
        match role {
            Some(role) => tracing::info!(?role, "serving"),
            None => tracing::warn!("no leader with a quorum answers, so this node stops serving"),
        }
        self.replica.refresh_status();
        self.replica.machine.tell_all(|| ToShard::Serving(role)).await;
    }
}

/// `None` for a node that still waits to be promoted, or is no member.
fn role_under(replica: &Replica, leader: &Leader) -> Option<Role> {
    let image = replica.machine.image();
    let membership = image.membership.membership();
    if leader.node == replica.node {
        Some(if membership.members().len() == 1 { Role::Standalone } else { Role::Leader })
    } else if membership.votes(&replica.node) {
        Some(Role::Follower)
    } else {
        membership.members().get(&replica.node)?.watcher.then_some(Role::Observer)
    }
}
