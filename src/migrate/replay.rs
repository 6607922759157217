//! Applies ZooKeeper's transactions to a draft, and keeps ZooKeeper's digest of it current.

use super::digest::TreeDigest;
use super::transaction::{Edit, Transaction};
use crate::state::{Draft, SessionId, StoredStat, Znode, Zxid};

pub(super) struct Replay {
    pub draft: Draft,
    pub digest: TreeDigest,
}

impl Replay {
    pub(super) fn new(draft: Draft, digest: TreeDigest) -> Self {
        Self { draft, digest }
    }

    /// The tree of a new server.
    pub(super) fn fresh() -> Self {
        let (draft, mut digest) = (Draft::default(), TreeDigest::default());
        let Ok(()) = draft.state().for_each_znode::<!>(|znode| {
            digest.add(znode);
            Ok(())
        });
        Self::new(draft, digest)
    }

    pub(super) fn open_session(&mut self, id: SessionId, timeout_ms: u32) {
        self.draft.open_session(id, timeout_ms, &password_of(id));
    }

    pub(super) fn apply(&mut self, transaction: Transaction<'_>) {
        let Transaction { session, zxid, time_ms, edits, .. } = transaction;
        for edit in edits {
            match edit {
                Edit::OpenSession { timeout_ms } => self.open_session(session, timeout_ms),
                Edit::CloseSession { ephemerals } => {
                    ephemerals.for_each(|path| self.delete(&path, zxid));
                    let others = self.draft.state().ephemerals(session).map(str::to_owned);
                    Vec::from_iter(others).iter().for_each(|path| self.delete(path, zxid));
                    self.draft.forget_session(session);
                }
                Edit::Create { path, data, acl, owner, parent_cversion } => {
                    let (czxid, mzxid, pzxid, ctime, mtime) = (zxid, zxid, zxid, time_ms, time_ms);
                    let unchanged = StoredStat::default();
                    let stat = StoredStat { czxid, mzxid, pzxid, ctime, mtime, owner, ..unchanged };
                    let znode = Znode { path, data, acl: &acl, stat };
                    self.edit(&[path, parent(path)], |draft| draft.create(znode, parent_cversion));
                }
                Edit::Delete { path } => self.delete(path, zxid),
                Edit::SetData { path, data, version } => {
                    self.edit(&[path], |draft| draft.set_data(path, data, version, zxid, time_ms));
                }
                Edit::SetAcl { path, acl, aversion } => {
                    self.edit(&[path], |draft| draft.set_acl(path, acl, aversion));
                }
            }
        }
    }

    /// Any children belong to a later znode of this path, and the log will create them again.
    pub(super) fn delete(&mut self, path: &str, zxid: Zxid) {
        for path in self.draft.below(path).iter().map(String::as_str).chain([path]) {
            self.edit(&[path, parent(path)], |draft| draft.delete(path, zxid));
        }
    }

    fn edit(&mut self, touched: &[&str], edit: impl FnOnce(&mut Draft)) {
        let Self { draft, digest } = self;
        touched.iter().filter_map(|path| draft.get(path)).for_each(|znode| digest.remove(znode));
        edit(draft);
        touched.iter().filter_map(|path| draft.get(path)).for_each(|znode| digest.add(znode));
    }
}

/// For a child of the root that is the empty path, which names the root too.
fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// ZooKeeper stores no passwords. It draws each from a `java.util.Random` seeded with the id.
pub(super) fn password_of(session: SessionId) -> [u8; 16] {
    const ZOOKEEPER_SALT: u64 = 0xb341_5c00;
    const MULTIPLIER: u64 = 0x5_deec_e66d;
    const INCREMENT: u64 = 11;

    // Java keeps 48 bits, and the ones above never affect them.
    let mut seed = session as u64 ^ ZOOKEEPER_SALT ^ MULTIPLIER;
    let mut password = [0; 16];
    for word in password.as_chunks_mut().0 {
        seed = seed.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT);
        *word = ((seed >> 16) as u32).to_le_bytes();
    }
    password
}
