//! The frames and records of ZooKeeper and ClickHouse Keeper: bytes in, values out.
//!
//! Parsed values borrow from the input. Lists are checked once and then decoded as they are
//! iterated, so a count from the network never sizes an allocation. Text that is not UTF-8 is
//! decoded as ZooKeeper does it, with U+FFFD, which is the only case that allocates.

mod codes;
pub mod features;
mod frame;
mod handshake;
mod jute;
mod read;
mod records;
mod request;
mod write;

pub use codes::{ErrorCode, EventKind, OpCode};
pub use frame::{
    AUTH_XID, EVENT_XID, PING_XID, ReplyFrame, RequestHeader, SET_WATCHES_XID, XidWidth, put_event,
    trace_context_len,
};
pub use handshake::{ConnectReply, ConnectRequest, PASSWORD_BYTES, Transport, handshake_len};
pub use jute::{Counted, Decode, List, Malformed, Put, Reader, Text};
pub use read::{ChildFilter, Listing, Read};
pub use records::{Acl, MultiHeader, Stat, Steps, perm};
pub use request::{ParseError, Request, SetWatches, WatchMode, WatcherType};
pub use write::{Check, Create, CreateMode, Expect, Op, Write};

/// Whose conventions a connection follows where ZooKeeper and ClickHouse Keeper disagree.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    ZooKeeper,
    ClickHouse,
}

#[cfg(test)]
mod tests;
