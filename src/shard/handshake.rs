//! A connection's first bytes, and the session that they ask for.

use super::connection::{Connection, Phase, Session};
use super::context::Core;
use super::{Service, lease};
use crate::runtime;
use crate::state::{Command, Outcome, SessionId, hash_password};
use crate::wire::{ConnectReply, ConnectRequest, handshake_len};

impl Core {
    /// Returns how many bytes it used, which is none until the greeting is whole.
    pub(super) fn take_greeting(&mut self, connection: &mut Connection, bytes: &[u8]) -> usize {
        if let Some(used) = self.take_word(connection, bytes) {
            return used;
        }
        let handshake = handshake_len(bytes).map(|length| bytes.get(..length?));
        let Some(handshake) = handshake.transpose() else { return 0 };
        match handshake.and_then(ConnectRequest::parse) {
            Ok(request) => self.take_handshake(connection, &request),
            Err(_) => {
                let start = bytes[..bytes.len().min(8)].escape_ascii();
                let cause = format_args!("\"{start}\" begins no handshake or four-letter word");
                self.expel(connection, cause);
            }
        }
        handshake.map_or(bytes.len(), <[u8]>::len)
    }

    fn take_handshake(&mut self, connection: &mut Connection, request: &ConnectRequest) {
        let clients = &self.shared.config.clients;
        let timeout_ms = u32::try_from(request.timeout_ms)
            .unwrap_or(0)
            .clamp(clients.min_session_timeout_ms, clients.max_session_timeout_ms);
        let mut reply = ConnectReply { timeout_ms: timeout_ms as i32, ..request.reply() };
        if request.session == 0 {
            reply.session = (runtime::random::<SessionId>() & SessionId::MAX).max(1);
            reply.password = runtime::random();
        } else {
            reply.session = request.session;
            reply.password = request.password.try_into().unwrap_or_default();
        }
        connection.period = Some(self.period);
        connection.deadline = None;
        connection.transport = request.transport;
        connection.dialect = request.dialect();
        connection.session.timeout_ms = timeout_ms;
        connection.traffic.received += 1;
        self.counters().packets_received.add(1);
        self.add_transport_identities(connection);

        match self.service {
            Service::Full(_) => self.propose_session(connection, request, reply),
            Service::ReadOnly if self.suits_read_only_service(request) => {
                // Negative, so that it is never the id of a replicated session made later.
                reply.session |= SessionId::MIN;
                reply.read_only = Some(true);
                connection.session =
                    Session { id: reply.session, generation: 0, timeout_ms, local: true };
                connection.phase = Phase::Open;
                self.counters().local_sessions.add(1);
                self.note_alive(connection);
                self.greet(connection, &reply);
            }
            // Any reply but an acceptance would tell the client that its session has expired.
            _ => {
                self.counters().connections_rejected.add(1);
                self.close(connection);
            }
        }
    }

    /// Without a quorum nobody can vouch for a replicated session. A local one owns nothing,
    /// so whoever names it may have it.
    fn suits_read_only_service(&self, request: &ConnectRequest) -> bool {
        request.read_only == Some(true)
            && request.last_zxid_seen <= self.version.zxid()
            && request.session <= 0
            && self.version.session(request.session).is_none()
    }

    fn propose_session(
        &mut self,
        connection: &mut Connection,
        request: &ConnectRequest,
        reply: ConnectReply,
    ) {
        let (session, timeout_ms) = (reply.session, connection.session.timeout_ms);
        let last_zxid_seen = request.last_zxid_seen;
        let command = if request.session == 0 {
            let password_hash = hash_password(&reply.password);
            Command::Open { session, password_hash, timeout_ms, last_zxid_seen }
        } else {
            let password_hash = hash_password(request.password);
            Command::Resume { session, password_hash, timeout_ms, last_zxid_seen }
        };
        // It takes no heed of credit: it is small, and a connection has one at most.
        self.outbox.push(connection.key, &command, false);
        connection.phase = Phase::Connecting(Box::new((reply, self.now)));
    }

    pub(super) fn finish_handshake(&mut self, connection: &mut Connection, outcome: Outcome) {
        let Phase::Connecting(handshake) = &connection.phase else { return };
        let (reply, proposed) = **handshake;
        match outcome {
            Outcome::Connected { generation } => {
                (connection.session.id, connection.session.generation) =
                    (reply.session, generation);
                connection.phase = Phase::Open;
                lease::renew(connection, proposed);
                let key = connection.key;
                *self.sessions.entry(&reply.session, || (reply.session, key)).1 = key;
                self.greet(connection, &reply);
            }
            Outcome::Expired => {
                let (version, read_only) = (reply.version, reply.read_only);
                self.greet(connection, &ConnectReply { version, read_only, ..Default::default() });
                self.drain(connection);
            }
            Outcome::Refused | Outcome::Replied(_) => {
                self.counters().connections_rejected.add(1);
                self.close(connection);
            }
        }
    }

    fn greet(&mut self, connection: &mut Connection, reply: &ConnectReply) {
        connection.output.append(&mut self.buffers, |out| reply.encode(out));
        connection.output.has_reply = true;
        connection.traffic.sent += 1;
        self.counters().packets_sent.add(1);
    }
}
