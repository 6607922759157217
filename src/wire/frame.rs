//! The headers of requests, replies and watch events.

use super::{Counted, ErrorCode, EventKind, Malformed, Put, Reader};

pub const EVENT_XID: i64 = -1;
pub const PING_XID: i64 = -2;
pub const AUTH_XID: i64 = -4;
pub const SET_WATCHES_XID: i64 = -8;

/// The only connection state that a server ever reports in an event.
const SYNC_CONNECTED: i32 = 3;

/// A trace context is four short lines of text.
const TRACE_CONTEXT_LINES: usize = 4;
const TRACE_CONTEXT_BYTES_MAX: usize = 4096;

/// How wide a connection's xids are. ClickHouse can ask for 64 bits in its handshake.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum XidWidth {
    #[default]
    Bits32,
    Bits64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestHeader {
    pub xid: i64,
    pub opcode: i32,
}

impl RequestHeader {
    /// Splits a frame's payload into its header and its body.
    pub fn parse(payload: &[u8], width: XidWidth) -> Result<(Self, &[u8]), Malformed> {
        let mut reader = Reader::new(payload);
        let xid = match width {
            XidWidth::Bits32 => reader.i32()?.into(),
            XidWidth::Bits64 => reader.i64()?,
        };
        Ok((Self { xid, opcode: reader.i32()? }, reader.rest()))
    }
}

/// A reply that is being written in place: begin it, append the body, finish it.
#[must_use]
#[derive(Debug)]
pub struct ReplyFrame {
    length: Counted,
    body_at: usize,
}

impl ReplyFrame {
    pub fn begin(out: &mut Vec<u8>, width: XidWidth, xid: i64, zxid: i64) -> Self {
        let length = Counted::begin(out);
        match width {
            XidWidth::Bits32 => out.put_i32(xid as i32),
            XidWidth::Bits64 => out.put_i64(xid),
        }
        out.put_i64(zxid);
        out.put_i32(ErrorCode::Ok.code());
        Self { length, body_at: out.len() }
    }

    /// An error has no body, so it drops whatever was appended.
    pub fn finish(self, out: &mut Vec<u8>, error: ErrorCode) {
        if error != ErrorCode::Ok {
            out.truncate(self.body_at - size_of::<i32>());
            out.put_i32(error.code());
        }
        self.length.end_bytes(out);
    }
}

/// Appends a whole watch event frame.
pub fn put_event(out: &mut Vec<u8>, width: XidWidth, zxid: i64, kind: EventKind, path: &str) {
    let frame = ReplyFrame::begin(out, width, EVENT_XID, zxid);
    out.put_i32(kind.code());
    out.put_i32(SYNC_CONNECTED);
    out.put_str(path);
    frame.finish(out, ErrorCode::Ok);
}

/// The length of the trailer that follows each request frame when [`super::Transport::tracing`]
/// is set, given the bytes after the frame; `None` until all of it has arrived.
pub fn trace_context_len(after_frame: &[u8]) -> Result<Option<usize>, Malformed> {
    match after_frame.first() {
        None => Ok(None),
        Some(0) => Ok(Some(1)),
        Some(_) => {
            let window = after_frame.iter().take(TRACE_CONTEXT_BYTES_MAX).enumerate().skip(1);
            match window.filter(|&(_, &byte)| byte == b'\n').nth(TRACE_CONTEXT_LINES - 1) {
                Some((last, _)) => Ok(Some(last + 1)),
                None if after_frame.len() < TRACE_CONTEXT_BYTES_MAX => Ok(None),
                None => Err(Malformed),
            }
        }
    }
}
