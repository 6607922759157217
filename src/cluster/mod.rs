//! The Raft core: orders every write in the cluster, applies it, and feeds the shards.

mod archive;
mod audit;
mod compaction;
mod duties;
mod error;
mod expiry;
mod failover;
mod formation;
mod forwarding;
mod govern;
mod hub;
mod identity;
mod image;
mod leader;
mod leases;
mod machine;
mod meters;
pub mod offline;
mod outbox;
mod pace;
mod peer;
mod proposer;
mod raft;
mod replica;
mod scout;
mod startup;

use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::try_join;

pub use self::error::Error;
pub use self::hub::{Handle, Hub, Versions};
pub use self::image::Image;
use self::replica::Replica;
pub use self::scout::{a_peer_holds_data, holds_data};
pub use self::startup::seed;
use crate::config::Config;
use crate::limits::DRAIN_TIMEOUT_MS;
use crate::runtime::{self, BoundSocket, Listener, fs};
use crate::shard::link::ToShard;

/// The decoders of what peers send and snapshots hold, for the fuzz targets.
#[doc(hidden)]
pub mod decoders {
    pub use super::image::ImageLoader;
    pub use super::peer::{Channel, Hello, message};
    pub use super::raft::{Types, Vote, entry, log_id, membership};
}

const DISK_RETRY_DELAY: Duration = Duration::from_secs(1);
/// A node that ran out of space waits for this much, so that it does not fail again at once.
const FREE_BYTES_MIN: u64 = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Stopped,
    /// The disk failed. Only what is on it can be trusted, so the process must start anew.
    Restart,
}

/// Runs this node's part of the cluster until `stop` is ready or something fails.
pub async fn run(
    config: Config,
    secret: Option<Vec<u8>>,
    peer_socket: Option<BoundSocket>,
    hub: Hub,
    stop: impl Future<Output = ()>,
) -> Result<Exit, Error> {
    // A disk can fail after the stop was asked for, and both parts below must then see it.
    let stop = stop.shared();
    let failure = match startup::open(&config).await {
        Ok(files) => {
            let shards = hub.shards.clone();
            let failure =
                take_part(config.clone(), secret, peer_socket, hub, files, stop.clone()).await?;
            let Some(failure) = failure else { return Ok(Exit::Stopped) };
            for shard in shards {
                shard.send(ToShard::Serving(None)).await.ok();
            }
            failure
        }
        Err(Error::Storage(error)) if error.is_full() => error.to_string(),
        Err(error) => return Err(error),
    };
    tracing::error!(
        "{failure}. This node stops serving, and starts again when its disks have room"
    );
    tokio::select! {
        biased;
        () = stop => Ok(Exit::Stopped),
        () = room_on_disks(&config) => Ok(Exit::Restart),
    }
}

/// Returns what went wrong with the disk, if that is what ended it.
async fn take_part(
    config: Config,
    secret: Option<Vec<u8>>,
    peer_socket: Option<BoundSocket>,
    hub: Hub,
    files: startup::Files,
    stop: impl Future<Output = ()>,
) -> Result<Option<String>, Error> {
    let Hub {
        proposals,
        reports,
        shards,
        status,
        snapshot_requests,
        errands,
        version_requests,
        ..
    } = hub;
    let log = files.log.clone();
    let replica = match Replica::start(config, secret, files, shards, status).await {
        Ok(replica) => Rc::new(replica),
        Err(error) => {
            return log
                .seal()
                .await
                .map_or_else(|disk| Ok(Some(disk.to_string())), |()| Err(error));
        }
    };
    if let Some(socket) = peer_socket {
        runtime::spawn(peer::serve(replica.clone(), Listener::new(socket)));
    }
    spawn(&replica, async |replica| replica.leader.follow(&replica.raft).await);
    spawn(&replica, async |replica| forwarding::run(replica, proposals).await);
    spawn(&replica, async |replica| govern::errands::run(replica, errands).await);
    spawn(&replica, async |replica| leases::lend_versions(replica, version_requests).await);
    spawn(&replica, duties::run);
    spawn(&replica, failover::hold_back);
    spawn(&replica, proposer::run);
    spawn(&replica, meters::time_elections);

    let identity_kept = try_join(formation::run(&replica), replica.track_peers());
    let hand_over = async || {
        if let Some(successor) = govern::placement::successor(&replica) {
            govern::placement::transfer(&replica, successor).await;
        }
    };
    // Beside the rest, since replies need their leases to the end.
    let stopped = async {
        stop.await;
        hand_over().await;
        runtime::timeout(Duration::from_millis(DRAIN_TIMEOUT_MS), drain(&replica)).await.ok();
    };
    let failure = tokio::select! {
        biased;
        () = stopped => Ok(None),
        never = leases::run(&replica, reports) => match never {},
        diverged = audit::run(&replica) => Err(diverged),
        Err(error) = identity_kept => Ok(Some(error.to_string())),
        Err(fatal) = compaction::run(&replica, snapshot_requests) => {
            replica.machine.defect.take().map_or(Ok(Some(fatal.to_string())), |it| Err(Error::Raft(it)))
        }
    };
    // After a failure, or if leadership has come back during the drain.
    hand_over().await;
    // Sealed, the last write can be told from a torn one if it rots.
    replica.log.seal().await.ok();
    failure
}

/// Waits until the shards have answered all that they had begun, and closed their connections.
async fn drain(replica: &Replica) {
    let (draining, mut drained) = tokio::sync::mpsc::channel(1);
    replica.machine.tell_all(move || ToShard::Stop(draining.clone())).await;
    drained.recv().await;
}

async fn room_on_disks(config: &Config) {
    for directory in std::iter::once(&config.data_dir).chain(&config.log_dir) {
        runtime::sleep(DISK_RETRY_DELAY).await;
        while fs::free_bytes(directory).await.is_ok_and(|free| free < FREE_BYTES_MIN) {
            runtime::sleep(DISK_RETRY_DELAY).await;
        }
    }
}

/// A task of its own is polled only for its own wake-ups.
fn spawn<T>(replica: &Rc<Replica>, task: impl AsyncFnOnce(&Replica) -> T + 'static) {
    let replica = replica.clone();
    runtime::spawn(async move { drop(task(&replica).await) });
}
