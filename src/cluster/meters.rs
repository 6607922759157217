//! What the Raft core measures.

use std::sync::Arc;

use super::{Replica, govern};
use crate::runtime;
use crate::shard::link::RaftMeters;

pub fn read(replica: &Replica) -> Arc<RaftMeters> {
    let (log_write_us, log_write_bytes) = replica.log.writes();
    Arc::new(RaftMeters {
        log_write_us,
        log_write_bytes,
        snapshot_us: replica.machine.archive.save_us.read(),
        election_us: replica.election_us.read(),
        entry_commands: replica.machine.entry_commands.read(),
        nodes: govern::topology(replica).nodes,
    })
}

/// For each new leader, how long this node knew of none.
pub async fn time_elections(replica: &Replica) -> ! {
    let mut term = None;
    loop {
        let since = runtime::now();
        let leader = replica.leader.known().await;
        if term.replace(leader.term) != Some(leader.term) {
            replica.election_us.record_us(runtime::now() - since);
        }
        replica.leader.replaced(&leader).await;
    }
}
