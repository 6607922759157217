//! The replicated state: the tree, its sessions, ACLs and quotas.
//!
//! Nothing here does IO, reads a clock, draws a random number or depends on hash order, so equal
//! commands give equal states on every replica. A clone is an immutable version that shares all
//! its memory with the original; later writes copy only what they touch.
//!
//! ClickHouse's `/keeper` nodes are not state. They are made up for each read from the
//! [`ServerFacts`] that the shard passes in its [`Caller`].

mod acl;
mod browse;
mod changes;
mod children;
mod command;
mod effort;
mod identities;
mod keeper;
mod memory;
mod node;
mod path;
mod quota;
mod read;
mod sessions;
mod snapshot;
mod store;
mod succession;
mod transaction;
mod transfer;
mod tree;
mod write;

pub use acl::AclList;
pub use browse::{Measure, NodeView, Subtree};
pub use changes::{Change, Changes};
pub use command::{Command, PasswordHash, hash_password};
pub use identities::{Identities, TooManyIdentities, digest_id};
pub use keeper::ServerFacts;
pub use quota::{QuotaBreach, QuotaUnit};
pub use read::{Caller, LongReply, WatchKind};
pub use sessions::Session;
pub use snapshot::{LoadError, Loader};
pub use succession::era;
pub use transfer::{Draft, Misfit, StoredStat, TreeBuilder, Znode};

use crate::wire::{Dialect, ErrorCode, Request, Stat, Write};
use identities::Presented;
use sessions::Sessions;
use store::Store;
use transaction::Transaction;
use write::Author;

pub type SessionId = i64;
pub type Zxid = i64;

#[derive(Clone)]
pub struct State {
    zxid: Zxid,
    store: Store,
    sessions: Sessions,
}

/// What the connection behind a command is to be told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// Only `Ok` has a body. Commands that no client waits for always give `Ok`.
    Replied(ErrorCode),
    Connected {
        generation: u32,
    },
    /// The session is unknown, or the password is wrong.
    Expired,
    /// Close without a reply: the session has moved, the client is ahead of us, or its id is taken.
    Refused,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Counts {
    /// With the root.
    pub nodes: u64,
    pub ephemerals: u64,
    pub sessions: u64,
    pub data_bytes: u64,
}

impl Default for State {
    fn default() -> Self {
        Self::new()
    }
}

impl State {
    /// The tree that a new ZooKeeper has.
    pub fn new() -> Self {
        Self { zxid: 0, store: Store::new(), sessions: Sessions::default() }
    }

    /// The number of the last write, failed ones included.
    pub fn zxid(&self) -> Zxid {
        self.zxid
    }

    /// A summary of everything in the state, for replicas to compare. It costs nothing to ask.
    pub fn digest(&self) -> u64 {
        mix(&[self.zxid, self.store.digest() as i64, self.sessions.digest() as i64])
    }

    pub fn counts(&self) -> Counts {
        let totals = self.store.tree().root().totals();
        Counts {
            nodes: totals.nodes as u64,
            ephemerals: self.store.ephemeral_count() as u64,
            sessions: self.sessions.len() as u64,
            data_bytes: totals.bytes as u64,
        }
    }

    pub fn session(&self, id: SessionId) -> Option<&Session> {
        self.sessions.get(id)
    }

    /// In the order of their ids.
    pub fn sessions(&self) -> impl Iterator<Item = (SessionId, &Session)> {
        self.sessions_from(SessionId::MIN)
    }

    /// Those with an id of at least `first`, in order.
    pub fn sessions_from(&self, first: SessionId) -> impl Iterator<Item = (SessionId, &Session)> {
        self.sessions.starting_at(first)
    }

    /// The paths of a session's ephemeral nodes, in order.
    pub fn ephemerals(&self, session: SessionId) -> impl Iterator<Item = &str> {
        self.store.ephemerals(session, "")
    }

    pub fn inspect(&self, path: &str) -> Option<(Stat, &AclList)> {
        self.store.tree().get(path).map(|node| (node.stat(), node.acl()))
    }

    /// The TTL and container nodes that a [`Command::Reap`] would delete at `now_ms`.
    pub fn reapable(&self, now_ms: i64) -> impl Iterator<Item = &str> {
        self.store.reapable(now_ms)
    }

    /// Rewrites `/zookeeper/config`, using a zxid, unless it holds `text` already.
    pub fn set_config(&mut self, time_ms: i64, text: &str, changes: &mut Changes) {
        let config = self.store.tree().get(path::CONFIG);
        if config.is_some_and(|config| config.data() != Some(text.as_bytes())) {
            self.begin(time_ms, changes).set_data(path::CONFIG.into(), Some(text.as_bytes()), -1);
        }
    }

    /// Applies one command of the log. The body of its reply is appended to `reply`.
    pub fn apply(
        &mut self,
        time_ms: i64,
        command: &Command<'_>,
        reply: Option<&mut Vec<u8>>,
        changes: &mut Changes,
    ) -> Outcome {
        match *command {
            Command::Open { last_zxid_seen, .. } | Command::Resume { last_zxid_seen, .. }
                if last_zxid_seen > self.zxid =>
            {
                Outcome::Refused
            }
            Command::Open { session, password_hash, timeout_ms, .. } => {
                if !node::is_session(session) || self.session(session).is_some() {
                    return Outcome::Refused;
                }
                self.zxid += 1;
                self.connect(session, Session::new(password_hash, timeout_ms), changes)
            }
            Command::Resume { session, password_hash, timeout_ms, .. } => {
                match self.session(session).and_then(|s| s.resumed(password_hash, timeout_ms)) {
                    Some(resumed) => self.connect(session, resumed, changes),
                    None => Outcome::Expired,
                }
            }
            Command::Request { session, generation, identities, dialect, opcode, body } => {
                match self.session(session) {
                    None => Outcome::Expired,
                    Some(current) if current.generation != generation => Outcome::Refused,
                    Some(_) => {
                        let author = Author { session, identities: Presented(identities), dialect };
                        Outcome::Replied(match parse_write(opcode, body, dialect) {
                            Ok(write) => self.write(time_ms, author, write, reply, changes),
                            Err(error) => error,
                        })
                    }
                }
            }
            Command::Expire { session, generation } => {
                if self.session(session).is_some_and(|current| current.generation == generation) {
                    self.end_session(time_ms, session, changes);
                }
                Outcome::Replied(ErrorCode::Ok)
            }
            Command::Reap { path } => {
                let due_ms = self.store.tree().get(path).and_then(node::Node::due_ms);
                if due_ms.is_some_and(|due_ms| due_ms <= time_ms) {
                    self.begin(time_ms, changes).delete(path.into());
                }
                Outcome::Replied(ErrorCode::Ok)
            }
        }
    }

    /// Takes the next zxid, whether or not anything comes of it.
    fn begin<'t>(&'t mut self, time_ms: i64, changes: &'t mut Changes) -> Transaction<'t> {
        self.zxid += 1;
        Transaction::new(&mut self.store, changes, self.zxid, time_ms)
    }

    fn connect(&mut self, id: SessionId, session: Session, changes: &mut Changes) -> Outcome {
        self.sessions.put(id, session);
        changes.push_session_connected(id, &session);
        Outcome::Connected { generation: session.generation }
    }

    fn end_session(&mut self, time_ms: i64, session: SessionId, changes: &mut Changes) {
        self.begin(time_ms, changes).delete_ephemerals(session);
        self.sessions.remove(session);
        changes.push_session_ended(session);
    }
}

fn parse_write(opcode: i32, body: &[u8], dialect: Dialect) -> Result<Write<'_>, ErrorCode> {
    match Request::parse(opcode, body, dialect) {
        Ok(Request::Write(write)) => Ok(write),
        Ok(_) => Err(ErrorCode::Unimplemented),
        Err(error) => Err(error.code()),
    }
}

/// A hint that the memory at `address` is needed soon.
#[inline]
fn prefetch(address: *const std::ffi::c_void) {
    // SAFETY: a prefetch changes nothing that a program can see, and never faults.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
}

/// The hash behind the digest. Snapshots store its results, so it can never change.
/// Each step is a bijection: a change in any one word always changes the result.
fn mix(words: &[i64]) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    words.iter().fold(GOLDEN_RATIO, |hash, &word| {
        (hash ^ word as u64).wrapping_mul(GOLDEN_RATIO).rotate_left(29)
    })
}

#[cfg(test)]
mod tests;
