//! The answers that grow with the load, one slice at a time.

use std::fmt::{self, Write};
use std::net::SocketAddr;

use super::Client;
use crate::shard::Shard;
use crate::shard::counters::Traffic;
use crate::state::SessionId;
use crate::wire::OpCode;

/// A slice ends after this many connections or sessions, or once it has this much text.
pub const SLICE_ITEMS: usize = 512;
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
                    _ => {
                        let client = Client::of(connection, &self.core.shared);
                        describe(&client, topic == Topic::ClientDetails, out)?;
                    }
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

fn describe(client: &Client, detailed: bool, out: &mut String) -> fmt::Result {
    write!(
        out,
        " {}[{}](queued={},recved={},sent={}",
        JavaAddress(client.remote_socket_address),
        client.interest_ops,
        client.outstanding_requests,
        client.packets_received,
        client.packets_sent,
    )?;
    if detailed && client.session_id != 0 {
        write!(
            out,
            ",sid={:#x},lop={},est={},to={}",
            client.session_id, client.last_operation, client.established, client.session_timeout
        )?;
        if client.last_cxid >= 0 {
            write!(out, ",lcxid={:#x}", client.last_cxid)?;
        }
        write!(
            out,
            ",lzxid={:#x},lresp={},llat={},minlat={},avglat={},maxlat={}",
            client.last_zxid,
            client.last_response_time,
            client.last_latency,
            client.min_latency,
            client.avg_latency,
            client.max_latency,
        )?;
    }
    writeln!(out, ")")
}

/// ZooKeeper's name for the request, or for its nearest kin.
pub fn abbreviate(opcode: i32) -> &'static str {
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
