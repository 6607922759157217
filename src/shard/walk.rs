//! Moving from one version to the next: changes fire watches, and outcomes become replies.
//!
//! A large update takes several slices. Between them the shard still has the old version, from
//! which it may answer only those who have been told nothing newer, and only without a watch.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Shard;
use super::admission::sets_watch;
use super::connection::{Connection, Pending, Phase};
use super::context::Core;
use super::link::{Step, Update};
use crate::limits::CONNECTION_UNSENT_EVENT_BYTES_MAX;
use crate::state::{Change, Changes, Outcome, SessionId, State, Zxid};
use crate::wire::{ErrorCode, EventKind, OpCode, Request, perm, put_event};

/// The work in one slice. A change is one unit.
const SLICE_EFFORT: usize = 8192;
/// An event usually costs a system call as well.
const EVENT_EFFORT: usize = 32;
const PATH_BYTES_PER_EFFORT: usize = 64;

/// What is left of an update.
pub struct Walk {
    changes: Arc<Changes>,
    /// How many of them are dealt with.
    done: usize,
    steps: VecDeque<(usize, Step)>,
    replies: Vec<u8>,
    state: State,
}

impl Shard {
    /// Whether an update is half done. [`Self::do_chores`] continues it, and the next message
    /// would finish it in one go.
    pub fn is_updating(&self) -> bool {
        self.core.is_updating
    }

    /// What a large update has replaced. Freeing it may take too long for this core.
    pub fn poll_garbage(&mut self) -> Option<(State, Arc<Changes>)> {
        self.garbage.take()
    }

    pub(super) fn begin_walk(&mut self, update: Update) {
        let Update { changes, steps, replies, state } = update;
        self.core.updates = self.core.updates.wrapping_add(1);
        if changes.len() > SLICE_EFFORT {
            self.garbage = Some((self.core.version.clone(), changes.clone()));
        }
        self.walk = Some(Walk { changes, done: 0, steps: steps.into(), replies, state });
        self.continue_walk();
    }

    pub(super) fn continue_walk(&mut self) {
        let Some(mut walk) = self.walk.take() else { return };
        let mut effort = SLICE_EFFORT;
        loop {
            let until = walk.steps.front().map_or(walk.changes.len(), |(before, _)| *before);
            for change in walk.changes.iter(walk.done..until) {
                if effort == 0 || !self.follow(change, &mut effort) {
                    break;
                }
                walk.done += 1;
            }
            self.core.is_updating = walk.done < until;
            if self.core.is_updating {
                self.walk = Some(walk);
                return self.shed();
            }
            match walk.steps.pop_front() {
                Some((_, Step::Version(version))) => self.move_to(version),
                Some((_, Step::Outcome { outcome, zxid, reply })) => {
                    self.deliver(outcome, zxid, &walk.replies[reply]);
                }
                None => break,
            }
        }
        self.move_to(walk.state);
        self.core.woken.append(&mut self.core.held_back);
        self.shed();
        self.take_stock();
    }

    pub(super) fn move_to(&mut self, version: State) {
        self.core.version = version;
        for key in self.unblocked.drain(..) {
            if let Some(connection) = self.connections.live(key) {
                // It may have sent the reply to its write, and gone back to sleep, in an earlier slice.
                self.core.wake_for_output(connection);
                self.core.answer_waiting(connection);
                self.core.account(connection);
            }
        }
    }

    /// Returns whether the effort was enough. If not, the same change has to follow.
    fn follow(&mut self, change: Change, effort: &mut usize) -> bool {
        *effort -= 1;
        match change {
            Change::Node { zxid, kind, path, acl } => {
                if self.recipients.is_empty() {
                    self.core.watches.fire(kind, path, &mut self.recipients);
                }
                while *effort > 0
                    && let Some(key) = self.recipients.pop()
                {
                    let cost = EVENT_EFFORT + path.len() / PATH_BYTES_PER_EFFORT;
                    *effort = effort.saturating_sub(cost);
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
        self.recipients.is_empty()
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
        connection.last_update = core.updates;
        let error = match (&connection.phase, outcome) {
            (Phase::Connecting(_), _) => return core.finish_handshake(connection, outcome),
            // TLS has failed.
            (Phase::Draining, _) => return,
            (_, Outcome::Replied(error)) => error,
            _ => return core.close(connection),
        };
        if error == ErrorCode::ReconfigDisabled && core.take_reconfig(connection, body) {
            return;
        }
        let write = core.dequeue(connection, Pending::is_write);
        let write = write.expect("the reads before a write are answered before it");
        core.reply(connection, write.header, write.since, zxid, error, body);
        core.account(connection);
        if write.header.opcode == OpCode::CloseSession.code() {
            // There is no session left to vouch for.
            connection.lease = None;
            core.woken.push(connection.key);
            core.drain(connection);
        } else if connection.pending.front().is_some_and(|next| !next.is_write()) {
            self.unblocked.push(connection.key);
        }
    }
}

impl Core {
    /// Whether the connection has been told of something newer than the shard's version.
    pub(super) fn is_ahead(&self, connection: &Connection) -> bool {
        self.is_updating && connection.last_update == self.updates
    }

    /// Whether `request` would be answered now, and needs the watches to match the version.
    pub(super) fn needs_whole_version(&self, connection: &Connection, request: &Request) -> bool {
        self.is_updating
            && connection.pending.is_empty()
            && (sets_watch(request)
                || matches!(request, Request::CheckWatches { .. } | Request::RemoveWatches { .. }))
    }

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
        output.event_bytes +=
            output.append(&mut self.buffers, |out| put_event(out, width, zxid, kind, path));
        connection.last_update = self.updates;
        connection.traffic.sent += 1;
        self.counters().packets_sent.add(1);
        if output.event_bytes > CONNECTION_UNSENT_EVENT_BYTES_MAX {
            let cause = format_args!(
                "it has left over {CONNECTION_UNSENT_EVENT_BYTES_MAX} bytes of watch events unread"
            );
            self.expel(connection, cause);
        }
        self.account(connection);
    }
}
