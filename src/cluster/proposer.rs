//! The leader's end of forwarding: stamps batches and puts them in the log.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use openraft::impls::OneshotResponder;
use openraft::raft::ClientWriteResult;
use tokio::sync::{Notify, oneshot};

use super::Replica;
use super::peer::message::Batch;
use super::raft::Types;
use super::raft::entry::{Commands, Stamp};
use crate::runtime;

/// A round that takes longer is slow for its disks or its distance, and the next may overlap it.
const ROUND_PATIENCE: Duration = Duration::from_millis(2);

/// A round costs as much CPU as some fifty reads, so on a crowded core small ones are this far apart.
const CROWDED_ROUND_INTERVAL: Duration = Duration::from_millis(4);
const SMALL_ROUND_BYTES: usize = 8 << 10;
/// How soon we notice that the crowd has nothing left to do but wait for the next round.
const CROWD_CHECK_INTERVAL: Duration = Duration::from_micros(500);

type Responder = OneshotResponder<Types, ClientWriteResult<Types>>;

/// The batches of all nodes that wait for the next round of replication.
#[derive(Default)]
pub struct Boarding {
    /// Bounded by the senders' windows.
    batches: RefCell<Vec<(Commands, Option<Responder>)>>,
    bytes: Cell<usize>,
    arrived: Notify,
}

/// A round costs every node the same messages and disk write however many batches it carries. So
/// a lone batch leaves at once, and those that come while it is on its way leave together.
pub async fn run(replica: &Replica) {
    let mut committed = replica.raft.watch_commit_progress();
    loop {
        replica.boarding.arrived.notified().await;
        let batches = replica.boarding.batches.take();
        if batches.is_empty() {
            continue;
        }
        let (is_small, left_at) =
            (replica.boarding.bytes.take() < SMALL_ROUND_BYTES, runtime::now());
        let logged = replica.log.last().map(|last| last.index);
        if replica.raft.write_many(batches).await.is_err() {
            return;
        }
        let round = committed.wait_until(|committed| committed.map(|at| at.index) > logged);
        runtime::timeout(ROUND_PATIENCE, round).await.ok();
        while is_small && runtime::is_crowded() && runtime::now() < left_at + CROWDED_ROUND_INTERVAL
        {
            runtime::sleep(CROWD_CHECK_INTERVAL).await;
        }
    }
}

pub struct Proposer<'a> {
    replica: &'a Replica,
    /// Bounded by the sender's window.
    results: VecDeque<oneshot::Receiver<ClientWriteResult<Types>>>,
}

impl<'a> Proposer<'a> {
    pub fn new(replica: &'a Replica) -> Self {
        Self { replica, results: VecDeque::new() }
    }

    pub fn propose(&mut self, batch: &Batch) {
        self.replica.count_proposal(batch.commands.len());
        let stamp = Stamp { time_ms: runtime::unix_time_ms(), batch: Some(batch.id) };
        let (responder, result) = OneshotResponder::new_pair();
        self.results.push_back(result);
        let Boarding { batches, bytes, arrived } = &self.replica.boarding;
        bytes.update(|bytes| bytes + batch.commands.len());
        batches.borrow_mut().push((Commands::new(stamp, &batch.commands), Some(responder)));
        arrived.notify_one();
    }

    /// Ready when a batch may not have reached the log. Apply drops all those after it, so the
    /// sender has to start over.
    pub fn poll_refused(&mut self, cx: &mut Context<'_>) -> Poll<io::Error> {
        while let Some(oldest) = self.results.front_mut() {
            let result = ready!(oldest.poll_unpin(cx));
            self.results.pop_front();
            if !matches!(result, Ok(Ok(_))) {
                return Poll::Ready(io::Error::other("this node does not lead"));
            }
        }
        Poll::Pending
    }
}
