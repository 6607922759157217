//! Connections that wait for a share of the core. Small jobs overtake large ones, but not for ever.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Key;

/// When a job would be finished if it had the core to itself.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Due(usize);

#[derive(Default)]
pub struct FairQueue {
    waiting: BinaryHeap<Reverse<(Due, Key)>>,
    /// The effort that all jobs have had so far.
    clock: usize,
}

impl FairQueue {
    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn due_after(&self, effort: usize) -> Due {
        Due(self.clock + effort)
    }

    pub fn push(&mut self, key: Key, due: Due) {
        self.waiting.push(Reverse((due, key)));
    }

    pub fn pop(&mut self) -> Option<Key> {
        self.waiting.pop().map(|Reverse((_, key))| key)
    }

    pub fn spend(&mut self, effort: usize) {
        self.clock += effort;
    }
}
