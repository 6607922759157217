//! What was asked, what was heard, and what the tree held in the end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

pub type Zxid = i64;
pub type SessionId = i64;
/// Unique in a run. It is also what the write stores.
pub type WriteId = u64;
/// One of the few nodes that all clients contend for.
pub type Key = usize;

pub const KEYS: usize = 5;

pub const NO_NODE: i32 = -101;
pub const BAD_VERSION: i32 = -103;
pub const NODE_EXISTS: i32 = -110;

pub struct History {
    pub(super) sessions: Vec<Session>,
    pub(super) ledger: Ledger,
}

/// The final tree.
pub struct Ledger {
    /// The writes that took effect, in order.
    pub journal: Vec<(Zxid, WriteId)>,
    /// When each session that had a badge ended.
    pub endings: BTreeMap<SessionId, Zxid>,
    pub keys: [Option<Node>; KEYS],
}

pub struct Session {
    pub id: SessionId,
    pub timeout: Duration,
    pub connections: Vec<Connection>,
    pub told_expired_at: Option<Instant>,
}

impl Session {
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.connections.iter().flat_map(|connection| &connection.calls)
    }
}

pub struct Connection {
    /// When the handshake was sent.
    pub opened_at: Instant,
    pub calls: Vec<Call>,
    pub events: Vec<Event>,
    /// What was wrong with the frame that ended it.
    pub breach: Option<String>,
}

#[derive(Debug)]
pub struct Call {
    pub request: Request,
    pub sent_at: Instant,
    pub reply: Option<Reply>,
}

#[derive(Debug, Clone)]
pub enum Request {
    /// A multi that ends by adding to the journal. With no steps, it is that create alone.
    Write {
        id: WriteId,
        steps: Vec<Step>,
    },
    Get {
        key: Key,
        watch: bool,
    },
    Exists {
        key: Key,
        watch: bool,
    },
    List {
        watch: bool,
    },
    /// A persistent, recursive watch on the keys.
    WatchAll,
    Restore {
        seen: Zxid,
        watches: BTreeSet<Watch>,
    },
    Sync,
    Ping,
    Close,
}

#[derive(Debug, Clone, Copy)]
pub enum Step {
    Create {
        key: Key,
        ephemeral: bool,
    },
    Set {
        key: Key,
        version: i32,
    },
    Delete {
        key: Key,
        version: i32,
    },
    /// Creates a node for the session with an ephemeral child, whose deletion it will date.
    Badge,
}

#[derive(Debug)]
pub struct Reply {
    pub received_at: Instant,
    pub zxid: Zxid,
    pub answer: Answer,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    Done,
    Error(i32),
    Node(Node),
    Stat(Stat),
    Keys(Vec<Key>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Node {
    pub writer: WriteId,
    pub stat: Stat,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stat {
    pub czxid: Zxid,
    pub mzxid: Zxid,
    pub pzxid: Zxid,
    pub version: i32,
    /// 0 unless the node is ephemeral.
    pub owner: SessionId,
    pub children: i32,
}

#[derive(Debug)]
pub struct Event {
    pub received_at: Instant,
    /// How many replies came before it on its connection.
    pub after_replies: usize,
    /// `None` for one that makes up for a change missed while away.
    pub zxid: Option<Zxid>,
    pub change: Change,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Created(Key),
    Deleted(Key),
    Rewritten(Key),
    /// The list of keys.
    Listed,
}

/// In the order in which a server restores them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watch {
    Data(Key),
    Absent(Key),
    List,
    All,
}

impl Watch {
    /// The watch that this exchange leaves.
    pub fn set_by(request: &Request, answer: &Answer) -> Option<Self> {
        match (request, answer) {
            (&Request::Get { key, watch: true }, Answer::Node(_))
            | (&Request::Exists { key, watch: true }, Answer::Stat(_)) => Some(Self::Data(key)),
            (&Request::Exists { key, watch: true }, _) => Some(Self::Absent(key)),
            (Request::List { watch: true }, _) => Some(Self::List),
            (Request::WatchAll, _) => Some(Self::All),
            _ => None,
        }
    }

    pub fn sees(self, change: Change) -> bool {
        match change {
            Change::Created(key) | Change::Deleted(key) | Change::Rewritten(key) => {
                [Self::Data(key), Self::Absent(key), Self::All].contains(&self)
            }
            Change::Listed => self == Self::List,
        }
    }

    pub fn outlasts(self, change: Change) -> bool {
        self == Self::All || !self.sees(change)
    }
}
