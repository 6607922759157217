//! The payload of a log record. It is a stored format: variants and fields keep their places.

use std::{fmt, io};

use bytes::Bytes;
use openraft::EntryPayload;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::membership::{Membership, NodeId};
use super::{Entry, log_id, position};
use crate::storage::{Position, Record};

/// Names a batch, so that it is applied once and in order however often it is sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchId {
    pub node: NodeId,
    /// Counts the starts of that node.
    pub epoch: u64,
    /// Counts the batches since that start, from 0.
    pub sequence: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// The leader's wall clock.
    pub time_ms: i64,
    /// `None` for the leader's own commands, which are never sent twice.
    pub batch: Option<BatchId>,
}

/// A change in what a command does gets a new variant, so that old entries replay as they ran.
#[derive(Serialize, Deserialize)]
enum Header {
    Blank,
    Membership(Membership),
    /// The encoded commands follow.
    Commands(Stamp),
}

/// A stamp and commands, kept in stored form so that the log, replication and apply share them.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commands(Bytes);

impl Commands {
    pub fn new(stamp: Stamp, commands: &[u8]) -> Self {
        let mut bytes = encode(&Header::Commands(stamp));
        bytes.reserve_exact(commands.len());
        bytes.extend_from_slice(commands);
        Self(bytes.into())
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn open(&self) -> io::Result<(Stamp, &[u8])> {
        match split_first(&self.0)? {
            (Header::Commands(stamp), commands) => Ok((stamp, commands)),
            _ => Err(io::Error::other("a log entry does not hold the commands that it should")),
        }
    }
}

impl fmt::Debug for Commands {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of commands", self.0.len())
    }
}

impl fmt::Display for Commands {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

pub fn to_record(entry: Entry) -> Record {
    let Position { index, term } = position(&entry.log_id);
    let payload = match entry.payload {
        EntryPayload::Blank => encode(&Header::Blank).into(),
        EntryPayload::Membership(members) => encode(&Header::Membership(members)).into(),
        EntryPayload::Normal(Commands(bytes)) => bytes,
    };
    Record { index, term, payload }
}

pub fn from_record(Record { index, term, payload }: Record) -> io::Result<Entry> {
    let payload = match decode(&payload)? {
        Header::Blank => EntryPayload::Blank,
        Header::Membership(members) => EntryPayload::Membership(members),
        Header::Commands(_) => EntryPayload::Normal(Commands(payload)),
    };
    Ok(Entry { log_id: log_id(Position { index, term }), payload })
}

/// For the values that this module and its neighbours store.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("our types have a known length")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    Ok(split_first(bytes)?.0)
}

/// The bytes have passed a checksum, so damage is not the likely cause of an error.
fn split_first<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<(T, &[u8])> {
    postcard::take_from_bytes(bytes).map_err(|_| {
        let cause = "a record has a layout that is unknown here; did a newer release write it?";
        io::Error::new(io::ErrorKind::InvalidData, cause)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_kind_of_entry_points_to_a_newer_release() {
        let error =
            from_record(Record { index: 1, term: 1, payload: vec![99].into() }).unwrap_err();
        assert!(error.to_string().ends_with("did a newer release write it?"), "{error}");
    }
}
