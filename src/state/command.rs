//! What the log holds. The encoding is a stored format: add tags, never change one.

use sha2::{Digest, Sha256};

use super::{SessionId, Zxid};
use crate::wire::{Decode, Dialect, Malformed, Put, Reader};

pub type PasswordHash = [u8; 16];

/// What the log and snapshots keep in place of a session's password.
pub fn hash_password(password: &[u8]) -> PasswordHash {
    *Sha256::digest(password).first_chunk().expect("SHA-256 has 32 bytes")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command<'a> {
    Open {
        session: SessionId,
        password_hash: PasswordHash,
        timeout_ms: u32,
        last_zxid_seen: Zxid,
    },
    Resume {
        session: SessionId,
        password_hash: PasswordHash,
        timeout_ms: u32,
        last_zxid_seen: Zxid,
    },
    /// A [`crate::wire::Write`], just as the client sent it.
    Request {
        session: SessionId,
        generation: u32,
        /// From [`super::Identities::as_bytes`].
        identities: &'a [u8],
        dialect: Dialect,
        opcode: i32,
        body: &'a [u8],
    },
    /// Ignored if the session has been resumed since.
    Expire {
        session: SessionId,
        generation: u32,
    },
    /// Deletes a TTL or container node, if it is still due.
    Reap {
        path: &'a str,
    },
}

const OPEN: u8 = 1;
const RESUME: u8 = 2;
const ZOOKEEPER_REQUEST: u8 = 3;
const CLICKHOUSE_REQUEST: u8 = 4;
const EXPIRE: u8 = 5;
const REAP: u8 = 6;

impl<'a> Command<'a> {
    /// The encoding delimits itself, so commands are simply concatenated.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.tag());
        match *self {
            Self::Open { session, password_hash, timeout_ms, last_zxid_seen }
            | Self::Resume { session, password_hash, timeout_ms, last_zxid_seen } => {
                out.put_i64(session);
                out.put_raw(&password_hash);
                out.put_u32(timeout_ms);
                out.put_i64(last_zxid_seen);
            }
            Self::Request { session, generation, identities, dialect: _, opcode, body } => {
                out.put_i64(session);
                out.put_u32(generation);
                out.put_bytes(identities);
                out.put_i32(opcode);
                out.put_bytes(body);
            }
            Self::Expire { session, generation } => {
                out.put_i64(session);
                out.put_u32(generation);
            }
            Self::Reap { path } => out.put_str(path),
        }
    }

    /// Ends after the first error.
    pub fn decode_all(bytes: &'a [u8]) -> impl Iterator<Item = Result<Self, Malformed>> {
        let mut reader = Reader::new(bytes);
        std::iter::from_fn(move || {
            (!reader.is_empty()).then(|| reader.read().inspect_err(|_| reader = Reader::default()))
        })
    }

    fn tag(&self) -> u8 {
        match self {
            Self::Open { .. } => OPEN,
            Self::Resume { .. } => RESUME,
            Self::Request { dialect: Dialect::ZooKeeper, .. } => ZOOKEEPER_REQUEST,
            Self::Request { dialect: Dialect::ClickHouse, .. } => CLICKHOUSE_REQUEST,
            Self::Expire { .. } => EXPIRE,
            Self::Reap { .. } => REAP,
        }
    }
}

impl<'a> Decode<'a> for Command<'a> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(match reader.u8()? {
            tag @ (OPEN | RESUME) => {
                let (session, password_hash) = (reader.i64()?, reader.array()?);
                let (timeout_ms, last_zxid_seen) = (reader.u32()?, reader.i64()?);
                match tag {
                    OPEN => Self::Open { session, password_hash, timeout_ms, last_zxid_seen },
                    _ => Self::Resume { session, password_hash, timeout_ms, last_zxid_seen },
                }
            }
            tag @ (ZOOKEEPER_REQUEST | CLICKHOUSE_REQUEST) => Self::Request {
                session: reader.i64()?,
                generation: reader.u32()?,
                identities: reader.bytes()?,
                dialect: match tag {
                    ZOOKEEPER_REQUEST => Dialect::ZooKeeper,
                    _ => Dialect::ClickHouse,
                },
                opcode: reader.i32()?,
                body: reader.bytes()?,
            },
            EXPIRE => Self::Expire { session: reader.i64()?, generation: reader.u32()? },
            REAP => Self::Reap { path: reader.str()? },
            _ => return Err(Malformed),
        })
    }
}
