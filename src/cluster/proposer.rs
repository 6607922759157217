//! The leader's end of forwarding: stamps batches and puts them in the log.

use std::collections::VecDeque;
use std::io;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use openraft::impls::OneshotResponder;
use openraft::raft::ClientWriteResult;
use tokio::sync::oneshot;

use super::Replica;
use super::peer::message::Batch;
use super::raft::Types;
use super::raft::entry::{Commands, Stamp};
use crate::runtime;

pub struct Proposer<'a> {
    replica: &'a Replica,
    /// Bounded by the sender's window.
    results: VecDeque<oneshot::Receiver<ClientWriteResult<Types>>>,
}

impl<'a> Proposer<'a> {
    pub fn new(replica: &'a Replica) -> Self {
        Self { replica, results: VecDeque::new() }
    }

    pub async fn propose(&mut self, batch: &Batch) -> io::Result<()> {
        self.replica.count_proposal(batch.commands.len());
        let stamp = Stamp { time_ms: runtime::unix_time_ms(), batch: Some(batch.id) };
        let (responder, result) = OneshotResponder::new_pair();
        self.results.push_back(result);
        let write = self.replica.raft.write(Commands::new(stamp, &batch.commands));
        write.responder(responder).await.map_err(|fatal| io::Error::other(fatal.to_string()))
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
