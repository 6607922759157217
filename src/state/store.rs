//! The tree with everything that is derived from it. Three edits keep them in step, and each can
//! be undone by another.

use std::mem;
use std::sync::Arc;

use imbl::OrdSet;

use super::acl::AclTable;
use super::node::{Meta, Node};
use super::quota::Quota;
use super::tree::{ChildHistory, Tree};
use super::{AclList, SessionId, path};
use crate::wire::perm;

#[derive(Clone)]
pub(super) struct Store {
    tree: Tree,
    pub(super) derived: Derived,
    /// Whether [`path::QUOTA`] has children. Every write asks, and most trees have none.
    has_quotas: bool,
}

#[derive(Clone, Default)]
pub(super) struct Derived {
    /// The wrapping sum of all nodes' hashes.
    digest: u64,
    acls: AclTable,
    /// The nodes that have ever had a child.
    pub(super) parents: usize,
    /// By owner.
    pub(super) ephemerals: PathIndex,
    /// By [`Node::due_ms`].
    reapable: PathIndex,
}

type PathIndex = OrdSet<(i64, Arc<str>)>;

/// All that [`Derived`] holds about one node.
#[derive(Default)]
struct Footprint {
    hash: u64,
    is_parent: bool,
    acl: AclList,
    session: Option<SessionId>,
    due_ms: Option<i64>,
}

/// A parent as it was before a child came or went.
pub(super) struct FormerParent {
    pub(super) history: ChildHistory,
    pub(super) acl: AclList,
}

impl Footprint {
    #[inline]
    fn of(node: &Node) -> Self {
        let (acl, is_parent) = (node.acl().clone(), node.history().creations != 0);
        Self { hash: node.hash(), is_parent, acl, session: node.session(), due_ms: node.due_ms() }
    }
}

impl Derived {
    pub(super) fn add(&mut self, path: &str, node: &Node) {
        self.update(path, &Footprint::default(), &Footprint::of(node));
    }

    fn update(&mut self, path: &str, old: &Footprint, new: &Footprint) {
        self.digest = self.digest.wrapping_sub(old.hash).wrapping_add(new.hash);
        self.parents = self.parents + usize::from(new.is_parent) - usize::from(old.is_parent);
        if !(old.acl.is_open() && new.acl.is_open()) && old.acl != new.acl {
            self.acls.retain(&new.acl);
            self.acls.release(&old.acl);
        }
        if old.session != new.session {
            rekey(&mut self.ephemerals, path, old.session, new.session);
        }
        if old.due_ms != new.due_ms {
            rekey(&mut self.reapable, path, old.due_ms, new.due_ms);
        }
    }
}

fn rekey(index: &mut PathIndex, path: &str, old: Option<i64>, new: Option<i64>) {
    if let Some(old) = old {
        index.remove(&(old, Arc::from(path))).expect("the index has every node that it should");
    }
    if let Some(new) = new {
        index.insert((new, Arc::from(path)));
    }
}

impl Store {
    /// ZooKeeper's built-in nodes.
    pub(super) fn new() -> Self {
        let mut store = Self { tree: Tree::new(), derived: Derived::default(), has_quotas: false };
        store.derived.add("/", store.tree.root());
        let config = Meta { aversion: -1, acl: AclList::for_anyone(perm::READ), ..Meta::default() };
        let open = Meta::default;
        for (path, meta) in [(path::SYSTEM, open()), (path::QUOTA, open()), (path::CONFIG, config)]
        {
            store.attach(path, Node::new(path::name(path), Some(b""), meta), |history| history);
        }
        store
    }

    /// `derived` has had every node under `root` added to it.
    pub(super) fn from_parts(root: Node, derived: Derived) -> Self {
        let tree = Tree::with_root(root);
        let has_quotas = tree.get(path::QUOTA).is_some_and(|quotas| quotas.child_count() != 0);
        Self { tree, derived, has_quotas }
    }

    pub(super) fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The innermost quota over a valid path.
    pub(super) fn quota_over<'a>(&'a self, path: &'a str) -> Option<Quota<'a>> {
        self.has_quotas.then(|| Quota::over(&self.tree, path))?
    }

    pub(super) fn acls(&self) -> &AclTable {
        &self.derived.acls
    }

    pub(super) fn digest(&self) -> u64 {
        self.derived.digest
    }

    pub(super) fn ephemeral_count(&self) -> usize {
        self.derived.ephemerals.len()
    }

    /// The session's paths that are not below `from`, in order.
    pub(super) fn ephemerals(
        &self,
        session: SessionId,
        from: &str,
    ) -> impl Iterator<Item = &str> + use<'_> {
        let later = self.derived.ephemerals.range((session, Arc::from(from))..);
        later.take_while(move |(owner, _)| *owner == session).map(|(_, path)| &**path)
    }

    pub(super) fn reapable(&self, now_ms: i64) -> impl Iterator<Item = &str> {
        let by_due_time = self.derived.reapable.iter();
        by_due_time.take_while(move |(due_ms, _)| *due_ms <= now_ms).map(|(_, path)| &**path)
    }

    /// Puts a childless node at a free path under an existing parent.
    pub(super) fn attach(
        &mut self,
        path: &str,
        node: Node,
        history: impl FnOnce(ChildHistory) -> ChildHistory,
    ) -> FormerParent {
        self.derived.add(path, &node);
        self.edit_parent(path, |parent| parent.insert_child(node, history(parent.history()))).1
    }

    /// Takes out an existing, childless node.
    pub(super) fn detach(
        &mut self,
        path: &str,
        history: impl FnOnce(ChildHistory) -> ChildHistory,
    ) -> (Node, FormerParent) {
        let (node, parent) = self.edit_parent(path, |parent| {
            parent.remove_child(path::name(path), history(parent.history()))
        });
        assert_eq!(node.child_count(), 0, "children would stay in the indexes");
        self.derived.update(path, &Footprint::of(&node), &Footprint::default());
        (node, parent)
    }

    /// Swaps an existing node for the one that `successor` makes from it, which gets its children.
    /// Returns the old node and the new.
    pub(super) fn replace(
        &mut self,
        path: &str,
        successor: impl FnOnce(&Node) -> Node,
    ) -> (Node, &Node) {
        let ((footprint, old), new) = self.tree.edit(path, |slot| {
            let (footprint, mut new) = (Footprint::of(slot), successor(slot));
            new.succeed(slot);
            (footprint, mem::replace(slot, new))
        });
        self.derived.update(path, &footprint, &Footprint::of(new));
        (old, new)
    }

    fn edit_parent<R>(
        &mut self,
        child_path: &str,
        change: impl FnOnce(&mut Node) -> R,
    ) -> (R, FormerParent) {
        let path = path::parent(child_path);
        let ((old, history, result), parent) = self
            .tree
            .edit(path, |parent| (Footprint::of(parent), parent.history(), change(parent)));
        self.derived.update(path, &old, &Footprint::of(parent));
        if path == path::QUOTA {
            self.has_quotas = parent.child_count() != 0;
        }
        (result, FormerParent { history, acl: old.acl })
    }
}
