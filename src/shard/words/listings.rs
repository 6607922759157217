//! The answers that grow with the load, one slice at a time.

use std::fmt::{self, Write};
use std::net::SocketAddr;
use std::time::Instant;

use crate::shard::Shard;
use crate::shard::connection::Connection;
use crate::shard::counters::Traffic;
use crate::state::SessionId;
use crate::wire::OpCode;

/// A slice ends after this many connections or sessions, or once it has this much text.
const SLICE_ITEMS: usize = 512;
const SLICE_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Clients,
    ClientDetails,
    ClientSessions,
    ResetClients,
    ResetCounters,
    WatchesBySession,
    WatchesByPath,
    Sessions,
    /// The heading of `Ephemerals`, which takes a walk of its own.
    OwnerCount,
    Ephemerals,
}

/// Where a listing goes on. What changes behind it is missed, as in ZooKeeper.
#[derive(Debug, Clone, Copy)]
pub struct Cursor {
    slot: usize,
    /// Of a table of watches.
    slice: usize,
    session: SessionId,
    owners: usize,
}

impl Default for Cursor {
    fn default() -> Self {
        Self { slot: 0, slice: 0, session: SessionId::MIN, owners: 0 }
    }
}

type Listed = Result<Option<Cursor>, fmt::Error>;

impl Shard {
    /// Appends one slice, and tells where the next one starts.
    pub(super) fn list(
        &mut self,
        topic: Topic,
        cursor: Cursor,
        out: &mut String,
    ) -> Option<Cursor> {
        let next = match topic {
            Topic::Sessions | Topic::OwnerCount | Topic::Ephemerals => {
                self.list_sessions(topic, cursor, out)
            }
            Topic::WatchesByPath => self.list_watched_paths(cursor, out),
            Topic::ResetCounters => {
                self.core.counters().reset();
                Ok(None)
            }
            _ => self.list_connections(topic, cursor, out),
        };
        next.expect("a string takes any text")
    }

    fn list_connections(&mut self, topic: Topic, mut cursor: Cursor, out: &mut String) -> Listed {
        let (started, started_ms) = self.core.shared.started;
        let unix_ms = |at: Instant| started_ms + at.duration_since(started).as_millis() as i64;
        for _ in 0..SLICE_ITEMS {
            let mut next_slice = None;
            if let Some(connection) = self.connections.live_at(cursor.slot) {
                let session = connection.session.id;
                match topic {
                    Topic::ResetClients => connection.traffic = Traffic::new(self.core.now),
                    Topic::ClientSessions => {
                        writeln!(
                            out,
                            "\tip: {} sessionId: {session:#x}",
                            JavaAddress(connection.peer)
                        )?;
                    }
                    Topic::WatchesBySession => {
                        if let Some((paths, next)) =
                            self.core.watches.paths_of(connection.key, cursor.slice)
                        {
                            if cursor.slice == 0 {
                                writeln!(out, "{session:#x}")?;
                            }
                            for path in paths {
                                writeln!(out, "\t{}", Printable(path))?;
                            }
                            next_slice = next;
                        }
                    }
                    _ => describe(connection, topic == Topic::ClientDetails, unix_ms, out)?,
                }
            }
            cursor.slot += usize::from(next_slice.is_none());
            cursor.slice = next_slice.unwrap_or(0);
            if out.len() >= SLICE_BYTES {
                break;
            }
        }
        Ok((cursor.slot < self.connections.slots()).then_some(cursor))
    }

    fn list_watched_paths(&mut self, cursor: Cursor, out: &mut String) -> Listed {
        let (paths, next) = self.core.watches.paths(cursor.slice);
        for (path, watchers) in paths {
            writeln!(out, "{}", Printable(path))?;
            for key in watchers {
                if let Some(connection) = self.connections.live(key) {
                    writeln!(out, "\t{:#x}", connection.session.id)?;
                }
            }
        }
        Ok(next.map(|slice| Cursor { slice, ..cursor }))
    }

    fn list_sessions(&self, topic: Topic, mut cursor: Cursor, out: &mut String) -> Listed {
        let version = &self.core.version;
        for (listed, (id, session)) in version.sessions_from(cursor.session).enumerate() {
            if listed == SLICE_ITEMS || out.len() >= SLICE_BYTES {
                return Ok(Some(Cursor { session: id, ..cursor }));
            }
            match topic {
                Topic::Sessions => writeln!(out, "{id:#x}\t{}ms", session.timeout_ms)?,
                _ if version.ephemerals(id).next().is_none() => {}
                Topic::OwnerCount => cursor.owners += 1,
                _ => {
                    writeln!(out, "{id:#x}:")?;
                    version.ephemerals(id).try_for_each(|path| writeln!(out, "\t{path}"))?;
                }
            }
        }
        if topic == Topic::OwnerCount {
            writeln!(out, "Sessions with Ephemerals ({}):", cursor.owners)?;
        }
        Ok(None)
    }
}

fn describe(
    connection: &Connection,
    detailed: bool,
    unix_ms: impl Fn(Instant) -> i64,
    out: &mut String,
) -> fmt::Result {
    let Connection { session, traffic, .. } = connection;
    let (address, reading) = (JavaAddress(connection.peer), u8::from(connection.stall.is_none()));
    let (queued, received, sent) = (connection.pending.len(), traffic.received, traffic.sent);
    write!(out, " {address}[{reading}](queued={queued},recved={received},sent={sent}")?;
    if detailed && session.id != 0 {
        let (operation, since) = (abbreviate(traffic.last_opcode), unix_ms(traffic.since));
        write!(
            out,
            ",sid={:#x},lop={operation},est={since},to={}",
            session.id, session.timeout_ms
        )?;
        if traffic.last_xid >= 0 {
            write!(out, ",lcxid={:#x}", traffic.last_xid)?;
        }
        write!(
            out,
            ",lzxid={:#x},lresp={},llat={},minlat={},avglat={},maxlat={}",
            traffic.last_zxid,
            unix_ms(traffic.last_reply),
            traffic.last_latency_ms,
            traffic.min_latency_ms.min(traffic.max_latency_ms),
            traffic.sum_latency_ms / traffic.replies.max(1),
            traffic.max_latency_ms,
        )?;
    }
    writeln!(out, ")")
}

/// ZooKeeper's name for the request, or for its nearest kin.
fn abbreviate(opcode: i32) -> &'static str {
    use OpCode::*;
    match OpCode::from_code(opcode) {
        None | Some(Auth | Sasl) => "SESS",
        Some(Ping) => "PING",
        Some(Multi) => "MULT",
        Some(MultiRead) => "MLTR",
        Some(Create | Create2 | CreateTtl | CreateContainer | CreateIfNotExists) => "CREA",
        Some(Delete | DeleteContainer | TryRemove | RemoveRecursive) => "DELE",
        Some(SetData) => "SETD",
        Some(Reconfig) => "RECO",
        Some(SetAcl) => "SETA",
        Some(CloseSession) => "CLOS",
        Some(Sync) => "SYNC",
        Some(Check | CheckNotExists | CheckStat) => "CHEC",
        Some(Exists) => "EXIS",
        Some(GetData) => "GETD",
        Some(SetWatches) => "SETW",
        Some(SetWatches2) => "STW2",
        Some(AddWatch) => "ADDW",
        Some(GetAcl) => "GETA",
        Some(GetChildren | GetChildren2 | ListRecursive) => "GETC",
        Some(FilteredList | FilteredListWithStatsAndData) => "GETC",
        Some(GetAllChildrenNumber) => "GETACN",
        Some(CheckWatches) => "CHKW",
        Some(RemoveWatches) => "REMW",
        Some(WhoAmI) => "HOMI",
        Some(GetEphemerals) => "GETE",
    }
}

struct JavaAddress(SocketAddr);

impl fmt::Display for JavaAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            SocketAddr::V4(address) => write!(f, "/{address}"),
            SocketAddr::V6(address) => {
                let groups = address.ip().segments().map(|group| format!("{group:x}"));
                write!(f, "/[{}]:{}", groups.join(":"), address.port())
            }
        }
    }
}

/// A client may watch any string, even one that would pass for more lines of a listing.
struct Printable<'a>(&'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.contains(char::is_control) {
            self.0.escape_debug().fmt(f)
        } else {
            f.write_str(self.0)
        }
    }
}
