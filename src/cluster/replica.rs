//! What the tasks on the Raft core share.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use openraft::async_runtime::watch::WatchReceiver;
use openraft::{Instant as _, RaftMetrics};
use tokio::sync::{Mutex, mpsc, watch};

use super::Error;
use super::identity::{ClusterId, Identity};
use super::leader::LeaderWatch;
use super::machine::Machine;
use super::outbox::Outbox;
use super::peer::{Certificates, Credentials, Dialer, Network};
use super::proposer::Boarding;
use super::raft::membership::NodeId;
use super::raft::{self, LogStore, Raft, Types};
use super::startup::Files;
use crate::config::Config;
use crate::meters::Histogram;
use crate::runtime;
use crate::shard::link::{RaftStatus, Role, ToShard};
use crate::storage::{DataDir, Log};

const PATIENCE_MIN: Duration = Duration::from_secs(1);

pub struct Replica {
    pub node: NodeId,
    pub config: Config,
    pub raft: Raft,
    pub log: Log,
    pub machine: Machine,
    pub dialer: Rc<Dialer>,
    pub leader: LeaderWatch,
    pub boarding: Boarding,
    /// `None` while the node does not serve.
    pub role: watch::Sender<Option<Role>>,
    pub is_removed: Cell<bool>,
    /// Held while the identity changes.
    pub dir: Mutex<DataDir>,
    /// Held while the leader changes the membership.
    pub amending: Mutex<()>,
    /// Held while we look into whether the leader has died.
    pub suspecting: Mutex<()>,
    pub status: watch::Sender<RaftStatus>,
    /// The last, least and greatest size of a proposed batch.
    pub proposal_bytes: Cell<Option<[usize; 3]>>,
    pub election_us: Histogram,
}

impl Replica {
    pub async fn start(
        config: Config,
        secret: Option<Vec<u8>>,
        Files { dir, identity, log, archive, image }: Files,
        shards: Vec<mpsc::Sender<ToShard>>,
        status: watch::Sender<RaftStatus>,
    ) -> Result<Self, Error> {
        let credentials = Credentials {
            identity: Cell::new(identity),
            seed: image.seed(),
            secret: secret.unwrap_or_default(),
            certificates: match config.cluster.tls.clone() {
                Some(files) => Some(Certificates::load(files).await?),
                None => None,
            },
            patience: PATIENCE_MIN
                .max(Duration::from_millis(3 * config.cluster.election_timeout_ms)),
        };
        let configured = config.members.iter().map(|member| (member.id, member.peer.to_string()));
        let dialer = Rc::new(Dialer::new(credentials, configured.collect()));

        let node = identity.node;
        let outbox = Outbox::new(node, identity.epoch);
        let machine = Machine::new(image, outbox, archive, log.clone(), shards);
        machine.tell_all(|| ToShard::Reset(machine.image().state.clone())).await;
        let network = Network { dialer: dialer.clone(), log: log.clone() };
        let store = LogStore::new(log.clone(), node);
        let raft =
            Raft::new(node, raft::settings(&config.cluster), network, store, machine.clone());
        Ok(Self {
            node,
            raft: raft.await.map_err(|error| Error::Raft(error.to_string()))?,
            config,
            log,
            machine,
            dialer,
            leader: LeaderWatch::default(),
            boarding: Boarding::default(),
            role: watch::Sender::default(),
            is_removed: Cell::default(),
            dir: Mutex::new(dir),
            amending: Mutex::default(),
            suspecting: Mutex::default(),
            status,
            proposal_bytes: Cell::default(),
            election_us: Histogram::default(),
        })
    }

    pub fn identity(&self) -> Identity {
        self.dialer.credentials.identity.get()
    }

    async fn change_identity(&self, change: impl FnOnce(&mut Identity)) -> Result<(), Error> {
        let dir = self.dir.lock().await;
        let mut identity = self.identity();
        change(&mut identity);
        if identity != self.identity() {
            identity.save(&dir).await?;
            self.dialer.credentials.identity.set(identity);
        }
        Ok(())
    }

    /// Ties this node to the cluster that it has `joined`, or else founded, unless it has one.
    pub async fn adopt(&self, joined: Option<ClusterId>) -> Result<(), Error> {
        let tie = |identity: &mut Identity| {
            if identity.cluster.is_none() {
                identity.cluster = Some(joined.unwrap_or_else(ClusterId::random));
                identity.has_peers |= joined.is_some();
            }
        };
        self.change_identity(tie).await
    }

    /// For a leader that is about to give another node a vote.
    pub async fn expect_peers(&self) -> Result<(), Error> {
        self.change_identity(|identity| identity.has_peers = true).await
    }

    /// Keeps the identity's note on whether other voters hold our data.
    pub async fn track_peers(&self) -> Result<!, Error> {
        let mut role = self.role.subscribe();
        loop {
            // Only a node that serves knows the membership to be committed and current.
            if let Some(serving) = { *role.borrow_and_update() } {
                let has_peers =
                    serving != Role::Standalone && self.raft.voter_ids().any(|it| it != self.node);
                self.change_identity(|identity| identity.has_peers = has_peers).await?;
            }
            runtime::timeout(self.patience(), role.changed()).await.ok();
        }
    }

    pub fn note_removal(&self, removed: bool) {
        if self.is_removed.replace(removed) != removed && removed {
            tracing::warn!("this node was removed from its cluster, and waits to be added again");
        }
    }

    /// This node and, if it leads, those that answer it.
    pub fn reachable(&self) -> BTreeSet<NodeId> {
        let heard = self.metrics().heartbeat.into_iter().flatten();
        let lately = heard.filter(|(_, at)| at.is_some_and(|at| at.elapsed() < self.patience()));
        lately.map(|(node, _)| node).chain([self.node]).collect()
    }

    /// Waits, and returns the reachable nodes that now hold what was committed before.
    pub async fn keeping_up(&self, allowed_lag: Duration) -> Vec<NodeId> {
        let committed = self.metrics().local_committed;
        runtime::sleep(allowed_lag).await;
        let matched = self.metrics().replication.unwrap_or_default();
        let keeps_up =
            |node: &NodeId| matched.get(node).is_some_and(|at| at.is_some() && *at >= committed);
        self.reachable().into_iter().filter(keeps_up).collect()
    }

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
        let reachable = self.reachable();
        let synced = |votes| {
            reachable.iter().filter(|it| **it != self.node && membership.votes(it) == votes).count()
        };
        let (purged, last) = (self.log.purged(), self.log.last());
        let snapshots = self.machine.archive.snapshots.list();
        self.status.send_replace(RaftStatus {
            role: *self.role.borrow(),
            cores_max: membership
                .members()
                .get(&self.node)
                .map(|own| own.cores_max.unwrap_or(u32::MAX)),
            leader: metrics.current_leader.map(|leader| leader.id),
            term: metrics.current_term,
            voters: self.raft.voter_ids().count(),
            learners: reachable.len() - 1,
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
            meters: super::meters::read(self),
        });
    }
}
