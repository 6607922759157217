//! This node's writes, from the moment a shard hands them over until they are applied here.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;

use tokio::sync::Notify;

use super::image::Lanes;
use super::peer::message::Batch;
use super::raft::entry::BatchId;
use super::raft::membership::NodeId;
use crate::limits::BATCH_BYTES_TARGET;
use crate::shard::link::Proposal;

/// While this many batches are on their way, new writes gather. Each batch costs its node
/// and the leader a message, so under load fewer and larger ones are faster.
const WINDOW_BATCHES: usize = 8;
/// A full batch gains nothing by waiting, and may leave up to this many.
const WINDOW_FULL_BATCHES: usize = 16;

/// Where the outcomes of a run of commands go.
#[derive(Debug, PartialEq, Eq)]
pub struct Route {
    pub shard: usize,
    pub count: u32,
    reads_before: Vec<u32>,
}

impl Route {
    /// For each command, its shard and whether reads wait for the state just before it.
    pub fn addressees(&self) -> impl Iterator<Item = (usize, bool)> {
        let mut marked = self.reads_before.iter().peekable();
        (0..self.count).map(move |at| (self.shard, marked.next_if_eq(&&at).is_some()))
    }
}

pub struct Outbox {
    queues: RefCell<Queues>,
    /// Signalled when a batch leaves the window.
    pub settled: Notify,
}

struct Queues {
    next: BatchId,
    /// Bounded by the shards' credit.
    gathered: VecDeque<Proposal>,
    gathered_bytes: usize,
    /// In sequence. A batch never changes once it has a number.
    sealed: VecDeque<(Batch, Vec<Route>)>,
}

impl Outbox {
    pub fn new(node: NodeId, epoch: u64) -> Self {
        let next = BatchId { node, epoch, sequence: 0 };
        let (gathered, sealed) = Default::default();
        let queues = RefCell::new(Queues { next, gathered, gathered_bytes: 0, sealed });
        Self { queues, settled: Notify::new() }
    }

    pub fn gather(&self, proposal: Proposal) {
        let queues = &mut *self.queues.borrow_mut();
        queues.gathered_bytes += proposal.commands.len();
        queues.gathered.push_back(proposal);
    }

    /// The first unapplied batch from `sequence` on, sealing a new one if the window allows.
    pub fn batch_from(&self, sequence: u64) -> Option<Batch> {
        let queues = &mut *self.queues.borrow_mut();
        if sequence == queues.next.sequence || queues.sealed.is_empty() {
            queues.seal()?;
        }
        let oldest = queues.sealed.front()?.0.id.sequence;
        let (batch, _) = queues.sealed.get(sequence.saturating_sub(oldest) as usize)?;
        Some(batch.clone())
    }

    /// The sequence number of the oldest unapplied batch, and the bytes of all of them.
    pub fn backlog(&self) -> Option<(u64, usize)> {
        let sealed = &self.queues.borrow().sealed;
        let bytes = sealed.iter().map(|(batch, _)| batch.commands.len()).sum();
        Some((sealed.front()?.0.id.sequence, bytes))
    }

    /// Notes that `batch` is being applied. It has routes only if this process sent it.
    pub fn settle(&self, batch: BatchId) -> io::Result<Vec<Route>> {
        let queues = &mut *self.queues.borrow_mut();
        if batch.node != queues.next.node || batch.epoch < queues.next.epoch {
            return Ok(Vec::new());
        }
        self.settled.notify_one();
        let settled = queues.sealed.pop_front_if(|(oldest, _)| oldest.id == batch);
        settled.map(|(_, routes)| routes).ok_or_else(old_copy)
    }

    /// Takes out the batches that a snapshot has skipped.
    pub fn settle_passed(&self, lanes: &Lanes) -> io::Result<Vec<Route>> {
        let Queues { next, sealed, .. } = &mut *self.queues.borrow_mut();
        if lanes.has_passed(*next) {
            return Err(old_copy());
        }
        self.settled.notify_one();
        let passed = sealed.partition_point(|(batch, _)| lanes.has_passed(batch.id));
        Ok(sealed.drain(..passed).flat_map(|(_, routes)| routes).collect())
    }
}

fn old_copy() -> io::Error {
    io::Error::other(
        "the cluster holds writes that this node sent after its data directory was last used, so \
         the directory is an old copy. Empty it, and the node refills from its peers",
    )
}

impl Queues {
    fn seal(&mut self) -> Option<()> {
        let is_full = self.gathered_bytes >= BATCH_BYTES_TARGET;
        let window = if is_full { WINDOW_FULL_BATCHES } else { WINDOW_BATCHES };
        if self.gathered.is_empty() || self.sealed.len() >= window {
            return None;
        }
        let (mut commands, mut routes) = (Vec::new(), Vec::new());
        while commands.len() < BATCH_BYTES_TARGET
            && let Some(proposal) = self.gathered.pop_front()
        {
            let Proposal { shard, commands: more, count, reads_before } = proposal;
            routes.push(Route { shard, count, reads_before });
            if commands.is_empty() {
                commands = more;
            } else {
                commands.extend_from_slice(&more);
            }
        }
        self.gathered_bytes -= commands.len();
        self.sealed.push_back((Batch { id: self.next, commands: commands.into() }, routes));
        self.next.sequence += 1;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outbox() -> Outbox {
        Outbox::new(NodeId::default(), 7)
    }

    fn proposal(shard: usize, commands: &[u8]) -> Proposal {
        Proposal { shard, commands: commands.into(), count: 1, reads_before: Vec::new() }
    }

    /// Seals one batch of one write for each place in the window.
    fn fill_window(outbox: &Outbox) -> Vec<Batch> {
        let seal = |sequence| {
            outbox.gather(proposal(0, b"first"));
            outbox.batch_from(sequence).expect("a lone write leaves at once")
        };
        (0..WINDOW_BATCHES as u64).map(seal).collect()
    }

    #[test]
    fn writes_gather_while_the_window_is_full() {
        let outbox = outbox();
        let sent = fill_window(&outbox);
        let next = sent.len() as u64;
        outbox.gather(proposal(1, b"a"));
        outbox.gather(proposal(0, b"b"));
        assert!(outbox.batch_from(next).is_none());

        outbox.settle(sent[0].id).unwrap();
        assert_eq!(outbox.batch_from(next).unwrap().commands, "ab");
    }

    #[test]
    fn a_resend_starts_at_the_oldest_unapplied_batch_unchanged() {
        let outbox = outbox();
        let sent = fill_window(&outbox);
        outbox.gather(proposal(1, b"later"));
        let again = outbox.batch_from(0).unwrap();
        assert_eq!((again.id, again.commands), (sent[0].id, sent[0].commands.clone()));
    }

    #[test]
    fn a_snapshot_settles_only_the_batches_that_it_holds() {
        let outbox = outbox();
        let sent = fill_window(&outbox);
        let mut lanes = Lanes::default();
        lanes.admit(sent[0].id);
        assert_eq!(outbox.settle_passed(&lanes).unwrap().len(), 1);
        assert_eq!(outbox.batch_from(0).map(|batch| batch.id), sent.get(1).map(|batch| batch.id));
    }

    #[test]
    fn a_batch_from_our_future_exposes_a_copied_data_directory() {
        let batch = |epoch| BatchId { node: NodeId::default(), epoch, sequence: 0 };
        assert_eq!(outbox().settle(batch(6)).unwrap(), []);
        assert!(outbox().settle(batch(7)).is_err());
        let mut lanes = Lanes::default();
        lanes.admit(batch(7));
        assert!(outbox().settle_passed(&lanes).is_err());
    }
}
