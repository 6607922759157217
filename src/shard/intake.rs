//! From a connection's bytes to requests that are answered, queued or proposed.

use std::time::{Duration, Instant};

use super::connection::{Connection, Pending, PendingKind, Phase, Stall};
use super::context::Core;
use super::{Key, Shard};
use crate::limits::{MULTI_BYTES_WEIGHT, SKIPPED_REQUEST_BYTES_MAX};
use crate::state::Command;
use crate::wire::{
    Dialect, ErrorCode, OpCode, ParseError, Request, RequestHeader, Write, trace_context_len,
};

/// Requests that one connection gets through before the others have their turn.
const REQUESTS_PER_TURN: usize = 512;
const LENGTH_BYTES: usize = size_of::<u32>();

/// What a connection needs from its driver once its output has been offered to the socket.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Appetite {
    /// More bytes.
    Read,
    /// It has requests left: let the others run, then call [`Shard::handle_bytes`] with none.
    Resume,
    /// Nothing until it is woken, or its socket takes more.
    Wait,
    /// To be closed.
    Finished,
}

/// How many bytes a step used, or why it could use none. `Ok(0)` asks for more bytes.
type Taken = Result<usize, Stall>;

impl Shard {
    pub fn appetite(&mut self, key: Key) -> Appetite {
        let Some(connection) = self.connections.live(key) else { return Appetite::Finished };
        let core = &mut self.core;
        if core.is_stopping && matches!(connection.phase, Phase::Greeting | Phase::Open) {
            connection.stall = None;
            if connection.pending.is_empty() {
                core.drain(connection);
            }
        }
        let resume_if = |ready| if ready { Appetite::Resume } else { Appetite::Wait };
        match (&connection.phase, connection.stall) {
            (Phase::Draining, _) if connection.has_sent_all() => Appetite::Finished,
            (Phase::Connecting(_), _) => Appetite::Wait,
            (Phase::Open, Some(Stall::Turn)) => Appetite::Resume,
            (Phase::Open, Some(Stall::Rush | Stall::Credit)) => Appetite::Wait,
            (Phase::Open, Some(Stall::Room)) => {
                resume_if(connection.has_room(core.holdings.room()))
            }
            (Phase::Open, Some(Stall::Space)) => resume_if(connection.granted_bytes > 0),
            // Also if a new update began between its wake-up and its turn.
            (Phase::Open, Some(Stall::Update)) if core.is_updating => {
                core.held_back.push(key);
                Appetite::Wait
            }
            (Phase::Open, Some(Stall::Update)) => Appetite::Resume,
            (Phase::Open, Some(Stall::Barrier)) => resume_if(connection.is_settled()),
            _ if connection.input_ended => Appetite::Wait,
            // Also when the bytes will be ignored: closing on unread ones would reset the socket.
            _ => Appetite::Read,
        }
    }

    pub fn handle_bytes(&mut self, key: Key, now: Instant, bytes: &[u8]) {
        let core = &mut self.core;
        core.now = now;
        let Some(connection) = self.connections.live(key) else { return };
        core.counters().bytes_received.add(bytes.len() as u64);
        core.note_alive(connection);
        core.holdings.note_received(connection, bytes.len(), now);
        core.take_in(connection, bytes);
    }

    /// The client will send no more. `echo srvr | nc` does that, and still wants its answer.
    pub fn handle_end_of_input(&mut self, key: Key) {
        let Some(connection) = self.connections.live(key) else { return };
        connection.input_ended = true;
        if matches!(connection.phase, Phase::Greeting | Phase::Open) {
            connection.phase = Phase::Closed;
        }
    }
}

impl Core {
    pub(super) fn note_alive(&mut self, connection: &mut Connection) {
        if connection.session.local {
            let timeout = Duration::from_millis(connection.session.timeout_ms.into());
            self.set_deadline(connection, timeout);
        }
        self.reports.note_alive(connection, self.now);
    }

    pub(super) fn take_turn(&mut self, connection: &mut Connection, bytes: &[u8]) {
        self.take_requests(connection, bytes, REQUESTS_PER_TURN);
    }

    /// Takes `budget` requests at most, and keeps the rest of the input.
    pub(super) fn take_requests(
        &mut self,
        connection: &mut Connection,
        bytes: &[u8],
        mut budget: usize,
    ) {
        if self.is_stopping
            || !matches!(connection.phase, Phase::Greeting | Phase::Connecting(_) | Phase::Open)
        {
            return;
        }
        let mut input = std::mem::take(&mut connection.input);
        if let Some(layers) = &mut connection.layers {
            if let Err(error) = layers.receive(bytes, &mut input, &mut self.buffers) {
                self.complain(connection, format_args!("closing the connection: TLS: {error}"));
                return self.drain(connection);
            }
        } else if input.is_empty() {
            // The usual case: whole requests, parsed where the socket put them.
            let used = self.take_all(connection, bytes, &mut budget);
            input.extend(&bytes[used..], &mut self.buffers);
            return connection.keep_input(input);
        } else {
            input.extend(bytes, &mut self.buffers);
        }
        loop {
            let used = self.take_all(connection, input.as_slice(), &mut budget);
            input.consume(used, &mut self.buffers);
            let hungry = connection.stall.is_none() && matches!(connection.phase, Phase::Open);
            let Some(layers) = connection.layers.as_mut().filter(|_| hungry) else { break };
            match layers.expand(&mut input, &mut self.buffers) {
                Ok(true) => {}
                Ok(false) => {
                    if let Some(length) = layers.awaited_block_bytes() {
                        connection.stall =
                            self.holdings.reserve(connection, length, self.now).err();
                    }
                    break;
                }
                Err(error) => return self.expel(connection, error),
            }
        }
        connection.keep_input(input);
    }

    /// Works through `bytes` until they run out or the connection stalls. Returns how many it used.
    fn take_all(&mut self, connection: &mut Connection, bytes: &[u8], budget: &mut usize) -> usize {
        let mut rest = bytes;
        connection.stall = loop {
            let taken = match connection.phase {
                _ if rest.is_empty() => break None,
                Phase::Greeting => {
                    let used = self.take_greeting(connection, rest);
                    // What follows a handshake may be compressed, so it needs a turn of its own.
                    rest = &rest[used..];
                    break (used > 0 && !rest.is_empty()).then_some(Stall::Turn);
                }
                Phase::Connecting(_) => Err(Stall::Turn),
                Phase::Open if *budget == 0 => Err(Stall::Turn),
                Phase::Open => self.take_frame(connection, rest),
                _ => Ok(rest.len()),
            };
            match taken {
                Ok(0) => break None,
                Ok(used) => rest = &rest[used..],
                Err(stall) => break Some(stall),
            }
            *budget = budget.saturating_sub(1);
        };
        if let Some(Stall::Credit) = connection.stall {
            self.starved.push_back(connection.key);
        }
        self.publish_watch_counts();
        bytes.len() - rest.len()
    }

    fn take_frame(&mut self, connection: &mut Connection, bytes: &[u8]) -> Taken {
        if connection.skip_bytes > 0 {
            let skipped = bytes.len().min(connection.skip_bytes as usize);
            connection.skip_bytes -= skipped as u32;
            return Ok(skipped);
        }
        if connection.trace_context_due {
            let Ok(length) = trace_context_len(bytes) else {
                self.expel(connection, "a trace context does not end");
                return Ok(0);
            };
            connection.trace_context_due = length.is_none();
            return Ok(length.unwrap_or(0));
        }
        if !connection.has_room(self.holdings.room()) {
            return Err(Stall::Room);
        }
        if self.is_ahead(connection) {
            return Err(Stall::Update);
        }
        let Some((length, rest)) = bytes.split_first_chunk() else { return Ok(0) };
        let length = u32::from_be_bytes(*length) as usize;
        if length > SKIPPED_REQUEST_BYTES_MAX {
            self.complain_of_size(connection, length);
            self.close(connection);
            return Ok(0);
        }
        let payload = &rest[..length.min(rest.len())];
        let whole = payload.len() == length;
        let Ok((header, body)) = RequestHeader::parse(payload, connection.transport.xid) else {
            if whole {
                self.expel(connection, "a frame is too short to be a request");
            }
            return Ok(0);
        };
        if length > self.request_limit(connection.dialect).1 {
            // ZooKeeper closes, and its clients count on that. Earlier requests are still answered.
            let closes = connection.dialect == Dialect::ZooKeeper;
            if closes && !connection.is_settled() {
                return Err(Stall::Barrier);
            }
            self.complain_of_size(connection, length);
            if closes {
                self.drain(connection);
                return Ok(bytes.len());
            }
            self.refuse(connection, header, ErrorCode::BadArguments);
            connection.skip_bytes = (length - payload.len()) as u32;
        } else if whole {
            self.take_request(connection, header, body)?;
        } else {
            return self.holdings.reserve(connection, length, self.now).map(|()| 0);
        }
        self.holdings.release(connection);
        connection.trace_context_due = connection.transport.tracing;
        connection.traffic.received += 1;
        self.counters().packets_received.add(1);
        Ok(LENGTH_BYTES + payload.len())
    }

    /// The setting's name, and its value.
    fn request_limit(&self, dialect: Dialect) -> (&'static str, usize) {
        let clients = &self.shared.config.clients;
        match dialect {
            Dialect::ZooKeeper => ("request_bytes_max", clients.request_bytes_max),
            Dialect::ClickHouse => {
                ("clickhouse_request_bytes_max", clients.clickhouse_request_bytes_max)
            }
        }
    }

    fn complain_of_size(&mut self, connection: &Connection, length: usize) {
        let (name, limit) = self.request_limit(connection.dialect);
        let complaint =
            format_args!("refused a request of {length} bytes: clients.{name} is {limit}");
        self.complain(connection, complaint);
    }

    fn take_request(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        body: &[u8],
    ) -> Result<(), Stall> {
        let barred = self.shared.config.auth.required && !connection.authenticated;
        let request = Request::parse(header.opcode, body, connection.dialect);
        let authenticates = [OpCode::Auth.code(), OpCode::Sasl.code()].contains(&header.opcode);
        let ends = barred || matches!(request, Err(ParseError::UnknownOpcode(_)));
        // So the identities of a connection never change under a request that waits.
        if (authenticates || ends) && !connection.is_settled() {
            return Err(Stall::Barrier);
        }
        match request {
            Ok(Request::Auth { scheme, credentials }) => {
                self.add_auth(connection, header, &scheme, credentials);
            }
            Ok(Request::Sasl { token }) => self.continue_sasl(connection, header, token),
            // Clients take any answer but AuthFailed for success, so ZooKeeper gives none.
            Err(error) if authenticates => {
                self.complain(connection, format_args!("closing the connection: {error}"));
                self.drain(connection);
            }
            _ if barred => {
                self.complain(connection, "closing the connection: auth.required is set");
                self.say_last(connection, header, 0, ErrorCode::SessionClosedRequireAuth);
            }
            Err(error @ ParseError::UnknownOpcode(_)) => {
                self.complain(connection, format_args!("closing the connection: {error}"));
                self.say_last(connection, header, -1, error.code());
            }
            Err(error) => self.refuse(connection, header, error.code()),
            Ok(request) => {
                if !connection.dialect_settled && header.opcode != OpCode::Ping.code() {
                    connection.dialect_settled = true;
                    if request.is_clickhouse_probe() {
                        connection.dialect = Dialect::ClickHouse;
                    }
                }
                if self.needs_whole_version(connection, &request) {
                    return Err(Stall::Update);
                }
                if let Err(excess) = self.check_limits(connection, &request, body.len()) {
                    self.refuse_excess(connection, header, &request, &excess);
                    return Ok(());
                }
                match request {
                    Request::Write(write) => self.take_write(connection, header, body, &write)?,
                    _ if connection.pending.is_empty() => {
                        self.answer(connection, header, self.now, &request);
                    }
                    _ => {
                        connection.waiting_bodies.extend(body, &mut self.buffers);
                        self.enqueue(connection, header, PendingKind::Local(body.len()));
                    }
                }
            }
        }
        Ok(())
    }

    fn take_write(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        body: &[u8],
        write: &Write,
    ) -> Result<(), Stall> {
        let leaves = matches!(write, Write::CloseSession);
        if connection.session.local {
            if leaves {
                self.say_last(connection, header, self.version.zxid(), ErrorCode::Ok);
            } else {
                self.refuse(connection, header, ErrorCode::NotReadOnly);
            }
            return Ok(());
        }
        if !self.outbox.has_credit() {
            return Err(Stall::Credit);
        }
        let command = Command::Request {
            session: connection.session.id,
            generation: connection.session.generation,
            identities: connection.identities.as_bytes(),
            dialect: connection.dialect,
            opcode: header.opcode,
            body,
        };
        let after_reads = connection.pending.back().is_some_and(|last| !last.is_write());
        self.outbox.push(connection.key, &command, after_reads);
        let bytes =
            body.len() * if matches!(write, Write::Multi(_)) { MULTI_BYTES_WEIGHT } else { 1 };
        connection.writing_bytes += bytes as u32;
        self.enqueue(connection, header, PendingKind::Write(bytes));
        if leaves {
            connection.phase = Phase::Leaving;
        }
        Ok(())
    }

    /// Answers with an error, in its turn.
    pub(super) fn refuse(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        error: ErrorCode,
    ) {
        if connection.pending.is_empty() {
            self.reply(connection, header, self.now, self.version.zxid(), error, &[]);
        } else {
            self.enqueue(connection, header, PendingKind::Refused(error));
        }
    }

    fn enqueue(&mut self, connection: &mut Connection, header: RequestHeader, kind: PendingKind) {
        let pending = Pending { header, since: self.now, kind };
        self.queues.lend(&mut connection.pending).push_back(pending);
        self.counters().outstanding.add(1);
    }
}
