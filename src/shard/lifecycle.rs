//! A shard, and how its connections come and go.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::mpsc;

use super::connection::{Connections, Phase, Stall};
use super::context::{Core, PATIENCE};
use super::layers::Layers;
use super::link::{Proposal, Role};
use super::shared::Crowd;
use super::walk::Walk;
use super::{Key, Shared};
use crate::limits::SHARD_HANDSHAKES_MAX;
use crate::state::{Changes, State};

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
    /// Slots that may hold connections of an earlier period of service, or unaware of the stop.
    pub(super) unswept: Range<usize>,
    /// The latest connections, back to the oldest that has not shaken hands.
    newcomers: VecDeque<Key>,
    pub(super) walk: Option<Walk>,
    pub(super) garbage: Option<(State, Arc<Changes>)>,
    /// Dropped when a stopping shard has no connection left.
    pub(super) drained: Option<mpsc::Sender<!>>,
    /// Connections whose oldest requests have just stopped waiting for a write.
    pub(super) unblocked: Vec<Key>,
    /// Those who have yet to be sent the current event.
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
            newcomers: VecDeque::new(),
            walk: None,
            garbage: None,
            drained: None,
            unblocked: Vec::new(),
            recipients: Vec::new(),
        }
    }

    /// `None` turns the client away. Otherwise [`Self::handle_gone`] must follow in the end.
    pub fn handle_accepted(&mut self, now: Instant, peer: SocketAddr, secure: bool) -> Option<Key> {
        let core = &mut self.core;
        core.now = now;
        if core.is_stopping {
            return None;
        }
        // An IPv4 client of a dual-stack socket has to match IPv4 ACLs.
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let tls = if secure { Some(core.shared.tls.as_ref()?.accept().ok()?) } else { None };
        if let Err(crowd) = core.shared.admit(peer.ip()) {
            core.counters().connections_rejected.add(1);
            if core.may_complain() {
                tracing::warn!(client = %peer, "refused a connection: {crowd}");
            }
            if let Crowd::Node(_) = crowd {
                // So sockets that say nothing cannot keep a client out for more than one try.
                self.thin_out_newcomers(true);
            }
            return None;
        }
        let connection = self.connections.insert(peer, now);
        connection.layers = tls.map(|tls| Box::new(Layers::with_tls(tls)));
        core.set_deadline(connection, PATIENCE);
        core.counters().connections.add(1);
        let key = connection.key;
        self.newcomers.push_back(key);
        self.thin_out_newcomers(self.newcomers.len() > SHARD_HANDSHAKES_MAX);
        Some(key)
    }

    /// Forgets those at the front that have shaken hands. If `crowded`, closes the next.
    fn thin_out_newcomers(&mut self, crowded: bool) {
        while let Some(&key) = self.newcomers.front() {
            let silent =
                self.connections.live(key).filter(|it| matches!(it.phase, Phase::Greeting));
            match silent {
                Some(connection) if crowded => {
                    let cause = format_args!(
                        "it has sent no handshake, and the node is full or {SHARD_HANDSHAKES_MAX} \
                         connections have come since"
                    );
                    self.core.expel(connection, cause);
                    self.newcomers.pop_front();
                    return;
                }
                Some(_) => return,
                None => self.newcomers.pop_front(),
            };
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.core.is_stopping
    }

    /// The driver has let go of the socket. The session, if any, lives on.
    pub fn handle_gone(&mut self, key: Key) {
        let Some(mut connection) = self.connections.remove(key) else { return };
        let core = &mut self.core;
        if core.sessions.get(&connection.session.id) == Some(&key) {
            core.sessions.remove(&connection.session.id);
        }
        core.watches.abandon(key);
        core.clear_out(&mut connection);
        core.shared.release(connection.peer.ip());
        let counters = core.counters();
        counters.connections.subtract(1);
        counters.outstanding.subtract(connection.pending.len() as u64);
        counters.local_sessions.subtract(connection.session.local.into());
        if self.connections.len() == 0 {
            core.deadlines.clear();
            self.drained = None;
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
        let others = [self.core.reports.deadline(self.core.now), self.core.holdings.deadline()];
        closing.into_iter().chain(others.into_iter().flatten()).min()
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
                Some(_) if connection.stall == Some(Stall::Rush) => core.note_alive(connection),
                Some(_) => core.close(connection),
                None => {}
            }
        }
        self.review_laggards();
    }

    pub fn has_chores(&self) -> bool {
        let core = &self.core;
        core.is_updating
            || !core.slices.is_empty()
            || core.rush.is_on()
            || core.holdings.can_grant()
            || !core.closed.is_empty()
            || !self.unswept.is_empty()
            || core.watches.needs_sweep()
    }

    /// Does one slice of each job that would take too long in one go.
    pub fn do_chores(&mut self) {
        self.continue_walk();
        self.make_slice();
        self.serve_line();
        self.hand_out_space();
        let core = &mut self.core;
        if core.closed.is_empty() {
            let slots = self.unswept.by_ref().take(CHECKS_PER_SLICE);
            let keys = slots.filter_map(|slot| self.connections.key_at(slot));
            let ending = keys.filter(|(_, closed)| *closed || core.is_stopping);
            core.closed.extend(ending.map(|(key, _)| key));
        }
        let later = core.closed.len().saturating_sub(CLOSES_PER_SLICE);
        core.woken.extend(core.closed.drain(later..));
        core.watches.sweep();
        core.publish_watch_counts();
    }
}
