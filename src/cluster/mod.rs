//! The Raft core: orders every write in the cluster, applies it, and feeds the shards.

mod archive;
mod compaction;
mod duties;
mod expiry;
mod failover;
mod formation;
mod forwarding;
mod identity;
mod image;
mod joining;
mod leader;
mod leases;
mod machine;
mod outbox;
mod peer;
mod proposer;
mod raft;
mod replica;

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use futures_util::TryFutureExt;
use tokio::sync::{mpsc, watch};

use self::archive::Archive;
use self::identity::Identity;
use self::machine::Machine;
use self::outbox::Outbox;
use self::peer::{Credentials, Dialer, Network};
use self::raft::{Fatal, LogStore, Raft};
use self::replica::Replica;
use crate::config::Config;
use crate::runtime::{self, BoundSocket, Listener};
use crate::shard::link::{Link, Proposal, RaftStatus, Report, ToShard};
use crate::storage::{self, DataDir, Log, LogOptions, Snapshots};

const PROPOSALS_PER_SHARD: usize = 16;
const INBOX_MESSAGES: usize = 64;
const PATIENCE_MIN: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] storage::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the node stops, and recovers from its disk at the next start: {0}")]
    Raft(String),
}

impl From<Fatal> for Error {
    fn from(fatal: Fatal) -> Self {
        Self::Raft(fatal.to_string())
    }
}

/// The Raft core's ends of its channels to the shards.
pub struct Hub {
    proposals: mpsc::Receiver<Proposal>,
    reports: mpsc::Receiver<Report>,
    shards: Vec<mpsc::Sender<ToShard>>,
    status: watch::Sender<RaftStatus>,
    snapshot_requests: mpsc::Receiver<()>,
}

impl Hub {
    pub fn new(shard_count: usize) -> (Self, Vec<Link>) {
        let (proposal_sender, proposals) = mpsc::channel(shard_count * PROPOSALS_PER_SHARD);
        let (report_sender, reports) = mpsc::channel(shard_count);
        let (snapshot_sender, snapshot_requests) = mpsc::channel(1);
        let status = watch::Sender::default();
        let link = |_| {
            let (sender, inbox) = mpsc::channel(INBOX_MESSAGES);
            let link = Link {
                proposals: proposal_sender.clone(),
                reports: report_sender.clone(),
                inbox,
                status: status.subscribe(),
                snapshot_requests: snapshot_sender.clone(),
            };
            (sender, link)
        };
        let (shards, links) = (0..shard_count).map(link).unzip();
        (Self { proposals, reports, shards, status, snapshot_requests }, links)
    }
}

/// Runs this node's part of the cluster until `stop` is ready or something fails for good.
pub async fn run(
    config: Config,
    secret: Option<Vec<u8>>,
    peer_socket: Option<BoundSocket>,
    hub: Hub,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let Hub { proposals, reports, shards, status, snapshot_requests } = hub;
    let dir = DataDir::open(&config.data_dir, config.log_dir.as_deref()).await?;
    let storage = &config.storage;
    let options =
        LogOptions { segment_bytes: storage.segment_mib << 20, compress: storage.compress };
    let log = Log::open(&dir, options).await?;
    let archive = Archive::new(Snapshots::open(&dir, storage.snapshots_kept).await?);
    let has_snapshots = !archive.snapshots.list().is_empty();
    let identity = Identity::assume(config.id, &dir, &log, has_snapshots).await?;
    let Identity { node, epoch, cluster } = identity;

    let image = archive.restore(log.purged()).await?;
    let machine = Machine::new(image, Outbox::new(node, epoch), archive, shards);
    machine.tell_all(|| ToShard::Reset(machine.image().state.clone())).await;

    let credentials = Credentials {
        node,
        cluster: Cell::new(cluster),
        secret: secret.unwrap_or_default(),
        patience: PATIENCE_MIN.max(Duration::from_millis(3 * config.cluster.election_timeout_ms)),
    };
    let configured = config.members.iter().map(|member| (member.id, member.peer.to_string()));
    let dialer = Rc::new(Dialer::new(credentials, configured.collect()));
    let (network, store) = (Network(dialer.clone()), LogStore::new(log.clone(), node));
    let raft = Raft::new(node, raft::settings(&config.cluster), network, store, machine.clone());
    let raft = raft.await.map_err(|error| Error::Raft(error.to_string()))?;

    let replica = Rc::new(Replica {
        node,
        config,
        raft,
        log,
        machine,
        dialer,
        leader: Default::default(),
        role: Cell::new(None),
        suspecting: Default::default(),
        status,
        proposal_bytes: Cell::new(None),
    });
    if let Some(socket) = peer_socket {
        runtime::spawn(peer::serve(replica.clone(), Listener::new(socket)));
    }
    spawn(&replica, async |replica| replica.leader.follow(&replica.raft).await);
    spawn(&replica, async |replica| forwarding::run(replica, proposals).await);
    spawn(&replica, async |replica| leases::run(replica, reports).await);
    spawn(&replica, duties::run);

    let formed = formation::run(&replica, &dir, identity);
    let ended = tokio::select! {
        biased;
        () = stop => Ok(()),
        Err(error) = formed.err_into() => Err(error),
        Err(fatal) = compaction::run(&replica, snapshot_requests) => Err(fatal.into()),
    };
    failover::hand_over(&replica).await;
    ended
}

/// A task of its own is polled only for its own wake-ups.
fn spawn<T>(replica: &Rc<Replica>, task: impl AsyncFnOnce(&Replica) -> T + 'static) {
    let replica = replica.clone();
    runtime::spawn(async move { drop(task(&replica).await) });
}
