//! A shard, and how its connections come and go.

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::connection::{Connections, Phase};
use super::context::{Core, PATIENCE};
use super::layers::Layers;
use super::link::{Proposal, Role};
use super::{Key, Shared};

/// Connections that one round of chores hands to the driver to close. Each costs a system call.
const CLOSES_PER_SLICE: usize = 64;
/// Slots or deadlines that one round looks at.
const CHECKS_PER_SLICE: usize = 1024;

/// The clients of one core, without sockets or a clock.
///
/// Inputs are `handle_*`, and outputs `poll_*`. After any input the driver looks at
/// [`poll_woken`](Self::poll_woken), [`poll_proposal`](Self::poll_proposal),
/// [`poll_report`](Self::poll_report), [`has_chores`](Self::has_chores) and
/// [`poll_deadline`](Self::poll_deadline). For a connection that is woken, or whose socket is
/// ready, it sends what [`poll_transmit`](Self::poll_transmit) gives and then follows its
/// [`appetite`](Self::appetite).
pub struct Shard {
    pub(super) connections: Connections,
    pub(super) core: Core,
    pub(super) role: Option<Role>,
    /// Until the first state arrives there is nothing to serve, even read-only.
    pub(super) has_state: bool,
    /// Slots that may hold connections of an earlier period of service.
    pub(super) unswept: Range<usize>,
    /// Connections whose oldest requests have just stopped waiting for a write.
    pub(super) unblocked: Vec<Key>,
    /// Room for the recipients of one event.
    pub(super) recipients: Vec<Key>,
}

impl Shard {
    pub fn new(index: usize, shared: Arc<Shared>, now: Instant) -> Self {
        Self {
            connections: Connections::default(),
            core: Core::new(index, shared, now),
            role: None,
            has_state: false,
            unswept: 0..0,
            unblocked: Vec::new(),
            recipients: Vec::new(),
        }
    }

    /// `None` turns the client away. Otherwise [`Self::handle_gone`] must follow in the end.
    pub fn handle_accepted(&mut self, now: Instant, peer: SocketAddr, secure: bool) -> Option<Key> {
        let core = &mut self.core;
        core.now = now;
        // An IPv4 client of a dual-stack socket has to match IPv4 ACLs.
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let tls = if secure { Some(core.shared.tls.as_ref()?.accept().ok()?) } else { None };
        if !core.shared.admit(peer.ip()) {
            core.counters().connections_rejected.add(1);
            if core.may_complain() {
                let limit = core.shared.config.clients.connections_per_address;
                tracing::warn!(client = %peer, "refused: clients.connections_per_address is {limit}");
            }
            return None;
        }
        let connection = self.connections.insert(peer, now);
        connection.layers = tls.map(|tls| Box::new(Layers::with_tls(tls)));
        core.set_deadline(connection, PATIENCE);
        core.counters().connections.add(1);
        Some(connection.key)
    }

    /// The driver has let go of the socket. The session, if any, lives on.
    pub fn handle_gone(&mut self, key: Key) {
        let Some(connection) = self.connections.remove(key) else { return };
        let core = &mut self.core;
        if core.sessions.get(&connection.session.id) == Some(&key) {
            core.sessions.remove(&connection.session.id);
        }
        core.watches.abandon(key);
        core.event_bytes -= connection.output.event_bytes;
        core.shared.release(connection.peer.ip());
        let counters = core.counters();
        counters.connections.subtract(1);
        counters.outstanding.subtract(connection.pending.len() as u64);
        counters.local_sessions.subtract(connection.session.local.into());
        if self.connections.len() == 0 {
            core.deadlines.clear();
        }
    }

    /// Whether there is room in the log for one more line that clients can cause.
    pub fn may_complain(&mut self, now: Instant) -> bool {
        self.core.now = now;
        self.core.may_complain()
    }

    pub fn poll_woken(&mut self) -> impl Iterator<Item = Key> {
        self.core.woken.drain(..)
    }

    pub fn has_proposal(&self) -> bool {
        self.core.outbox.has_proposal()
    }

    /// Take one only when it can be sent: until then it goes on filling.
    pub fn poll_proposal(&mut self) -> Option<Proposal> {
        self.core.outbox.poll_proposal()
    }

    pub fn poll_snapshot_request(&mut self) -> bool {
        std::mem::take(&mut self.core.snapshot_wanted)
    }

    /// When [`Self::handle_time`] is next needed. No input brings it nearer than
    /// `REPORT_INTERVAL_MS`, unless it makes a report due at once.
    pub fn poll_deadline(&self) -> Option<Instant> {
        let closing = self.core.deadlines.front().map(|(at, _)| *at);
        closing.into_iter().chain(self.core.reports.deadline(self.core.now)).min()
    }

    pub fn handle_time(&mut self, now: Instant) {
        let core = &mut self.core;
        core.now = now;
        for _ in 0..CHECKS_PER_SLICE {
            let Some((_, key)) = core.deadlines.pop_front_if(|(at, _)| *at <= now) else { break };
            let Some(connection) = self.connections.live(key) else { continue };
            connection.in_deadline_queue = false;
            match connection.deadline {
                Some(at) if at > now => core.set_deadline(connection, at - now),
                Some(_) if matches!(connection.phase, Phase::Greeting) => {
                    core.expel(connection, format_args!("no handshake within {PATIENCE:?}"));
                }
                Some(_) => core.close(connection),
                None => {}
            }
        }
    }

    pub fn has_chores(&self) -> bool {
        !self.core.closed.is_empty() || !self.unswept.is_empty() || self.core.watches.needs_sweep()
    }

    /// Does one slice of the work that closing many connections leaves.
    pub fn do_chores(&mut self) {
        let core = &mut self.core;
        if core.closed.is_empty() {
            let slots = self.unswept.by_ref().take(CHECKS_PER_SLICE);
            core.closed.extend(slots.filter_map(|slot| self.connections.closed_at(slot)));
        }
        let later = core.closed.len().saturating_sub(CLOSES_PER_SLICE);
        core.woken.extend(core.closed.drain(later..));
        core.watches.sweep();
        core.publish_watch_counts();
    }
}
