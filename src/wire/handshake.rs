//! The first frame in each direction, which has no header.

use super::{Counted, Dialect, Malformed, Put, Reader, XidWidth};

pub const PASSWORD_BYTES: usize = 16;

/// ClickHouse's protocol versions. ZooKeeper's clients send 0, and it ignores the field.
const VERSION_COMPRESSED: i32 = 10;
const VERSION_XID_64: i32 = 11;
const VERSION_TRACING: i32 = 12;

/// A request with an empty password and no read-only flag.
const PAYLOAD_BYTES_MIN: usize = 28;
/// Real ones have 47 at most. The rest is room for a wrong password to be answered as such.
const PAYLOAD_BYTES_MAX: usize = 1024;
/// What ClickHouse states as the length, whichever flags it adds after the version.
const CLICKHOUSE_STATED_BYTES: usize = 45;

/// How frames travel after the handshake.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Transport {
    pub xid: XidWidth,
    /// In ClickHouse's checksummed LZ4 blocks.
    pub compressed: bool,
    /// Each request is followed by a trailer: see [`super::trace_context_len`].
    pub tracing: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ConnectRequest<'a> {
    /// 0 unless it is one of ClickHouse's. The reply repeats it.
    pub version: i32,
    pub transport: Transport,
    pub last_zxid_seen: i64,
    pub timeout_ms: i32,
    /// 0 asks for a new session.
    pub session: i64,
    pub password: &'a [u8],
    /// Whether the client would accept a read-only server. Old clients do not say.
    pub read_only: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ConnectReply {
    pub version: i32,
    /// 0 tells the client that its session has expired.
    pub timeout_ms: i32,
    pub session: i64,
    pub password: [u8; PASSWORD_BYTES],
    /// Whether this server is read-only. Present only if the request had the field.
    pub read_only: Option<bool>,
}

/// How many bytes the handshake takes, with its length prefix, given a connection's first bytes;
/// `None` until that can be told.
pub fn handshake_len(first_bytes: &[u8]) -> Result<Option<usize>, Malformed> {
    let mut reader = Reader::new(first_bytes);
    let Ok(stated) = reader.u32().map(|stated| stated as usize) else { return Ok(None) };
    if !(PAYLOAD_BYTES_MIN..=PAYLOAD_BYTES_MAX).contains(&stated) {
        return Err(Malformed);
    }
    let Ok(version) = reader.i32() else { return Ok(None) };
    let unstated = match (version, stated) {
        (VERSION_XID_64, CLICKHOUSE_STATED_BYTES) => 1,
        (VERSION_TRACING, CLICKHOUSE_STATED_BYTES) => 2,
        _ => 0,
    };
    Ok(Some(size_of::<u32>() + stated + unstated))
}

impl<'a> ConnectRequest<'a> {
    /// Parses the [`handshake_len`] first bytes of a connection, length prefix included.
    pub fn parse(handshake: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(handshake);
        let _stated_length = reader.i32()?;
        let (version, wide, compressed) = match reader.i32()? {
            VERSION_COMPRESSED => (VERSION_COMPRESSED, false, true),
            VERSION_XID_64 => (VERSION_XID_64, true, reader.bool()?),
            VERSION_TRACING => (VERSION_TRACING, reader.bool()?, reader.bool()?),
            _ => (0, false, false),
        };
        let xid = if wide { XidWidth::Bits64 } else { XidWidth::Bits32 };
        Ok(Self {
            version,
            transport: Transport { xid, compressed, tracing: version == VERSION_TRACING },
            last_zxid_seen: reader.i64()?,
            timeout_ms: reader.i32()?,
            session: reader.i64()?,
            password: reader.bytes()?,
            read_only: reader.bool().ok(),
        })
    }

    /// The dialect as far as the handshake shows it. ClickHouse's default one does not.
    pub fn dialect(&self) -> Dialect {
        if self.version == 0 { Dialect::ZooKeeper } else { Dialect::ClickHouse }
    }

    /// The reply that says "expired". Fill in its session fields to accept the client instead.
    pub fn reply(&self) -> ConnectReply {
        let read_only = self.read_only.map(|_| false);
        ConnectReply { version: self.version, read_only, ..ConnectReply::default() }
    }
}

impl ConnectReply {
    /// Appends the whole frame, which is never compressed.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let length = Counted::begin(out);
        out.put_i32(self.version);
        out.put_i32(self.timeout_ms);
        out.put_i64(self.session);
        out.put_bytes(&self.password);
        if let Some(read_only) = self.read_only {
            out.put_bool(read_only);
        }
        length.end_bytes(out);
    }
}
