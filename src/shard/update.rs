//! What the Raft core tells a shard: changes, outcomes, and whether to serve.

use std::ops::Range;
use std::time::Instant;

use super::connection::{Connection, Pending, Phase};
use super::context::Core;
use super::link::{Step, ToShard, Update};
use super::shared::lock;
use super::{Service, Shard};
use crate::limits::{CONNECTION_UNSENT_BYTES_PAUSE, CONNECTION_UNSENT_EVENT_BYTES_MAX};
use crate::state::{Change, Changes, Outcome, SessionId, State, Zxid};
use crate::wire::{EventKind, OpCode, perm, put_event};

/// Unsent events of a whole shard. Beyond it, connections that are behind with theirs are closed.
const SHARD_UNSENT_EVENT_BYTES_MAX: usize = 4 * CONNECTION_UNSENT_EVENT_BYTES_MAX;

impl Shard {
    pub fn handle_message(&mut self, now: Instant, message: ToShard) {
        self.core.now = now;
        match message {
            ToShard::Applied(update) => self.walk(update),
            ToShard::Renewed { refused } => return self.handle_renewed(&refused),
            ToShard::Reset(state) => {
                self.has_state = true;
                self.end_period();
                self.move_to(state);
                self.choose_service();
            }
            ToShard::Lost { count } => {
                for _ in 0..count {
                    if let Some(connection) = self.connections.live(self.core.outbox.settle()) {
                        self.core.close(connection);
                    }
                }
            }
            ToShard::Serving(role) => {
                if role.is_some() != self.role.is_some() {
                    self.end_period();
                }
                self.role = role;
                self.choose_service();
            }
        }
        self.hand_out_credit();
        self.publish_counts();
    }

    /// Closes the connection of every session.
    fn end_period(&mut self) {
        self.core.period = self.core.period.wrapping_add(1);
        self.connections.period = self.core.period;
        self.unswept = 0..self.connections.slots();
    }

    fn choose_service(&mut self) {
        let core = &mut self.core;
        core.service = match self.role {
            _ if !self.has_state => Service::None,
            Some(role) => Service::Full(role),
            None if core.shared.config.clients.read_only => Service::ReadOnly,
            None => Service::None,
        };
        *lock(&core.shared.desks[core.index].service) = core.service;
    }

    fn walk(&mut self, update: Update) {
        let Update { changes, steps, replies, state } = update;
        let mut done = 0;
        for (before, step) in steps {
            self.follow(&changes, done..before);
            done = before;
            match step {
                Step::Version(version) => self.move_to(version),
                Step::Outcome { outcome, zxid, reply } => {
                    self.deliver(outcome, zxid, &replies[reply]);
                }
            }
        }
        self.follow(&changes, done..changes.len());
        self.move_to(state);
    }

    fn move_to(&mut self, version: State) {
        self.core.version = version;
        for key in self.unblocked.drain(..) {
            if let Some(connection) = self.connections.live(key) {
                self.core.answer_waiting(connection);
            }
        }
    }

    fn follow(&mut self, changes: &Changes, range: Range<usize>) {
        for change in changes.iter(range) {
            match change {
                Change::Node { zxid, kind, path, acl } => {
                    self.core.watches.fire(kind, path, &mut self.recipients);
                    for &key in &self.recipients {
                        if let Some(connection) = self.connections.live(key)
                            && matches!(connection.phase, Phase::Open | Phase::Leaving)
                            && acl.permits(&connection.identities, perm::READ)
                        {
                            self.core.wake_for_output(connection);
                            self.core.notify(connection, zxid, kind, path);
                        }
                    }
                }
                Change::SessionConnected { session, generation, .. } => {
                    self.evict(session, |older| older.session.generation != generation);
                }
                // One that asked for this still has a reply to come.
                Change::SessionEnded { session } => {
                    self.evict(session, |owner| !matches!(owner.phase, Phase::Leaving));
                }
                // Logged once in the cluster: where the client is.
                Change::QuotaExceeded { session, breach } => {
                    let key = self.core.sessions.get(&session).copied();
                    if let Some(connection) = key.and_then(|key| self.connections.live(key)) {
                        self.core.complain(connection, breach);
                    }
                }
            }
        }
    }

    fn evict(&mut self, session: SessionId, applies: impl FnOnce(&Connection) -> bool) {
        let key = self.core.sessions.get(&session).copied();
        if let Some(connection) = key.and_then(|key| self.connections.live(key))
            && applies(connection)
        {
            self.core.close(connection);
        }
    }

    fn deliver(&mut self, outcome: Outcome, zxid: Zxid, body: &[u8]) {
        let core = &mut self.core;
        let Some(connection) = self.connections.live(core.outbox.settle()) else { return };
        core.wake_for_output(connection);
        let error = match (&connection.phase, outcome) {
            (Phase::Connecting { .. }, _) => return core.finish_handshake(connection, outcome),
            // TLS has failed.
            (Phase::Draining, _) => return,
            (_, Outcome::Replied(error)) => error,
            _ => return core.close(connection),
        };
        let write = core.dequeue(connection, Pending::is_write);
        let write = write.expect("the reads before a write are answered before it");
        core.reply(connection, write.header, write.since, zxid, error, body);
        if write.header.opcode == OpCode::CloseSession.code() {
            // There is no session left to vouch for.
            connection.lease = None;
            core.woken.push(connection.key);
            core.drain(connection);
        } else if connection.pending.front().is_some_and(|next| !next.is_write()) {
            self.unblocked.push(connection.key);
        }
    }

    /// Those who have waited go first, before any socket is read again.
    fn hand_out_credit(&mut self) {
        let core = &mut self.core;
        while core.outbox.has_credit()
            && let Some(key) = core.starved.pop_front()
        {
            if let Some(connection) = self.connections.live(key) {
                core.take_turn(connection, &[]);
                core.woken.push(key);
            }
        }
    }

    fn publish_counts(&self) {
        let (counters, counts) = (self.core.counters(), self.core.version.counts());
        counters.zxid.set(self.core.version.zxid() as u64);
        counters.nodes.set(counts.nodes);
        counters.ephemerals.set(counts.ephemerals);
        counters.sessions.set(counts.sessions);
        counters.data_bytes.set(counts.data_bytes);
        self.core.publish_watch_counts();
    }
}

impl Core {
    /// Sends a watch event. None is ever skipped on a connection that stays open.
    pub(super) fn notify(
        &mut self,
        connection: &mut Connection,
        zxid: Zxid,
        kind: EventKind,
        path: &str,
    ) {
        let width = connection.transport.xid;
        let output = &mut connection.output;
        let bytes = output.append(&mut self.buffers, |out| put_event(out, width, zxid, kind, path));
        output.event_bytes += bytes;
        self.event_bytes += bytes;
        connection.traffic.sent += 1;
        self.counters().packets_sent.add(1);
        let limit = if self.event_bytes > SHARD_UNSENT_EVENT_BYTES_MAX {
            CONNECTION_UNSENT_BYTES_PAUSE
        } else {
            CONNECTION_UNSENT_EVENT_BYTES_MAX
        };
        if output.event_bytes > limit {
            let cause = format_args!("it has left over {limit} bytes of watch events unread");
            self.expel(connection, cause);
        }
    }
}
