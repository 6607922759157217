//! A state out of another server's records, and into them. Stats here are as ZooKeeper stores them.

use super::children::Children;
use super::node::{self, Meta, Node};
use super::sessions::Sessions;
use super::store::{Derived, Store};
use super::tree::{self, ChildHistory, Totals};
use super::{AclList, Session, SessionId, State, Zxid, hash_password, path, quota};
use crate::wire::{Acl, List};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct StoredStat {
    pub czxid: Zxid,
    pub mzxid: Zxid,
    pub ctime: i64,
    pub mtime: i64,
    pub version: i32,
    /// Counts only the creations of children.
    pub cversion: i32,
    pub aversion: i32,
    /// 0, a session, [`StoredStat::CONTAINER`] or a [`StoredStat::ttl_owner`].
    pub owner: i64,
    pub pzxid: Zxid,
}

impl StoredStat {
    pub const CONTAINER: i64 = node::CONTAINER;

    /// `None` for a time to live that no node can have.
    pub fn ttl_owner(ttl_ms: i64) -> Option<i64> {
        (1..=node::TTL_MS_MAX).contains(&ttl_ms).then(|| node::ttl_owner(ttl_ms))
    }

    pub fn has_ttl(&self) -> bool {
        !node::is_session(self.owner) && !matches!(self.owner, node::PERSISTENT | node::CONTAINER)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Znode<'a> {
    pub path: &'a str,
    pub data: Option<&'a [u8]>,
    pub acl: &'a AclList,
    pub stat: StoredStat,
}

impl<'a> Znode<'a> {
    fn of(path: &'a str, node: &'a Node) -> Self {
        let Meta { czxid, mzxid, ctime, mtime, version, aversion, .. } = *node.meta();
        let owner = node.owner();
        let ChildHistory { creations: cversion, pzxid } = node.history();
        let stat =
            StoredStat { czxid, mzxid, ctime, mtime, version, cversion, aversion, owner, pzxid };
        Self { path, data: node.data(), acl: node.acl(), stat }
    }

    /// Without its child history.
    fn to_node(self) -> Node {
        let StoredStat { czxid, mzxid, ctime, mtime, version, aversion, owner, .. } = self.stat;
        let acl = self.acl.clone();
        let meta = Meta { czxid, mzxid, ctime, mtime, version, aversion, acl };
        Node::owned(path::name(self.path), self.data, meta, owner)
    }
}

impl AclList {
    /// Takes the entries unchecked, as another server stored them.
    pub fn stored<'a>(entries: &List<'a, Acl<'a>>) -> Self {
        Self::from_bytes(entries.as_bytes()).expect("a list's entries are known to decode")
    }

    /// Appends the list in jute, with its count.
    pub fn store(&self, out: &mut Vec<u8>) {
        self.encode(out, true);
    }
}

impl State {
    /// Every ACL in use, except the open one.
    pub fn acl_lists(&self) -> impl Iterator<Item = AclList> + use<> {
        self.store.acls().clone().into_lists()
    }

    /// Visits each znode just before its subtree.
    pub fn for_each_znode<E>(
        &self,
        mut visit: impl FnMut(Znode<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut path, root) = (String::from("/"), self.store.tree().root());
        visit(Znode::of(&path, root))?;
        let mut parents = vec![(path.len(), root.children())];
        while let Some((path_len, children)) = parents.last_mut() {
            let Some(child) = children.next() else {
                parents.pop();
                continue;
            };
            path.truncate(*path_len);
            path::push(&mut path, child.name());
            visit(Znode::of(&path, child))?;
            if child.child_count() != 0 {
                parents.push((path.len(), child.children()));
            }
        }
        Ok(())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the znode {path:?} {problem}")]
pub struct Misfit {
    path: String,
    problem: &'static str,
}

/// Builds a tree in bulk. Each znode comes just before its subtree; siblings come in any order.
#[derive(Default)]
pub struct TreeBuilder {
    derived: Derived,
    /// From the root down to the latest znode, whose path follows.
    branch: Vec<Growing>,
    path: String,
}

struct Growing {
    node: Node,
    history: ChildHistory,
    children: Vec<Node>,
    descendants: Totals,
}

impl TreeBuilder {
    pub fn push(&mut self, znode: Znode<'_>) -> Result<(), Misfit> {
        let misfit = |problem| Err(Misfit { path: znode.path.to_owned(), problem });
        if self.branch.is_empty() {
            if znode.path != "/" || znode.stat.owner != node::PERSISTENT {
                return misfit("is in the place of the root");
            }
        } else if !is_below_root(znode.path) {
            return misfit("has an empty name");
        } else {
            let parent = path::parent(znode.path);
            while self.path != parent {
                if self.branch.len() == 1 {
                    return misfit("does not follow its parent");
                }
                self.close_latest()?;
            }
        }
        path::push(&mut self.path, path::name(znode.path));
        self.branch.push(Growing {
            node: znode.to_node(),
            history: ChildHistory { creations: znode.stat.cversion, pzxid: znode.stat.pzxid },
            children: Vec::new(),
            descendants: Totals::default(),
        });
        Ok(())
    }

    pub fn finish(mut self) -> Result<Draft, Misfit> {
        while self.branch.len() > 1 {
            self.close_latest()?;
        }
        let root = self.complete_latest()?;
        let store = Store::from_parts(root, self.derived);
        Ok(Draft(State { zxid: 0, store, sessions: Sessions::default() }))
    }

    fn close_latest(&mut self) -> Result<(), Misfit> {
        let node = self.complete_latest()?;
        self.path.truncate(path::parent(&self.path).len());
        let parent = self.branch.last_mut().expect("the root is closed last");
        parent.descendants = parent.descendants + node.totals();
        parent.children.push(node);
        Ok(())
    }

    fn complete_latest(&mut self) -> Result<Node, Misfit> {
        let misfit = |problem| Misfit { path: self.path.clone(), problem };
        let Growing { mut node, history, children, descendants } =
            self.branch.pop().ok_or_else(|| misfit("is missing"))?;
        let children = sorted(children).ok_or_else(|| misfit("has two children of one name"))?;
        node.adopt(children, descendants, history);
        self.derived.add(&self.path, &node);
        Ok(node)
    }
}

fn is_below_root(path: &str) -> bool {
    path.starts_with('/') && !path.ends_with('/') && !path.contains("//")
}

/// `None` if a name repeats. Sorting by the bytes after the names' common prefix, held beside the
/// pointers, spares a large directory a cache miss for each comparison.
fn sorted(nodes: Vec<Node>) -> Option<Children> {
    let Some(first) = nodes.first() else { return Some(Children::default()) };
    let common = nodes.iter().fold(first.name().len(), |common, node| {
        first.name()[..common].iter().zip(node.name()).take_while(|(a, b)| a == b).count()
    });
    let with_key = |node: Node| {
        let (mut key, rest) = ([0; 16], &node.name()[common..]);
        let len = rest.len().min(key.len());
        key[..len].copy_from_slice(&rest[..len]);
        let key = u128::from_be_bytes(key);
        (((key >> 64) as u64, key as u64), node)
    };
    let order = |a: &((u64, u64), Node), b: &((u64, u64), Node)| {
        a.0.cmp(&b.0).then_with(|| a.1.name().cmp(b.1.name()))
    };
    let mut keyed: Vec<_> = nodes.into_iter().map(with_key).collect();
    keyed.sort_unstable_by(order);
    let distinct = keyed.is_sorted_by(|a, b| order(a, b).is_lt());
    distinct.then(|| Children::from_sorted(keyed.into_iter().map(|(_, node)| node).collect()))
}

/// A state that a log is replayed onto. It may come from a snapshot that was written while the log
/// grew, and so hold any part of a change already: edits check nothing and assign their results.
#[derive(Default)]
pub struct Draft(State);

impl Draft {
    pub fn state(&self) -> &State {
        &self.0
    }

    pub fn get<'a>(&'a self, path: &'a str) -> Option<Znode<'a>> {
        self.node(path).map(|node| Znode::of(path, node))
    }

    /// The paths below `path`, children before their parents.
    pub fn below(&self, path: &str) -> Vec<String> {
        let parent = self.node(path).filter(|node| node.child_count() != 0);
        let below = parent.into_iter().flat_map(|node| tree::descendants(path, node));
        let mut paths: Vec<String> = below.map(|(path, _)| path).collect();
        paths.reverse();
        paths
    }

    /// A znode that exists takes only the ACL. `None` stands for the parent's `cversion` plus one.
    pub fn create(&mut self, znode: Znode<'_>, parent_cversion: Option<i32>) {
        let Some(parent) = self.parent_of(znode.path) else { return };
        let old = parent.history();
        let exists = parent.child(path::name(znode.path)).is_some();
        let creations = parent_cversion.unwrap_or(old.creations.wrapping_add(i32::from(!exists)));
        let is_news = creations > old.creations;
        let history =
            if is_news { ChildHistory { creations, pzxid: znode.stat.czxid } } else { old };
        if exists {
            let acl = znode.acl.clone();
            self.rewrite(znode.path, |old| old.rewritten(old.data(), Meta { acl, ..*old.meta() }));
            self.set_history(path::parent(znode.path), history);
        } else {
            self.0.store.attach(znode.path, znode.to_node(), |_| history);
        }
    }

    /// Takes a path with nothing [`Draft::below`] it. The parent notes even a missing znode's end.
    pub fn delete(&mut self, path: &str, zxid: Zxid) {
        let Some(parent) = self.parent_of(path) else { return };
        let history = ChildHistory { pzxid: zxid.max(parent.history().pzxid), ..parent.history() };
        if parent.child(path::name(path)).is_some() {
            self.0.store.detach(path, |_| history);
        } else {
            self.set_history(path::parent(path), history);
        }
    }

    pub fn set_data(
        &mut self,
        path: &str,
        data: Option<&[u8]>,
        version: i32,
        mzxid: Zxid,
        mtime: i64,
    ) {
        self.rewrite(path, |old| {
            old.rewritten(data, Meta { version, mzxid, mtime, ..old.meta().clone() })
        });
    }

    pub fn set_acl(&mut self, path: &str, acl: AclList, aversion: i32) {
        self.rewrite(path, |old| old.rewritten(old.data(), Meta { acl, aversion, ..*old.meta() }));
    }

    pub fn set_owner(&mut self, path: &str, owner: i64) {
        self.rewrite(path, |old| Node::owned(old.name(), old.data(), old.meta().clone(), owner));
    }

    pub fn open_session(&mut self, id: SessionId, timeout_ms: u32, password: &[u8]) {
        self.0.sessions.put(id, Session::new(hash_password(password), timeout_ms));
    }

    /// Leaves its ephemerals.
    pub fn forget_session(&mut self, id: SessionId) {
        self.0.sessions.remove(id);
    }

    /// A session whose id, as a znode's owner, would mean something else.
    pub fn ambiguous_session(&self) -> Option<SessionId> {
        self.0.sessions().map(|(id, _)| id).find(|&id| !node::is_session(id))
    }

    /// The ephemerals whose owner is not a session, with that owner.
    pub fn orphans(&self) -> Vec<(String, i64)> {
        let ephemerals = self.0.store.derived.ephemerals.iter();
        let orphans = ephemerals.filter(|(owner, _)| self.0.session(*owner).is_none());
        orphans.map(|(owner, path)| (path.to_string(), *owner)).collect()
    }

    /// Adds the built-in znodes that old servers lack, and resets what each server keeps for
    /// itself: the text of the config and the usage of quotas.
    pub fn finish(mut self, zxid: Zxid) -> State {
        let fresh = Store::new();
        for path in [path::SYSTEM, path::QUOTA, path::CONFIG] {
            if self.node(path).is_none() {
                let built_in = fresh.tree().get(path).expect("a new tree has it");
                self.0.store.attach(path, Znode::of(path, built_in).to_node(), |history| history);
            }
        }
        self.set_data(path::CONFIG, Some(b""), 0, 0, 0);
        for path in self.below(path::QUOTA) {
            if let Some(subject) = quota::subject_of_stats(&path) {
                let text = quota::stats_text(self.0.store.tree(), subject);
                let StoredStat { version, mzxid, mtime, .. } =
                    self.get(&path).expect("it was just listed").stat;
                self.set_data(&path, Some(text.as_bytes()), version, mzxid, mtime);
            }
        }
        State { zxid, ..self.0 }
    }

    fn node(&self, path: &str) -> Option<&Node> {
        self.0.store.tree().get(path)
    }

    fn parent_of(&self, path: &str) -> Option<&Node> {
        is_below_root(path).then(|| self.node(path::parent(path)))?
    }

    fn rewrite(&mut self, path: &str, successor: impl FnOnce(&Node) -> Node) {
        if self.node(path).is_some() {
            self.0.store.replace(path, successor);
        }
    }

    /// A history changes only as a child comes or goes, so one with an unused name does both.
    fn set_history(&mut self, path: &str, history: ChildHistory) {
        let parent = self.node(path).expect("the caller has seen the node");
        if parent.history() == history {
            return;
        }
        let mut name = vec![0];
        while parent.child(&name).is_some() {
            name.push(0);
        }
        let mut child = path.to_owned();
        path::push(&mut child, &name);
        self.0.store.attach(&child, Node::new(&name, None, Meta::default()), |_| history);
        self.0.store.detach(&child, |_| history);
    }
}
