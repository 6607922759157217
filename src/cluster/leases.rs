//! Carries signs of life to the leader, and decides whether this node may serve.
//!
//! Both rest on one exchange: a leader that a quorum has just confirmed answers this node.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use openraft::ReadPolicy;
use tokio::sync::mpsc;

use super::Replica;
use super::hub::VersionRequest;
use super::leader::Leader;
use super::peer::Peer;
use super::peer::message::{Renewal, Request};
use super::raft::LogId;
use super::raft::membership::NodeId;
use crate::runtime;
use crate::shard::link::{Report, Role, ToShard};
use crate::state::SessionId;

/// With nothing to report, a node still asks this often whether the leader is there.
const PROBE_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_DELAY: Duration = Duration::from_millis(10);

const STALL_PATIENCES: u32 = 5;

/// The leader's side. `None` if this node cannot prove that it leads a formed cluster.
pub async fn grant(replica: &Replica, caller: NodeId, sessions: &[SessionId]) -> Option<Renewal> {
    // A lease needs a quorum's answer to something sent after the report. Any later leader is
    // then elected later still, and gives every session a full timeout. A probe promises nothing.
    let proof = if sessions.is_empty() { ReadPolicy::LeaseRead } else { ReadPolicy::ReadIndex };
    let grant = async {
        let barrier = replica.raft.get_read_linearizer(proof).await.ok()?;
        let confirmed = barrier.read_log_id();
        let (term, committed_index) = (confirmed.committed_leader_id().term, confirmed.index());
        // Only a refusal, or an earlier leader's expiry, can depend on entries that await apply.
        // So sessions keep their leases while a lengthy write is being applied.
        let is_in_term =
            replica.machine.image().applied.is_some_and(|at| at.leader_id.term == term);
        let mut refused = if is_in_term {
            restart_timers(replica, term, sessions).await?
        } else {
            sessions.to_vec()
        };
        if !is_in_term || !refused.is_empty() {
            barrier.await_ready(&replica.raft).await.ok()?;
            refused = restart_timers(replica, term, &refused).await?;
        }
        let removed =
            !replica.metrics().membership_config.membership().members().contains_key(&caller);
        let is_formed = replica.machine.image().membership.membership().is_formed();
        is_formed.then_some(Renewal { refused, committed_index, removed })
    };
    runtime::timeout(replica.patience(), grant).await.ok()?
}

/// Returns the sessions that have ended or are about to, or `None` if `term` is over.
async fn restart_timers(
    replica: &Replica,
    term: u64,
    sessions: &[SessionId],
) -> Option<Vec<SessionId>> {
    let mut refused = Vec::new();
    for slice in sessions.chunks(1024) {
        {
            let mut timers = replica.machine.timers.borrow_mut();
            let timers = timers.as_mut().filter(|timers| timers.term == term)?;
            let (now, state) = (runtime::now(), &replica.machine.image().state);
            refused.extend(slice.iter().filter(|session| !timers.renew(now, **session, state)));
        }
        runtime::yield_if_needed().await;
    }
    Some(refused)
}

pub async fn run(replica: &Replica, mut reports: mpsc::Receiver<Report>) -> ! {
    let mut reporter = Reporter::new(replica);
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
        if reporter.confirm(&leader, &renewal).await || renewal.removed {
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

pub async fn lend_versions(replica: &Replica, mut requests: mpsc::Receiver<VersionRequest>) {
    while let Some(VersionRequest { barrier, reply }) = requests.recv().await {
        // No session has id 0, but a report of one makes the leader ask its quorum.
        let catch_up = async {
            let (_, renewal) = Reporter::new(replica).renew(vec![0]).await?;
            has_applied(replica, renewal.committed_index, replica.patience()).await.then_some(())
        };
        if !barrier || catch_up.await.is_some() {
            reply.send(replica.machine.whole_image().await).ok();
        }
    }
}

async fn has_applied(replica: &Replica, index: u64, patience: Duration) -> bool {
    replica.raft.wait(Some(patience)).applied_index_at_least(Some(index), "").await.is_ok()
}

struct Reporter<'a> {
    replica: &'a Replica,
    link: Option<(Leader, Peer)>,
    confirmed_at: Instant,
    /// While apply is behind the leader's commits: where it stands, and since when.
    stuck: Option<(Option<LogId>, Instant)>,
}

impl<'a> Reporter<'a> {
    fn new(replica: &'a Replica) -> Self {
        Self { replica, link: None, confirmed_at: runtime::now(), stuck: None }
    }

    /// A node whose disk or replication hangs would serve ever older data, and fire no watch.
    fn has_stalled(&mut self, committed_index: u64) -> bool {
        let (applied, now) = (self.replica.machine.image().applied, runtime::now());
        let is_behind = applied.is_none_or(|applied| applied.index < committed_index);
        let earlier = self.stuck.filter(|(at, _)| *at == applied);
        self.stuck = is_behind.then(|| earlier.unwrap_or((applied, now)));
        self.stuck.is_some_and(|(_, since)| now > since + STALL_PATIENCES * self.replica.patience())
    }

    async fn renew(&mut self, sessions: Vec<SessionId>) -> Option<(Leader, Renewal)> {
        let replica = self.replica;
        let leader = runtime::timeout(PROBE_INTERVAL, replica.leader.known()).await.ok()?;
        let ask = async {
            if leader.node == replica.node {
                return grant(replica, replica.node, &sessions).await;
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
        replica.note_removal(renewal.removed);
        if self.has_stalled(renewal.committed_index) && replica.role.borrow().is_some() {
            tracing::warn!("no write arrives from the leader, so this node stops serving");
            self.announce(None).await;
        }
        if !renewal.removed
            && replica.role.borrow().is_none()
            && !has_applied(replica, renewal.committed_index, PROBE_INTERVAL).await
        {
            return false;
        }
        let role = role_under(replica, leader).filter(|_| !renewal.removed);
        self.announce(role).await;
        role.is_some()
    }

    /// Clients stay through an election, and are sent elsewhere when it takes too long.
    async fn doubt(&self) {
        let role = *self.replica.role.borrow();
        match role {
            Some(_) if runtime::now() > self.confirmed_at + 2 * self.replica.patience() => {
                tracing::warn!("no leader with a quorum answers, so this node stops serving");
                self.announce(None).await;
            }
            Some(Role::Leader) => self.announce(Some(Role::Follower)).await,
            _ => {}
        }
    }

    async fn announce(&self, role: Option<Role>) {
        if self.replica.role.send_replace(role) == role {
            return;
        }
        if let Some(role) = role {
            tracing::info!(?role, "serving");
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
