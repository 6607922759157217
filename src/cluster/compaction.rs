//! When to take a snapshot, and how much log to keep.

use std::time::Duration;

use tokio::sync::mpsc;

use super::Replica;
use super::raft::Fatal;
use crate::runtime;

const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// Stored size of a znode beyond its data, roughly. It only scales the time between snapshots.
const BYTES_PER_ZNODE: u64 = 100;

pub async fn run(replica: &Replica, mut requests: mpsc::Receiver<()>) -> Result<!, Fatal> {
    let storage = &replica.config.storage;
    let (mut stored_at_snapshot, mut accepted_at_snapshot) = (0, 0);
    // The index that a snapshot has to reach. openraft ignores a trigger while it is making one.
    let mut wanted = None;
    loop {
        let requested = runtime::timeout(CHECK_INTERVAL, requests.recv()).await == Ok(Some(()));
        replica.metrics().running_state?;

        // At least as much log as state between snapshots, so that they cost a fixed share of IO.
        let counts = replica.machine.image().state.counts();
        let state_bytes = counts.data_bytes + counts.nodes * BYTES_PER_ZNODE;
        // What is stored fills the disk, and what was accepted has to be replayed at a start.
        let (stored, accepted) = (replica.log.appended_bytes(), replica.log.accepted_bytes());
        let growth = (stored - stored_at_snapshot).max(accepted - accepted_at_snapshot);
        let due = growth >= state_bytes.max(storage.snapshot_log_mib << 20);
        let saved = replica.machine.archive.snapshots.list();
        wanted.take_if(|wanted| saved.first().is_some_and(|newest| newest.index >= *wanted));
        if requested || (due && wanted.is_none()) {
            (stored_at_snapshot, accepted_at_snapshot) = (stored, accepted);
            wanted = replica.machine.image().applied.map(|applied| applied.index);
        }
        if wanted.is_some() {
            replica.raft.trigger().snapshot().await?;
        }

        // The log reaches back to the oldest snapshot that we keep, in case newer ones rot.
        if let Some(oldest) = saved.get(storage.snapshots_kept - 1)
            && replica.log.purged().is_none_or(|purged| purged.index < oldest.index)
        {
            replica.raft.trigger().purge_log(oldest.index).await?;
        }
        replica.refresh_status();
    }
}
