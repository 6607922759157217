//! From a connection's output to its socket.

use std::time::Instant;

use super::connection::{Connection, Phase};
use super::context::{Core, PATIENCE};
use super::{Key, Shard};

impl Shard {
    /// What to offer the socket. Tell [`Self::handle_sent`] how much it took, and ask again.
    pub fn poll_transmit(&mut self, key: Key, now: Instant) -> &[u8] {
        let core = &mut self.core;
        core.now = now;
        let Some(connection) = self.connections.live(key) else { return &[] };
        let mut permitted = true;
        if connection.layers.as_ref().is_none_or(|layers| layers.sealed.is_empty()) {
            core.answer_deferred(connection);
            core.continue_word(connection);
            permitted = core.reports.permits_output(connection, now);
            if permitted {
                core.seal(connection);
            }
        }
        // This call follows every turn and every send.
        core.account(connection);
        if !permitted {
            return &[];
        }
        connection
            .layers
            .as_ref()
            .map_or(&connection.output.frames, |layers| &layers.sealed)
            .as_slice()
    }

    pub fn handle_sent(&mut self, key: Key, count: usize) {
        let core = &mut self.core;
        let Some(connection) = self.connections.live(key) else { return };
        core.counters().bytes_sent.add(count as u64);
        match &mut connection.layers {
            Some(layers) => layers.sealed.consume(count, &mut core.buffers),
            None => connection.output.consume(count, &mut core.buffers),
        }
        connection.note_progress(core.now);
        match connection.phase {
            Phase::Reciting(_) | Phase::Draining => core.set_deadline(connection, PATIENCE),
            // We are not reading its pings, but it is reading our replies.
            Phase::Open if connection.stall.is_some() => core.note_alive(connection),
            _ => {}
        }
    }
}

impl Core {
    fn seal(&mut self, connection: &mut Connection) {
        let Some(layers) = &mut connection.layers else { return };
        let output = &mut connection.output;
        let last = matches!(connection.phase, Phase::Draining) && output.is_empty();
        layers.seal(output.frames.as_slice(), last, &mut self.buffers);
        output.consume(output.frames.len(), &mut self.buffers);
    }
}
