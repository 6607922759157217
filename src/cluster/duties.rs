//! What only the leader does: expiring sessions, reaping znodes, promoting members.

use std::time::Duration;

use openraft::ReadPolicy;
use openraft::impls::OneshotResponder;

use super::Replica;
use super::expiry::Timers;
use super::govern::{joining, placement};
use super::raft::entry::{Commands, Stamp};
use super::raft::leader_of;
use crate::limits::BATCH_BYTES_TARGET;
use crate::runtime;
use crate::state::Command;

const TICK: Duration = Duration::from_millis(100);
/// Sessions or znodes dealt with in one entry, so that a mass expiry lets other writes through.
const SLICE: usize = 256;

pub async fn run(replica: &Replica) -> ! {
    loop {
        let leader = replica.leader.elected(replica.node).await;
        tracing::info!(term = leader.term, "elected leader");
        let timers = Timers::new(leader.term, runtime::now());
        replica.machine.timers.replace(Some(timers));
        tokio::select! {
            biased;
            () = replica.leader.until(|now| {
                now.is_none_or(|now| now.term != leader.term).then_some(())
            }) => {}
            never = sweep(replica, leader.term) => match never {},
            never = joining::promote(replica) => match never {},
            never = joining::recall(replica) => match never {},
            never = placement::run(replica) => match never {},
        }
        replica.machine.timers.take();
    }
}

async fn sweep(replica: &Replica, term: u64) -> ! {
    // Sessions that are applied from here on start their own timers.
    let inherited = replica.machine.image().state.clone();
    for (id, session) in inherited.sessions() {
        with_timers(replica, |timers| timers.inherit(id, session.timeout_ms));
        runtime::yield_if_needed().await;
    }
    drop(inherited);

    let mut attentive_at = runtime::now();
    loop {
        let confirmed = replica.raft.ensure_linearizable(ReadPolicy::LeaseRead).await.is_ok();
        let now = runtime::now();
        if now > attentive_at + replica.patience() {
            with_timers(replica, |timers| timers.forgive(now));
        }
        if confirmed {
            attentive_at = now;
        }
        let commands = if confirmed { overdue(replica) } else { Vec::new() };
        if !commands.is_empty() && commit(replica, term, &commands).await {
            continue;
        }
        if confirmed && with_timers(replica, |timers| timers.has_due(now)) {
            runtime::yield_now().await;
        } else {
            runtime::sleep(TICK).await;
        }
    }
}

fn with_timers<T>(replica: &Replica, action: impl FnOnce(&mut Timers) -> T) -> T {
    action(replica.machine.timers.borrow_mut().as_mut().expect("a leader has timers"))
}

fn overdue(replica: &Replica) -> Vec<u8> {
    let state = &replica.machine.image().state;
    let mut commands = Vec::new();
    let condemned = with_timers(replica, |timers| timers.condemn(runtime::now(), state, SLICE));
    for (session, generation) in condemned {
        Command::Expire { session, generation }.encode(&mut commands);
    }
    for path in state.reapable(runtime::unix_time_ms()).take(SLICE) {
        if commands.len() >= BATCH_BYTES_TARGET {
            break;
        }
        Command::Reap { path }.encode(&mut commands);
    }
    commands
}

/// The entry is written in `term` or not at all: a later leader may have renewed these sessions.
async fn commit(replica: &Replica, term: u64, commands: &[u8]) -> bool {
    let stamp = Stamp { time_ms: runtime::unix_time_ms(), batch: None };
    let (responder, result) = OneshotResponder::new_pair();
    let write = replica.raft.write(Commands::new(stamp, commands));
    write.with_leader(leader_of(term)).responder(responder).await.is_ok()
        && matches!(result.await, Ok(Ok(_)))
}
