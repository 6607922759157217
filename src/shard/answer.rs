//! Replies, and the requests that a shard answers by itself.

use std::time::Instant;

use super::auth;
use super::connection::{Connection, Pending, PendingKind};
use super::context::Core;
use super::long::Long;
use super::output::{Deferred, lengthen};
use super::watches::{ANY, CHILDREN, DATA, Modes, PERSISTENT, RECURSIVE};
use crate::state::{LongReply, WatchKind, Zxid};
use crate::wire::{
    Dialect, ErrorCode, EventKind, Listing, OpCode, Put, Read, ReplyFrame, Request, RequestHeader,
    SetWatches, Stat, WatchMode, WatcherType, XidWidth, perm,
};

/// An event that makes up for changes missed while away belongs to no one of them.
const CATCH_UP_ZXID: Zxid = -1;

fn modes_of(watcher: WatcherType) -> Modes {
    match watcher {
        WatcherType::Children => CHILDREN,
        WatcherType::Data => DATA,
        WatcherType::Any => ANY,
        WatcherType::Persistent => PERSISTENT,
        WatcherType::Recursive => RECURSIVE,
    }
}

/// For a request that has waited as bytes.
fn parse_again(header: RequestHeader, body: &[u8], dialect: Dialect) -> Request<'_> {
    Request::parse(header.opcode, body, dialect).expect("it was parsed when it arrived")
}

/// Appends a reply with the body that `put_body` appends, or nothing if that returns a long one.
fn put_reply(
    out: &mut Vec<u8>,
    width: XidWidth,
    xid: i64,
    zxid: Zxid,
    put_body: impl FnOnce(&mut Vec<u8>) -> Result<Option<LongReply>, ErrorCode>,
) -> Option<LongReply> {
    let start = out.len();
    let frame = ReplyFrame::begin(out, width, xid, zxid);
    match put_body(out) {
        Ok(None) => frame.finish(out, ErrorCode::Ok),
        Err(error) => frame.finish(out, error),
        Ok(long) => {
            out.truncate(start);
            return long;
        }
    }
    None
}

impl Core {
    pub(super) fn reply(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        since: Instant,
        zxid: Zxid,
        error: ErrorCode,
        body: &[u8],
    ) {
        connection.output.append(&mut self.buffers, |out| {
            let start = out.len();
            let frame = ReplyFrame::begin(out, connection.transport.xid, header.xid, zxid);
            out.put_raw(body);
            frame.finish(out, error);
            // An error has no body, but the Java client reads a SASL token before the error.
            if error != ErrorCode::Ok && header.opcode == OpCode::Sasl.code() {
                out.put_nullable(None);
                lengthen(&mut out[start..], size_of::<i32>());
            }
        });
        self.count_reply(connection, header, since, zxid);
    }

    /// Replies to a settled connection, and closes it after that.
    pub(super) fn say_last(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        zxid: Zxid,
        error: ErrorCode,
    ) {
        self.reply(connection, header, self.now, zxid, error, &[]);
        self.drain(connection);
    }

    fn count_reply(
        &self,
        connection: &mut Connection,
        to: RequestHeader,
        since: Instant,
        zxid: Zxid,
    ) {
        connection.output.has_reply = true;
        let latency = self.now.saturating_duration_since(since);
        connection.traffic.record_reply(to, zxid, self.now, latency);
        self.counters().record_reply(to.opcode, latency.as_micros() as u64);
    }

    /// The connection's oldest unanswered request, if it is `wanted`.
    pub(super) fn dequeue(
        &mut self,
        connection: &mut Connection,
        wanted: impl FnOnce(&Pending) -> bool,
    ) -> Option<Pending> {
        let oldest = connection.pending.pop_front_if(|oldest| wanted(oldest))?;
        if let PendingKind::Write(bytes) = oldest.kind {
            connection.writing_bytes -= bytes as u32;
        }
        if connection.pending.is_empty() {
            self.queues.reclaim(&mut connection.pending);
        }
        self.counters().outstanding.subtract(1);
        Some(oldest)
    }

    /// Answers, from the current version, everything up to the connection's next write.
    pub(super) fn answer_waiting(&mut self, connection: &mut Connection) {
        let mut bodies = std::mem::take(&mut connection.waiting_bodies);
        while let Some(Pending { header, since, kind }) =
            self.dequeue(connection, |next| !next.is_write())
        {
            let zxid = self.version.zxid();
            match kind {
                PendingKind::Write(_) => unreachable!("it was not dequeued"),
                PendingKind::Refused(error) => {
                    self.reply(connection, header, since, zxid, error, &[])
                }
                PendingKind::Local(length) => {
                    let body = &bodies.as_slice()[..length];
                    match parse_again(header, body, connection.dialect) {
                        request @ (Request::Read(_) | Request::WhoAmI)
                            if !connection.output.is_below(self.holdings.room()) =>
                        {
                            if let Request::Read(read) = &request {
                                self.watch_without_reading(connection, read);
                            }
                            let (body, version) = (body.into(), self.version.clone());
                            connection.output.defer(Deferred::Read { header, body, version });
                            self.count_reply(connection, header, since, zxid);
                        }
                        request => self.answer(connection, header, since, &request),
                    }
                    bodies.consume(length, &mut self.buffers);
                }
            }
        }
        connection.waiting_bodies = bodies;
    }

    /// Answers a request that is neither a write nor authentication, and whose turn it is.
    pub(super) fn answer(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        since: Instant,
        request: &Request,
    ) {
        let (key, zxid) = (connection.key, self.version.zxid());
        let found = |found| if found { ErrorCode::Ok } else { ErrorCode::NoWatcher };
        let mut body = Vec::new();
        let error = match request {
            Request::Read(read) => return self.answer_read(connection, header, since, read),
            Request::Ping => ErrorCode::Ok,
            Request::WhoAmI => auth::who_am_i(&connection.identities, &mut body),
            Request::SetWatches(held) => {
                self.restore_watches(connection, held.clone());
                ErrorCode::Ok
            }
            Request::AddWatch { path, mode } => {
                let mode = if *mode == WatchMode::Persistent { PERSISTENT } else { RECURSIVE };
                self.watches.add(key, path, mode);
                body.put_i32(ErrorCode::Ok.code());
                ErrorCode::Ok
            }
            Request::CheckWatches { path, watcher } => {
                found(self.watches.has(key, path, modes_of(*watcher)))
            }
            Request::RemoveWatches { path, watcher } => {
                found(self.watches.remove(key, path, modes_of(*watcher)))
            }
            Request::Write(_) | Request::Auth { .. } | Request::Sasl { .. } => {
                unreachable!("intake deals with these")
            }
        };
        self.reply(connection, header, since, zxid, error, &body);
    }

    /// The output has no deferred reply.
    fn answer_read(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        since: Instant,
        read: &Read,
    ) {
        let (key, zxid) = (connection.key, self.version.zxid());
        let (caller, width, output) = connection.reader(self.shared.facts());
        let (room, out) = (self.holdings.room(), output.frames.back(&mut self.buffers));
        let long = put_reply(out, width, header.xid, zxid, |out| {
            self.version.read_within(read, caller, out, room, |kind, path| {
                self.watches.add(key, path, if kind == WatchKind::Data { DATA } else { CHILDREN });
            })
        });
        if let Some(body) = long {
            output.frames.tidy(&mut self.buffers);
            output.defer(Deferred::Long(Long::new(header.xid, zxid, body, &self.slices)));
        }
        self.count_reply(connection, header, since, zxid);
    }

    /// Sets the watches of a read whose reply is put off, since they belong at this version.
    fn watch_without_reading(&mut self, connection: &Connection, read: &Read) {
        let (path, mode, if_missing) = match read {
            Read::Exists { path, watch: true } => (path, DATA, true),
            Read::GetData { path, watch: true } => (path, DATA, false),
            Read::List(Listing { path, watch: true, .. }) => (path, CHILDREN, false),
            Read::Multi { steps, dialect: Dialect::ClickHouse } => {
                return steps
                    .clone()
                    .for_each(|step| self.watch_without_reading(connection, &step));
            }
            _ => return,
        };
        if self.look_at(connection, path).map_or(if_missing, |(_, readable)| readable) {
            self.watches.add(connection.key, path, mode);
        }
    }

    /// Makes the replies that were put off, as far as there is room for them.
    pub(super) fn answer_deferred(&mut self, connection: &mut Connection) {
        let (caller, width, output) = connection.reader(self.shared.facts());
        let room = self.holdings.room();
        while let Some((Deferred::Read { header, body, version }, frames)) = output.next_deferred()
            && frames.len() < room
        {
            let (xid, zxid, out) = (header.xid, version.zxid(), frames.back(&mut self.buffers));
            let long = put_reply(out, width, xid, zxid, |out| {
                match parse_again(*header, body, caller.dialect) {
                    Request::Read(read) => version.read_within(&read, caller, out, room, |_, _| ()),
                    Request::WhoAmI => {
                        auth::who_am_i(caller.identities, out);
                        Ok(None)
                    }
                    _ => unreachable!("no other reply is large enough to put off"),
                }
            });
            frames.tidy(&mut self.buffers);
            let rest = long.map(|body| Long::new(xid, zxid, body, &self.slices));
            output.finish_deferred(rest, &mut self.buffers);
        }
        self.await_slice(connection);
    }

    /// The node's Stat, and whether the connection may read it.
    fn look_at(&self, connection: &Connection, path: &str) -> Option<(Stat, bool)> {
        let (stat, acl) = self.version.inspect(path)?;
        Some((stat, acl.permits(&connection.identities, perm::READ)))
    }

    /// A watch whose change has happened meanwhile fires at once, under the usual ACL check.
    fn restore_watches(&mut self, connection: &mut Connection, held: SetWatches) {
        use EventKind::{ChildrenChanged, Created, DataChanged, Deleted};
        let (key, seen) = (connection.key, held.relative_zxid);
        let lists =
            [(held.data, DataChanged), (held.exist, Created), (held.children, ChildrenChanged)];
        for (paths, awaited) in lists {
            for path in paths {
                let node = self.look_at(connection, &path);
                let missed = match (awaited, node) {
                    (Created, _) => node.map(|_| Created),
                    (_, None) => Some(Deleted),
                    (DataChanged, Some((stat, _))) => (stat.mzxid > seen).then_some(awaited),
                    (_, Some((stat, _))) => (stat.pzxid > seen).then_some(awaited),
                };
                match missed {
                    None if awaited == ChildrenChanged => self.watches.add(key, &path, CHILDREN),
                    None => self.watches.add(key, &path, DATA),
                    Some(kind) if node.is_none_or(|(_, readable)| readable) => {
                        self.notify(connection, CATCH_UP_ZXID, kind, &path);
                    }
                    Some(_) => {}
                }
            }
        }
        held.persistent.for_each(|path| self.watches.add(key, &path, PERSISTENT));
        held.recursive.for_each(|path| self.watches.add(key, &path, RECURSIVE));
    }
}
