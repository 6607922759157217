//! Everything of a shard but its connections, so that one connection can be worked on beside it.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::buffer::Pool;
use super::connection::{Connection, Pending, Phase};
use super::counters::Counters;
use super::fair_queue::FairQueue;
use super::holdings::Holdings;
use super::lease::Reports;
use super::outbox::Outbox;
use super::rush::Rush;
use super::table::Table;
use super::watches::Watches;
use super::{Key, Service, Shared};
use crate::limits::{COMPLAINTS_PER_SECOND_MAX, HANDSHAKE_TIMEOUT_MS};
use crate::state::{SessionId, State};
use crate::topology::Action;

/// How long a connection gets to shake hands, or to take some of its last output.
pub const PATIENCE: Duration = Duration::from_millis(HANDSHAKE_TIMEOUT_MS);

/// A shard tells the others about the memory of its watches when that has changed by this much.
const WATCH_BYTES_STEP: usize = 64 << 10;

pub struct Core {
    pub index: usize,
    pub shared: Arc<Shared>,
    pub now: Instant,
    /// Every change up to it has fired its watches.
    pub version: State,
    /// Its memory.
    pub state_bytes: usize,
    /// Counts the updates that have begun.
    pub updates: u32,
    /// The latest is half done, so watches have fired for changes that `version` lacks.
    pub is_updating: bool,
    pub service: Service,
    pub is_stopping: bool,
    /// The current period of service, which new sessions' connections belong to.
    pub period: u32,
    pub watches: Watches,
    pub outbox: Outbox,
    pub reports: Reports,
    /// The connection of each replicated session that has one here.
    pub sessions: Table<SessionId, Key>,
    pub buffers: Pool<Vec<u8>>,
    pub queues: Pool<VecDeque<Pending>>,
    pub holdings: Holdings,
    /// The connections that wait for a slice of a long reply.
    pub slices: FairQueue,
    pub rush: Rush,
    /// This shard's part of the node's `watch_bytes`.
    published_watch_bytes: usize,

    /// Connections that have something new for the driver.
    pub woken: Vec<Key>,
    /// Connections that the driver will be told to drop, a slice at a time.
    pub closed: Vec<Key>,
    /// Connections with a write that waits for credit, longest first.
    pub starved: VecDeque<Key>,
    /// Connections that wait for the end of an update.
    pub held_back: Vec<Key>,
    /// When to look at a connection's deadline. Every wait is [`PATIENCE`], so it stays sorted.
    pub deadlines: VecDeque<(Instant, Key)>,
    pub snapshot_wanted: bool,
    /// Actions for the cluster, one at most for each connection.
    pub errands: VecDeque<(Key, Action)>,
    /// When the current second began, and the complaints in it.
    complaints: (Instant, u32),
}

impl Core {
    pub fn new(index: usize, shared: Arc<Shared>, now: Instant) -> Self {
        Self {
            index,
            holdings: Holdings::new(shared.desks.len()),
            shared,
            now,
            version: State::new(),
            state_bytes: 0,
            updates: 0,
            is_updating: false,
            service: Service::None,
            is_stopping: false,
            period: 0,
            watches: Watches::default(),
            outbox: Outbox::new(index),
            reports: Reports::default(),
            sessions: Table::default(),
            buffers: Pool::default(),
            queues: Pool::default(),
            slices: FairQueue::default(),
            rush: Rush::default(),
            published_watch_bytes: 0,
            woken: Vec::new(),
            closed: Vec::new(),
            starved: VecDeque::new(),
            held_back: Vec::new(),
            deadlines: VecDeque::new(),
            snapshot_wanted: false,
            errands: VecDeque::new(),
            complaints: (now, 0),
        }
    }

    pub fn counters(&self) -> &Counters {
        &self.shared.desks[self.index].counters
    }

    /// An estimate for the state and all shards' watches.
    pub fn memory_bytes(&self) -> usize {
        let others = self.shared.watch_bytes.load(Relaxed) - self.published_watch_bytes;
        self.state_bytes + self.watches.memory_bytes() + others
    }

    pub fn publish_watch_counts(&mut self) {
        let (bytes, published) = (self.watches.memory_bytes(), self.published_watch_bytes);
        if bytes.abs_diff(published) >= WATCH_BYTES_STEP {
            self.shared.watch_bytes.fetch_add(bytes.wrapping_sub(published), Relaxed);
            self.published_watch_bytes = bytes;
        }
        let (counters, [watchers, paths, watches]) = (self.counters(), self.watches.counts());
        counters.watchers.set(watchers as u64);
        counters.watched_paths.set(paths as u64);
        counters.watches.set(watches as u64);
    }

    /// Call it before adding output outside the connection's own turn. One that has output
    /// already is awake, or waits for its socket or its lease.
    pub fn wake_for_output(&mut self, connection: &Connection) {
        if connection.output.is_empty() {
            self.woken.push(connection.key);
        }
    }

    /// Drops the connection with whatever it has not sent.
    pub fn close(&mut self, connection: &mut Connection) {
        connection.phase = Phase::Closed;
        self.closed.push(connection.key);
    }

    /// Closes the connection once its output is sent.
    pub fn drain(&mut self, connection: &mut Connection) {
        connection.phase = Phase::Draining;
        self.set_deadline(connection, PATIENCE);
    }

    /// The connection is closed within [`PATIENCE`] of the deadline, unless that is moved.
    pub fn set_deadline(&mut self, connection: &mut Connection, after: Duration) {
        connection.deadline = Some(self.now + after);
        if !std::mem::replace(&mut connection.in_deadline_queue, true) {
            self.deadlines.push_back((self.now + PATIENCE, connection.key));
        }
    }

    pub fn may_complain(&mut self) -> bool {
        if self.now >= self.complaints.0 + Duration::from_secs(1) {
            self.complaints = (self.now, 0);
        }
        self.complaints.1 = self.complaints.1.saturating_add(1);
        self.complaints.1 <= COMPLAINTS_PER_SECOND_MAX
    }

    pub fn complain(&mut self, connection: &Connection, complaint: impl Display) {
        if self.may_complain() {
            let session = format_args!("{:#x}", connection.session.id);
            tracing::warn!(client = %connection.peer, session, "{complaint}");
        }
    }

    pub fn expel(&mut self, connection: &mut Connection, cause: impl Display) {
        self.complain(connection, format_args!("closing the connection: {cause}"));
        self.close(connection);
    }
}
