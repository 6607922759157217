//! What the Raft core tells a shard: changes, outcomes, and whether to serve.

use std::time::Instant;

use super::link::ToShard;
use super::shared::lock;
use super::{Service, Shard};

impl Shard {
    pub fn handle_message(&mut self, now: Instant, message: ToShard) {
        self.core.now = now;
        while self.is_updating() {
            self.continue_walk();
        }
        match message {
            ToShard::Applied(update) => return self.begin_walk(update),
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
            ToShard::Stop(drained) => {
                self.core.is_stopping = true;
                self.drained = (self.connections.len() > 0).then_some(drained);
                self.unswept = 0..self.connections.slots();
                self.choose_service();
            }
        }
        self.take_stock();
    }

    /// Follows whatever may have settled commands or changed the version.
    pub(super) fn take_stock(&mut self) {
        self.core.state_bytes = self.core.version.memory_bytes();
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
            _ if !self.has_state || core.is_stopping => Service::None,
            Some(role) => Service::Full(role),
            None if core.shared.config.clients.read_only => Service::ReadOnly,
            None => Service::None,
        };
        *lock(&core.shared.desks[core.index].service) = core.service;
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

    fn publish_counts(&mut self) {
        let (counters, counts) = (self.core.counters(), self.core.version.counts());
        counters.zxid.set(self.core.version.zxid() as u64);
        counters.nodes.set(counts.nodes);
        counters.ephemerals.set(counts.ephemerals);
        counters.sessions.set(counts.sessions);
        counters.data_bytes.set(counts.data_bytes);
        self.core.publish_watch_counts();
    }
}
