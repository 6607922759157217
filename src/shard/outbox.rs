//! Commands on their way through the log, and the credit that they use.

use std::collections::VecDeque;

use super::Key;
use super::link::Proposal;
use crate::limits::{BATCH_BYTES_TARGET, SHARD_IN_FLIGHT_BYTES_MAX};
use crate::state::Command;

#[derive(Default)]
pub struct Outbox {
    shard: usize,
    /// Only the last one takes more commands.
    proposals: VecDeque<Proposal>,
    /// The next proposal is likely to need as much room.
    last_proposal_bytes: usize,
    /// The sender and size of each command that has no outcome yet, oldest first.
    unanswered: VecDeque<(Key, usize)>,
    unanswered_bytes: usize,
}

impl Outbox {
    pub fn new(shard: usize) -> Self {
        Self { shard, ..Self::default() }
    }

    pub fn has_credit(&self) -> bool {
        self.unanswered_bytes < SHARD_IN_FLIGHT_BYTES_MAX
    }

    pub fn push(&mut self, sender: Key, command: &Command, after_reads: bool) {
        if self.proposals.back().is_none_or(|last| last.commands.len() >= BATCH_BYTES_TARGET) {
            let commands = Vec::with_capacity(self.last_proposal_bytes);
            self.proposals.push_back(Proposal {
                shard: self.shard,
                commands,
                ..Proposal::default()
            });
        }
        let proposal = self.proposals.back_mut().expect("one is open");
        let before = proposal.commands.len();
        command.encode(&mut proposal.commands);
        if after_reads {
            proposal.reads_before.push(proposal.count);
        }
        proposal.count += 1;
        let bytes = proposal.commands.len() - before;
        self.unanswered.push_back((sender, bytes));
        self.unanswered_bytes += bytes;
    }

    pub fn has_proposal(&self) -> bool {
        !self.proposals.is_empty()
    }

    pub fn poll_proposal(&mut self) -> Option<Proposal> {
        let proposal = self.proposals.pop_front()?;
        self.last_proposal_bytes = proposal.commands.len().min(BATCH_BYTES_TARGET);
        Some(proposal)
    }

    /// Returns the credit of the oldest command, and tells whose it was.
    pub fn settle(&mut self) -> Key {
        let (sender, bytes) = self.unanswered.pop_front().expect("one outcome per command");
        self.unanswered_bytes -= bytes;
        sender
    }
}
