//! What applying commands did, for the shards to fire watches and close connections by.

use std::ops::Range;

use super::{AclList, QuotaBreach, Session, SessionId, Zxid, path};
use crate::wire::EventKind;

#[derive(Debug, Clone, Copy)]
pub enum Change<'a> {
    /// Only those whom `acl` permits to read may be told. A parent's `ChildrenChanged` follows
    /// the `Created` or `Deleted` of its child.
    Node {
        zxid: Zxid,
        kind: EventKind,
        path: &'a str,
        acl: &'a AclList,
    },
    SessionConnected {
        session: SessionId,
        generation: u32,
        timeout_ms: u32,
    },
    /// Follows the deletions of the session's ephemerals.
    SessionEnded {
        session: SessionId,
    },
    /// A write went beyond a quota, which is worth a log line. One per request at most.
    QuotaExceeded {
        session: SessionId,
        breach: &'a QuotaBreach,
    },
}

/// An append-only list whose paths share one buffer.
#[derive(Debug, Default)]
pub struct Changes {
    entries: Vec<Entry>,
    paths: String,
}

#[derive(Debug)]
enum Entry {
    Node { zxid: Zxid, kind: EventKind, path: Range<usize>, acl: AclList },
    SessionConnected { session: SessionId, generation: u32, timeout_ms: u32 },
    SessionEnded { session: SessionId },
    QuotaExceeded { session: SessionId, breach: Box<QuotaBreach> },
}

/// A length that [`Changes`] can be cut back to.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    entries: usize,
    paths: usize,
}

impl Changes {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self, range: Range<usize>) -> impl Iterator<Item = Change<'_>> {
        self.entries[range].iter().map(|entry| match *entry {
            Entry::Node { zxid, kind, ref path, ref acl } => {
                Change::Node { zxid, kind, path: &self.paths[path.clone()], acl }
            }
            Entry::SessionConnected { session, generation, timeout_ms } => {
                Change::SessionConnected { session, generation, timeout_ms }
            }
            Entry::SessionEnded { session } => Change::SessionEnded { session },
            Entry::QuotaExceeded { session, ref breach } => {
                Change::QuotaExceeded { session, breach }
            }
        })
    }

    /// Keeps the memory.
    pub fn clear(&mut self) {
        self.truncate(Mark { entries: 0, paths: 0 });
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { entries: self.entries.len(), paths: self.paths.len() }
    }

    pub(super) fn truncate(&mut self, mark: Mark) {
        self.entries.truncate(mark.entries);
        self.paths.truncate(mark.paths);
    }

    pub(super) fn push_node(&mut self, zxid: Zxid, kind: EventKind, path: &str, acl: AclList) {
        let start = self.paths.len();
        self.paths.push_str(path);
        self.entries.push(Entry::Node { zxid, kind, path: start..self.paths.len(), acl });
    }

    /// Records that a node came or went, and with it that its parent's children changed.
    pub(super) fn push_child(
        &mut self,
        zxid: Zxid,
        kind: EventKind,
        path: &str,
        acl: AclList,
        parent_acl: AclList,
    ) {
        let start = self.paths.len();
        self.push_node(zxid, kind, path, acl);
        let path = start..start + path::parent(path).len();
        let kind = EventKind::ChildrenChanged;
        self.entries.push(Entry::Node { zxid, kind, path, acl: parent_acl });
    }

    pub(super) fn push_session_connected(&mut self, id: SessionId, session: &Session) {
        let Session { generation, timeout_ms, .. } = *session;
        self.entries.push(Entry::SessionConnected { session: id, generation, timeout_ms });
    }

    pub(super) fn push_session_ended(&mut self, session: SessionId) {
        self.entries.push(Entry::SessionEnded { session });
    }

    pub(super) fn push_quota_exceeded(&mut self, session: SessionId, breach: QuotaBreach) {
        self.entries.push(Entry::QuotaExceeded { session, breach: Box::new(breach) });
    }
}
