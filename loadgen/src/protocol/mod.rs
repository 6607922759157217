//! The client's side of the ZooKeeper protocol, without sockets.
//!
//! It shares no code with any server, so a server's mistake cannot cancel out here.

mod check;
mod handshake;
mod pipeline;

pub use check::{Expect, Fault, bytes, names};
pub use handshake::Credentials;
pub use pipeline::{Pipeline, Reply};

use bytes::Buf;

/// A longer reply is taken for garbage rather than buffered.
const FRAME_BYTES_MAX: usize = 256 << 20;

pub const STAT_BYTES: usize = 68;
pub const ANY_VERSION: [u8; 4] = (-1i32).to_be_bytes();
pub const NO_WATCH: [u8; 1] = [0];

pub mod op {
    pub const CREATE: i32 = 1;
    pub const DELETE: i32 = 2;
    pub const EXISTS: i32 = 3;
    pub const GET_DATA: i32 = 4;
    pub const SET_DATA: i32 = 5;
    pub const GET_ACL: i32 = 6;
    pub const SET_ACL: i32 = 7;
    pub const GET_CHILDREN: i32 = 8;
    pub const SYNC: i32 = 9;
    pub const PING: i32 = 11;
    pub const GET_CHILDREN2: i32 = 12;
    pub const CHECK: i32 = 13;
    pub const MULTI: i32 = 14;
    pub const CREATE2: i32 = 15;
    pub const CHECK_WATCHES: i32 = 17;
    pub const REMOVE_WATCHES: i32 = 18;
    pub const CREATE_CONTAINER: i32 = 19;
    pub const CREATE_TTL: i32 = 21;
    pub const MULTI_READ: i32 = 22;
    pub const GET_EPHEMERALS: i32 = 103;
    pub const GET_ALL_CHILDREN_NUMBER: i32 = 104;
    pub const SET_WATCHES2: i32 = 105;
    pub const ADD_WATCH: i32 = 106;
    pub const WHO_AM_I: i32 = 107;
    pub const CLOSE_SESSION: i32 = -11;

    pub const FILTERED_LIST: i32 = 500;
    pub const CHECK_NOT_EXISTS: i32 = 501;
    pub const CREATE_IF_NOT_EXISTS: i32 = 502;
    pub const REMOVE_RECURSIVE: i32 = 503;
    pub const CHECK_STAT: i32 = 504;
    pub const TRY_REMOVE: i32 = 505;
    pub const LIST_WITH_STATS_AND_DATA: i32 = 506;
    pub const LIST_RECURSIVE: i32 = 507;
}

pub mod code {
    pub const NO_NODE: i32 = -101;
    pub const NOT_EMPTY: i32 = -111;
}

/// The `flags` of a create.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Persistent = 0,
    Ephemeral = 1,
    Sequential = 2,
    Container = 4,
    Ttl = 5,
}

/// Takes the first frame off `input`, if all of it has arrived.
pub fn take_frame<'a>(input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Fault> {
    let mut rest = *input;
    let Ok(length) = rest.try_get_u32() else { return Ok(None) };
    if length as usize > FRAME_BYTES_MAX {
        return Err(Fault::Malformed);
    }
    Ok(rest.split_at_checked(length as usize).map(|(frame, rest)| {
        *input = rest;
        frame
    }))
}

#[cfg(test)]
mod tests;
