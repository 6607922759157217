//! Everything of a shard but its connections, so that one connection can be worked on beside it.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::buffer::Pool;
use super::connection::{Connection, Pending, Phase};
use super::counters::Counters;
use super::lease::Reports;
use super::outbox::Outbox;
use super::table::Table;
use super::watches::Watches;
use super::{Key, Service, Shared};
use crate::limits::HANDSHAKE_TIMEOUT_MS;
use crate::state::{SessionId, State};

/// How long a connection gets to shake hands, or to take some of its last output.
pub const PATIENCE: Duration = Duration::from_millis(HANDSHAKE_TIMEOUT_MS);

/// Clients decide how often there is something to complain about.
const COMPLAINTS_PER_SECOND_MAX: u32 = 20;

pub struct Core {
    pub index: usize,
    pub shared: Arc<Shared>,
    pub now: Instant,
    /// Every change up to it has fired its watches.
    pub version: State,
    pub service: Service,
    /// The current period of service, which new sessions' connections belong to.
    pub period: u32,
    pub watches: Watches,
    pub outbox: Outbox,
    pub reports: Reports,
    /// The connection of each replicated session that has one here.
    pub sessions: Table<SessionId, Key>,
    pub buffers: Pool<Vec<u8>>,
    pub queues: Pool<VecDeque<Pending>>,
    /// The sum of all connections' `event_bytes`.
    pub event_bytes: usize,

    /// Connections that have something new for the driver.
    pub woken: Vec<Key>,
    /// Connections that the driver will be told to drop, a slice at a time.
    pub closed: Vec<Key>,
    /// Connections with a write that waits for credit, longest first.
    pub starved: VecDeque<Key>,
    /// When to look at a connection's deadline. Every wait is [`PATIENCE`], so it stays sorted.
    pub deadlines: VecDeque<(Instant, Key)>,
    pub snapshot_wanted: bool,
    /// When the current second began, and the complaints in it.
    complaints: (Instant, u32),
}

impl Core {
    pub fn new(index: usize, shared: Arc<Shared>, now: Instant) -> Self {
        Self {
            index,
            shared,
            now,
            version: State::new(),
            service: Service::None,
            period: 0,
            watches: Watches::default(),
            outbox: Outbox::new(index),
            reports: Reports::default(),
            sessions: Table::default(),
            buffers: Pool::default(),
            queues: Pool::default(),
            event_bytes: 0,
            woken: Vec::new(),
            closed: Vec::new(),
            starved: VecDeque::new(),
            deadlines: VecDeque::new(),
            snapshot_wanted: false,
            complaints: (now, 0),
        }
    }

    pub fn counters(&self) -> &Counters {
        &self.shared.desks[self.index].counters
    }

    pub fn publish_watch_counts(&self) {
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
