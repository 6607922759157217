//! The memory that connections' buffers take, and what is done when that is too much.
//!
//! First everybody is served in smaller pieces, and large requests wait their turn to be read.
//! Only then are laggards closed: clients that leave output unread, or a request half sent.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::connection::{Connection, Stall};
use super::context::Core;
use super::{Key, Shard};
use crate::limits::{
    BUFFERED_BYTES_MAX, CONNECTION_BYTES_WHEN_CROWDED, CONNECTION_UNSENT_BYTES_PAUSE,
    LAG_TIMEOUT_MS, LARGE_REQUESTS_BYTES_MAX, SHARD_LAGGARDS_TOLERATED,
};

const LAG_TIMEOUT: Duration = Duration::from_millis(LAG_TIMEOUT_MS);
/// Laggards that one step looks at.
const LAGGARDS_PER_SLICE: usize = 256;
/// A large request that arrives in smaller pieces than this is not getting on.
const PROGRESS_BYTES_MIN: usize = 1024;

pub struct Holdings {
    /// This shard's parts of the node's two limits.
    buffered_share: usize,
    large_requests_share: usize,
    /// The sum of all connections' `held_bytes`.
    buffered: usize,
    /// The sum of all connections' `granted_bytes`.
    granted: usize,
    /// Who waits to send a large request, and its length. Longest wait first.
    applicants: VecDeque<(Key, usize)>,
    laggards: VecDeque<Key>,
    /// When the laggards are next reviewed, and how many are left of the present review.
    review: Option<(Instant, usize)>,
}

impl Holdings {
    pub fn new(shards: usize) -> Self {
        Self {
            buffered_share: BUFFERED_BYTES_MAX / shards,
            large_requests_share: LARGE_REQUESTS_BYTES_MAX / shards,
            buffered: 0,
            granted: 0,
            applicants: VecDeque::new(),
            laggards: VecDeque::new(),
            review: None,
        }
    }

    /// How many bytes one connection is read or answered at a time.
    pub fn room(&self) -> usize {
        if self.buffered > self.buffered_share / 2 {
            CONNECTION_BYTES_WHEN_CROWDED
        } else {
            CONNECTION_UNSENT_BYTES_PAUSE
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.review.map(|(at, _)| at)
    }

    pub fn can_grant(&self) -> bool {
        self.applicants.front().is_some_and(|&(_, length)| self.has_space_for(length))
    }

    fn has_space_for(&self, length: usize) -> bool {
        self.granted == 0 || self.granted + length <= self.large_requests_share
    }

    /// Lets a connection buffer a request of `length` bytes, or puts it in line for that.
    pub fn reserve(
        &mut self,
        connection: &mut Connection,
        length: usize,
        now: Instant,
    ) -> Result<(), Stall> {
        if length <= CONNECTION_BYTES_WHEN_CROWDED.max(connection.granted_bytes as usize) {
            return Ok(());
        }
        self.release(connection);
        if self.applicants.is_empty() && self.has_space_for(length) {
            self.grant(connection, length, now);
            return Ok(());
        }
        self.applicants.push_back((connection.key, length));
        Err(Stall::Space)
    }

    fn grant(&mut self, connection: &mut Connection, length: usize, now: Instant) {
        connection.granted_bytes = length as u32;
        self.granted += length;
        self.list(connection, now);
        connection.note_progress(now);
    }

    pub fn release(&mut self, connection: &mut Connection) {
        self.granted -= std::mem::take(&mut connection.granted_bytes) as usize;
    }

    pub fn note_received(&self, connection: &mut Connection, count: usize, now: Instant) {
        if connection.granted_bytes > 0 && count >= PROGRESS_BYTES_MIN {
            connection.note_progress(now);
        }
    }

    fn list(&mut self, connection: &mut Connection, now: Instant) {
        if connection.lagging_since.is_none() {
            connection.lagging_since = Some(now);
            self.laggards.push_back(connection.key);
            self.review.get_or_insert((now + LAG_TIMEOUT / 2, usize::MAX));
        }
    }
}

impl Core {
    /// Brings the sum up to date with what the connection holds now.
    pub(super) fn account(&mut self, connection: &mut Connection) {
        let held = u32::try_from(connection.buffered_bytes()).unwrap_or(u32::MAX);
        let before = std::mem::replace(&mut connection.held_bytes, held);
        self.holdings.buffered = self.holdings.buffered + held as usize - before as usize;
        self.shared.desks[self.index].buffered_bytes.set(self.holdings.buffered as u64);
    }

    /// Frees the buffers of a connection that is closed.
    pub(super) fn clear_out(&mut self, connection: &mut Connection) {
        connection.drop_buffers();
        self.holdings.release(connection);
        self.account(connection);
    }

    /// A shard may exceed its share while the others leave theirs unused.
    fn holds_too_much(&self) -> bool {
        let all_shards = self.shared.desks.iter().map(|desk| desk.buffered_bytes.get());
        self.holdings.buffered > self.holdings.buffered_share
            && all_shards.sum::<u64>() > BUFFERED_BYTES_MAX as u64
    }

    /// Why a laggard that has made no progress for [`LAG_TIMEOUT`] cannot stay.
    fn case_against(&self, connection: &mut Connection) -> Option<String> {
        let Holdings { applicants, laggards, .. } = &self.holdings;
        if connection.granted_bytes > 0 && !applicants.is_empty() {
            Some(format!(
                "its large request has not got on for {LAG_TIMEOUT:?}, and others wait for the \
                 {LARGE_REQUESTS_BYTES_MAX} bytes that such requests may take"
            ))
        } else if connection.output.next_deferred().is_some()
            && laggards.len() >= SHARD_LAGGARDS_TOLERATED
        {
            // What it waits for may have been overwritten since, and be held for it alone.
            Some(format!(
                "it has read none of a large reply for {LAG_TIMEOUT:?}, and over \
                 {SHARD_LAGGARDS_TOLERATED} clients of its core are behind"
            ))
        } else {
            None
        }
    }
}

impl Shard {
    /// The most that the next read from a socket should bring.
    pub fn read_bytes_max(&self) -> usize {
        self.core.holdings.room().min(self.core.rush.read_bytes_max())
    }

    /// The socket takes no more of what [`Self::poll_transmit`] gave.
    pub fn handle_blocked(&mut self, key: Key) {
        if let Some(connection) = self.connections.live(key) {
            self.core.holdings.list(connection, self.core.now);
            self.shed();
        }
    }

    /// Closes the laggards that hold much, until the buffers are within their limit again.
    /// A lone one is left to the limits for one connection.
    pub(super) fn shed(&mut self) {
        let core = &mut self.core;
        for _ in 0..LAGGARDS_PER_SLICE.min(core.holdings.laggards.len()) {
            let Holdings { buffered_share, ref laggards, .. } = core.holdings;
            if laggards.len() < 2 || !core.holds_too_much() {
                return;
            }
            let much = buffered_share / (2 * laggards.len());
            let key = core.holdings.laggards.pop_front().expect("there are several");
            let Some(connection) = self.connections.live(key) else { continue };
            if connection.has_sent_all() || (connection.held_bytes as usize) < much {
                core.holdings.laggards.push_back(key);
                continue;
            }
            let cause = format_args!(
                "it does not read its output, and clients' buffers have reached the node's limit \
                 of {BUFFERED_BYTES_MAX} bytes"
            );
            core.expel(connection, cause);
            core.clear_out(connection);
        }
    }

    pub(super) fn review_laggards(&mut self) {
        let core = &mut self.core;
        let now = core.now;
        let Some((at, left)) = core.holdings.review.filter(|(at, _)| *at <= now) else { return };
        let left = left.min(core.holdings.laggards.len());
        let count = left.min(LAGGARDS_PER_SLICE);
        for _ in 0..count {
            let key = core.holdings.laggards.pop_front().expect("they were counted");
            let Some(connection) = self.connections.live(key) else { continue };
            if connection.has_sent_all() && connection.granted_bytes == 0 {
                connection.lagging_since = None;
                continue;
            }
            if connection.waits_for_us() || connection.waits_for_lease {
                connection.note_progress(now);
            }
            let stuck = connection.lagging_since.is_some_and(|since| since + LAG_TIMEOUT <= now);
            match stuck.then(|| core.case_against(connection)).flatten() {
                Some(cause) => core.expel(connection, cause),
                None => core.holdings.laggards.push_back(key),
            }
        }
        core.holdings.review = match left - count {
            _ if core.holdings.laggards.is_empty() => None,
            0 => Some((now + LAG_TIMEOUT / 2, usize::MAX)),
            left => Some((at, left)),
        };
    }

    pub(super) fn hand_out_space(&mut self) {
        let core = &mut self.core;
        while core.holdings.can_grant()
            && let Some((key, length)) = core.holdings.applicants.pop_front()
        {
            if let Some(connection) = self.connections.live(key) {
                core.holdings.grant(connection, length, core.now);
                core.woken.push(key);
            }
        }
    }
}
