//! All that a shard knows about one client's socket, and the slab of them.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Instant;

use slab::Slab;

use super::buffer::Buffer;
use super::counters::Traffic;
use super::layers::Layers;
use super::output::Output;
use super::sasl::Exchange;
use super::words::Script;
use crate::limits::{
    CONNECTION_IN_FLIGHT_BYTES_MAX, CONNECTION_IN_FLIGHT_REQUESTS_MAX,
    CONNECTION_WAITING_READS_FACTOR,
};
use crate::state::{Caller, Identities, ServerFacts, SessionId};
use crate::wire::{ConnectReply, Dialect, ErrorCode, RequestHeader, Transport, XidWidth};

/// Names one connection of a shard, and no later one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    slot: u32,
    generation: u32,
}

impl Key {
    /// A small number that no other open connection of the shard has.
    pub fn slot(self) -> usize {
        self.slot as usize
    }
}

pub enum Phase {
    /// Waiting for a handshake or a four-letter word.
    Greeting,
    /// The handshake is in the log since that time.
    Connecting(Box<(ConnectReply, Instant)>),
    Open,
    /// A closeSession is in the log. Earlier requests are still answered, and later ones ignored.
    Leaving,
    /// Answering a four-letter word.
    Reciting(Box<Script>),
    /// To be closed once its output is sent.
    Draining,
    /// To be closed now.
    Closed,
}

/// Why a connection's next request is left where it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stall {
    /// It has had its turn.
    Turn,
    /// It came in bulk, and waits in line behind others that did.
    Rush,
    /// It is a write, and the shard is out of credit.
    Credit,
    /// Too much is unanswered or unsent.
    Room,
    /// It is large, and as many large requests are arriving as the shard has space for.
    Space,
    /// It cannot be answered until the shard has finished an update.
    Update,
    /// It changes the connection's identities or ends it, so it waits for all earlier replies.
    Barrier,
}

/// A request that has no reply yet.
pub struct Pending {
    pub header: RequestHeader,
    pub since: Instant,
    pub kind: PendingKind,
}

impl Pending {
    pub fn is_write(&self) -> bool {
        matches!(self.kind, PendingKind::Write(_))
    }
}

pub enum PendingKind {
    /// It is in the log, and counts as so many bytes.
    Write(usize),
    /// The shard answers it. Its body is the next so many bytes of `waiting_bodies`.
    Local(usize),
    Refused(ErrorCode),
}

#[derive(Default)]
pub struct Session {
    pub id: SessionId,
    pub generation: u32,
    pub timeout_ms: u32,
    /// Made while the node was read-only, and unknown to the cluster.
    pub local: bool,
}

pub struct Connection {
    pub key: Key,
    pub peer: SocketAddr,
    pub phase: Phase,
    /// The period of service in which it shook hands. It ends with that period.
    pub period: Option<u32>,
    pub session: Session,
    pub transport: Transport,
    pub dialect: Dialect,
    pub dialect_settled: bool,
    pub identities: Identities,
    /// It has proved a name, as `auth.required` demands.
    pub authenticated: bool,
    pub sasl: Option<Box<Exchange>>,

    pub layers: Option<Box<Layers>>,
    /// Bytes that are not requests yet.
    pub input: Buffer,
    /// The rest of an oversized request.
    pub skip_bytes: u32,
    pub trace_context_due: bool,
    pub stall: Option<Stall>,
    pub input_ended: bool,
    pub pending: VecDeque<Pending>,
    /// Of the pending writes.
    pub writing_bytes: u32,
    pub waiting_bodies: Buffer,
    pub output: Output,
    pub waits_for_slice: bool,
    /// The last of the shard's updates that gave it a reply or an event.
    pub last_update: u32,

    /// What [`Self::buffered_bytes`] last came to.
    pub held_bytes: u32,
    /// The space that is set aside for the large request that is arriving.
    pub granted_bytes: u32,
    /// While it is among the laggards: when it last got on.
    pub lagging_since: Option<Instant>,

    /// Until when replies may leave. `None` if they vouch for no replicated session.
    pub lease: Option<Instant>,
    pub in_next_report: bool,
    pub waits_for_lease: bool,
    /// When it is closed unless it gets on.
    pub deadline: Option<Instant>,
    pub in_deadline_queue: bool,
    pub traffic: Traffic,
}

// Most of what an idle client costs.
const _: () = assert!(size_of::<Connection>() <= 448);

impl Connection {
    fn new(key: Key, peer: SocketAddr, now: Instant) -> Self {
        Self {
            key,
            peer,
            phase: Phase::Greeting,
            period: None,
            session: Session::default(),
            transport: Transport::default(),
            dialect: Dialect::default(),
            dialect_settled: false,
            identities: Identities::default(),
            authenticated: false,
            sasl: None,
            layers: None,
            input: Buffer::default(),
            skip_bytes: 0,
            trace_context_due: false,
            stall: None,
            input_ended: false,
            pending: VecDeque::new(),
            writing_bytes: 0,
            waiting_bodies: Buffer::default(),
            output: Output::default(),
            waits_for_slice: false,
            last_update: 0,
            held_bytes: 0,
            granted_bytes: 0,
            lagging_since: None,
            lease: None,
            in_next_report: false,
            waits_for_lease: false,
            deadline: None,
            in_deadline_queue: false,
            traffic: Traffic::new(now),
        }
    }

    /// Who is reading, and how and where the reply is written.
    pub fn reader<'a>(
        &'a mut self,
        server: ServerFacts<'a>,
    ) -> (Caller<'a>, XidWidth, &'a mut Output) {
        let (session, identities) = (self.session.id, &self.identities);
        let caller = Caller { session, identities, dialect: self.dialect, server };
        (caller, self.transport.xid, &mut self.output)
    }

    /// Whether it can take another request, if it may have `room` bytes unsent.
    pub fn has_room(&self, room: usize) -> bool {
        self.output.is_below(room)
            && self.pending.len() < CONNECTION_IN_FLIGHT_REQUESTS_MAX
            && (self.pending.len() < 2
                || (self.writing_bytes as usize) < CONNECTION_IN_FLIGHT_BYTES_MAX)
            && self.waiting_bodies.len() < CONNECTION_WAITING_READS_FACTOR * room
            && !self.pending.back().is_some_and(Pending::is_reconfig)
    }

    /// If so, its pings may be stuck behind that.
    pub fn waits_for_us(&self) -> bool {
        !self.pending.is_empty()
            || self.waits_for_slice
            || matches!(
                self.stall,
                Some(Stall::Rush | Stall::Credit | Stall::Space | Stall::Update)
            )
    }

    pub fn note_progress(&mut self, now: Instant) {
        self.lagging_since = self.lagging_since.and(Some(now));
    }

    /// The memory of its buffers, apart from a large request's, which may grow to twice its size.
    pub fn buffered_bytes(&self) -> usize {
        let layers = self.layers.as_deref();
        let input = self.input.held_bytes() + layers.map_or(0, Layers::held_input_bytes);
        input.saturating_sub(2 * self.granted_bytes as usize)
            + self.waiting_bodies.held_bytes()
            + self.output.held_bytes()
            + layers.map_or(0, |layers| layers.sealed.held_bytes())
    }

    /// What has arrived and is not a request yet.
    pub fn input_bytes(&self) -> usize {
        self.input.len() + self.layers.as_deref().map_or(0, Layers::compressed_input_bytes)
    }

    pub fn drop_buffers(&mut self) {
        (self.input, self.waiting_bodies, self.output, self.layers) = Default::default();
    }

    /// Whether every request so far has its reply in the output.
    pub fn is_settled(&self) -> bool {
        self.pending.is_empty() && !self.output.is_full()
    }

    pub fn has_sent_all(&self) -> bool {
        self.output.is_empty() && self.layers.as_ref().is_none_or(|layers| layers.is_flushed())
    }

    /// Keeps what a turn has left over.
    pub fn keep_input(&mut self, input: Buffer) {
        self.input = input;
        if self.transport.compressed {
            self.layers.get_or_insert_default().start_compression(&mut self.input);
        }
    }

    fn is_live(&self, period: u32) -> bool {
        !matches!(self.phase, Phase::Closed) && self.period.is_none_or(|own| own == period)
    }
}

#[derive(Default)]
pub struct Connections {
    /// Boxed, so that growing the slab moves little.
    slab: Slab<Box<Connection>>,
    generation: u32,
    /// Raising it closes every session's connection at a stroke.
    pub period: u32,
}

impl Connections {
    pub fn len(&self) -> usize {
        self.slab.len()
    }

    /// Every connection's slot is lower.
    pub fn slots(&self) -> usize {
        self.slab.capacity()
    }

    pub fn insert(&mut self, peer: SocketAddr, now: Instant) -> &mut Connection {
        self.generation = self.generation.wrapping_add(1);
        let entry = self.slab.vacant_entry();
        let key = Key { slot: entry.key() as u32, generation: self.generation };
        entry.insert(Box::new(Connection::new(key, peer, now)))
    }

    pub fn remove(&mut self, key: Key) -> Option<Box<Connection>> {
        self.slab.get(key.slot()).filter(|connection| connection.key == key)?;
        self.slab.try_remove(key.slot())
    }

    /// The connection, unless it is closed or gone.
    pub fn live(&mut self, key: Key) -> Option<&mut Connection> {
        self.live_at(key.slot()).filter(|connection| connection.key == key)
    }

    pub fn live_at(&mut self, slot: usize) -> Option<&mut Connection> {
        self.slab.get_mut(slot).map(Box::as_mut).filter(|held| held.is_live(self.period))
    }

    /// The key of a connection that is not yet removed, and whether it is closed.
    pub fn key_at(&self, slot: usize) -> Option<(Key, bool)> {
        self.slab.get(slot).map(|held| (held.key, !held.is_live(self.period)))
    }
}
