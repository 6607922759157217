//! Many clients that each send much at once.
//!
//! A write passes through a dozen tasks, and each of them waits for all connections that are
//! ready. So only so much bulky input is worked on between two rounds of chores. The rest waits in
//! line, and small requests pass it.

use super::Shard;
use super::connection::{Connection, Phase, Stall};
use super::context::Core;
use super::fair_queue::FairQueue;
use crate::limits::{BULKY_INPUT_BYTES_MIN, SHARD_BULKY_BYTES_PER_ROUND};

/// Behind a line of this many, a read brings just enough to tell how bulky the input is.
const LONG_LINE: usize = 16;
const SAMPLE_BYTES: usize = 4 << 10;
/// What one round of chores takes from the line.
const SLICE_BYTES: usize = 32 << 10;
/// Replies count as well, but copying is quicker than parsing.
const OUTPUT_BYTES_PER_INPUT_BYTE: usize = 8;

#[derive(Default)]
pub struct Rush {
    /// Since the last round of chores.
    admitted_bytes: usize,
    line: FairQueue,
}

impl Rush {
    pub fn is_on(&self) -> bool {
        self.admitted_bytes >= SHARD_BULKY_BYTES_PER_ROUND || !self.line.is_empty()
    }

    pub fn read_bytes_max(&self) -> usize {
        if self.line.len() >= LONG_LINE { SAMPLE_BYTES } else { usize::MAX }
    }
}

impl Core {
    /// Works on what a socket has brought, now or in its turn.
    pub(super) fn take_in(&mut self, connection: &mut Connection, bytes: &[u8]) {
        // Until a large request is whole, it is only copied.
        let is_partial = connection.input_bytes() + bytes.len() < connection.granted_bytes as usize;
        if bytes.len() < BULKY_INPUT_BYTES_MIN || is_partial {
            return self.take_turn(connection, bytes);
        }
        if !self.rush.is_on() {
            self.rush.admitted_bytes += bytes.len();
            return self.take_turn(connection, bytes);
        }
        self.take_requests(connection, bytes, 0);
        if let (Phase::Open, Some(Stall::Turn)) = (&connection.phase, connection.stall) {
            connection.stall = Some(Stall::Rush);
            let line = &mut self.rush.line;
            line.push(connection.key, line.due_after(connection.input_bytes()));
        }
    }
}

impl Shard {
    pub(super) fn serve_line(&mut self) {
        let core = &mut self.core;
        core.rush.admitted_bytes = 0;
        let mut served_bytes = 0;
        while served_bytes < SLICE_BYTES
            && let Some(key) = core.rush.line.pop()
        {
            let Some(connection) = self.connections.live(key) else { continue };
            served_bytes += connection.input_bytes().max(BULKY_INPUT_BYTES_MIN);
            core.take_turn(connection, &[]);
            served_bytes += connection.output.frames.len() / OUTPUT_BYTES_PER_INPUT_BYTE;
            core.account(connection);
            core.woken.push(key);
        }
        core.rush.line.spend(served_bytes);
    }
}
