//! The effects of one write, once its checks have passed: edits, events, and a way back.

use super::changes::Mark;
use super::node::{Meta, Node};
use super::store::Store;
use super::tree::ChildHistory;
use super::{AclList, Changes, SessionId, Zxid, path, quota};
use crate::wire::{EventKind, Stat, Text};

/// Everything done through it has one zxid and one time, and stays unless it is rolled back.
pub(super) struct Transaction<'t> {
    store: &'t mut Store,
    changes: &'t mut Changes,
    zxid: Zxid,
    time_ms: i64,
    start: Mark,
    /// Kept only if a later step may fail.
    undo: Option<Vec<(Text<'t>, Undo)>>,
}

enum Undo {
    Detach { parent: ChildHistory },
    Attach { node: Node, parent: ChildHistory },
    Restore { node: Node },
}

impl<'t> Transaction<'t> {
    pub(super) fn new(
        store: &'t mut Store,
        changes: &'t mut Changes,
        zxid: Zxid,
        time_ms: i64,
    ) -> Self {
        Self { start: changes.mark(), store, changes, zxid, time_ms, undo: None }
    }

    pub(super) fn store(&self) -> &Store {
        self.store
    }

    pub(super) fn allow_rollback(&mut self, steps: usize) {
        self.undo = Some(Vec::with_capacity(steps));
    }

    /// Takes back everything since [`Transaction::allow_rollback`], which came first.
    pub(super) fn roll_back(&mut self) {
        for (path, undo) in self.undo.take().expect("rollback was allowed").into_iter().rev() {
            match undo {
                Undo::Detach { parent } => drop(self.store.detach(&path, |_| parent)),
                Undo::Attach { node, parent } => drop(self.store.attach(&path, node, |_| parent)),
                Undo::Restore { node } => drop(self.store.replace(&path, |_| node)),
            }
        }
        self.changes.truncate(self.start);
    }

    pub(super) fn create(
        &mut self,
        path: Text<'t>,
        data: Option<&[u8]>,
        acl: AclList,
        owner: i64,
    ) -> Stat {
        let (zxid, time_ms) = (self.zxid, self.time_ms);
        let meta = Meta {
            czxid: zxid,
            mzxid: zxid,
            ctime: time_ms,
            mtime: time_ms,
            version: 0,
            aversion: 0,
            acl: acl.clone(),
        };
        let node = Node::owned(path::name(&path), data, meta, owner);
        let stat = node.stat();
        let parent = self.store.attach(&path, node, |history| ChildHistory {
            creations: history.creations.wrapping_add(1),
            pzxid: zxid,
        });
        self.changes.push_child(zxid, EventKind::Created, &path, acl, parent.acl);
        let new_stats = quota::subject_of_stats(&path).map(str::to_owned);
        self.finish_edit(path, Undo::Detach { parent: parent.history });
        if let Some(subject) = new_stats {
            self.refresh_quota_stats(&subject);
        }
        stat
    }

    pub(super) fn delete(&mut self, path: Text<'t>) {
        let pzxid = self.zxid;
        let (node, parent) = self.store.detach(&path, |history| ChildHistory { pzxid, ..history });
        self.changes.push_child(pzxid, EventKind::Deleted, &path, node.acl().clone(), parent.acl);
        self.finish_edit(path, Undo::Attach { node, parent: parent.history });
    }

    pub(super) fn delete_ephemerals(&mut self, session: SessionId) {
        let paths: Vec<String> = self.store.ephemerals(session, "").map(str::to_owned).collect();
        for path in paths {
            self.delete(path.into());
        }
    }

    pub(super) fn set_data(&mut self, path: Text<'t>, data: Option<&[u8]>, version: i32) -> Stat {
        let (mzxid, mtime) = (self.zxid, self.time_ms);
        let (node, new) = self.store.replace(&path, |old| {
            old.rewritten(data, Meta { mzxid, mtime, version, ..old.meta().clone() })
        });
        let stat = new.stat();
        self.changes.push_node(mzxid, EventKind::DataChanged, &path, new.acl().clone());
        self.finish_edit(path, Undo::Restore { node });
        stat
    }

    pub(super) fn set_acl(&mut self, path: Text<'t>, acl: AclList, aversion: i32) -> Stat {
        let (node, new) = self.store.replace(&path, |old| {
            let mut new = old.clone();
            *new.meta_mut() = Meta { acl, aversion, ..*old.meta() };
            new
        });
        let stat = new.stat();
        self.remember(path, Undo::Restore { node });
        stat
    }

    /// For an edit that may have changed the size of a subtree with a quota.
    fn finish_edit(&mut self, path: Text<'t>, undo: Undo) {
        let subject = self.store.quota_over(&path).map(|quota| quota.subject.to_owned());
        self.remember(path, undo);
        if let Some(subject) = subject {
            self.refresh_quota_stats(&subject);
        }
    }

    /// As in ZooKeeper, this fires no watch and leaves the node's versions and times alone.
    fn refresh_quota_stats(&mut self, subject: &str) {
        let path = quota::stats_path(subject);
        if self.store.tree().get(&path).is_some() {
            let text = quota::stats_text(self.store.tree(), subject);
            let rewrite = |old: &Node| old.rewritten(Some(text.as_bytes()), old.meta().clone());
            let (node, _) = self.store.replace(&path, rewrite);
            self.remember(path.into(), Undo::Restore { node });
        }
    }

    fn remember(&mut self, path: Text<'t>, undo: Undo) {
        if let Some(log) = &mut self.undo {
            log.push((path, undo));
        }
    }
}
