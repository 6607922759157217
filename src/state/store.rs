//! The tree with everything that is derived from it. Three edits keep them in step, and each can
//! be undone by another.

use std::mem;
use std::sync::Arc;

use imbl::OrdSet;

use super::acl::AclTable;
use super::node::{Meta, Node};
use super::tree::{ChildHistory, Totals, Tree};
use super::{AclList, SessionId, path};
use crate::wire::perm;

#[derive(Clone)]
pub(super) struct Store {
    tree: Tree,
    pub(super) derived: Derived,
}

#[derive(Clone, Default)]
pub(super) struct Derived {
    /// The wrapping sum of all nodes' hashes.
    digest: u64,
    acls: AclTable,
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
    fn of(node: &Node) -> Self {
        let acl = node.acl().clone();
        Self { hash: node.hash(), acl, session: node.session(), due_ms: node.due_ms() }
    }
}

impl Derived {
    pub(super) fn add(&mut self, path: &str, node: &Node) {
        self.update(path, &Footprint::default(), &Footprint::of(node));
    }

    fn update(&mut self, path: &str, old: &Footprint, new: &Footprint) {
        self.digest = self.digest.wrapping_sub(old.hash).wrapping_add(new.hash);
        if !(old.acl.is_open() && new.acl.is_open()) && old.acl != new.acl {
            self.acls.retain(&new.acl);
            self.acls.release(&old.acl);
        }
        rekey(&mut self.ephemerals, path, old.session, new.session);
        rekey(&mut self.reapable, path, old.due_ms, new.due_ms);
    }
}

fn rekey(index: &mut PathIndex, path: &str, old: Option<i64>, new: Option<i64>) {
    if old == new {
        return;
    }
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
        let mut store = Self { tree: Tree::new(), derived: Derived::default() };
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
        Self { tree: Tree::with_root(root), derived }
    }

    pub(super) fn tree(&self) -> &Tree {
        &self.tree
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
        let parent_path = path::parent(path);
        let parent = self.tree.get_mut(parent_path, node.totals());
        let (old, old_history) = (Footprint::of(parent), parent.history());
        parent.insert_child(node, history(old_history));
        self.derived.update(parent_path, &old, &Footprint::of(parent));
        FormerParent { history: old_history, acl: old.acl }
    }

    /// Takes out an existing, childless node.
    pub(super) fn detach(
        &mut self,
        path: &str,
        history: impl FnOnce(ChildHistory) -> ChildHistory,
    ) -> (Node, FormerParent) {
        let node = self.existing(path);
        assert_eq!(node.child_count(), 0, "children would stay in the indexes");
        let (footprint, totals) = (Footprint::of(node), node.totals());
        self.derived.update(path, &footprint, &Footprint::default());
        let parent_path = path::parent(path);
        let parent = self.tree.get_mut(parent_path, -totals);
        let (old, old_history) = (Footprint::of(parent), parent.history());
        let node = parent.remove_child(path::name(path), history(old_history));
        self.derived.update(parent_path, &old, &Footprint::of(parent));
        (node, FormerParent { history: old_history, acl: old.acl })
    }

    /// Swaps an existing node for the one that `successor` makes from it, which gets its children.
    /// Returns the old node and the new.
    pub(super) fn replace(
        &mut self,
        path: &str,
        successor: impl FnOnce(&Node) -> Node,
    ) -> (Node, &Node) {
        let current = self.existing(path);
        let (old, mut new) = (Footprint::of(current), successor(current));
        let growth = Totals::of_rewrite(current, new.data_len());
        let slot = self.tree.get_mut(path, growth);
        new.succeed(slot);
        self.derived.update(path, &old, &Footprint::of(&new));
        (mem::replace(slot, new), slot)
    }

    fn existing(&self, path: &str) -> &Node {
        self.tree.get(path).expect("the caller has seen the node")
    }
}
