//! The hierarchy of znodes, and the ways down it. None of them recurses: paths can be very deep.

use std::collections::VecDeque;
use std::ops::{Add, Neg};

use smallvec::SmallVec;

use super::node::{Meta, Node};
use super::{Zxid, path};

/// The size of a subtree, or a change in it. Bytes are data bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Totals {
    pub(super) nodes: i64,
    pub(super) bytes: i64,
    pub(super) name_bytes: i64,
}

impl Totals {
    /// The growth from giving `node` data of another length.
    pub(super) fn of_rewrite(node: &Node, data_len: usize) -> Self {
        Self { bytes: data_len as i64 - node.data_len() as i64, ..Self::default() }
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            nodes: self.nodes + other.nodes,
            bytes: self.bytes + other.bytes,
            name_bytes: self.name_bytes + other.name_bytes,
        }
    }
}

impl Neg for Totals {
    type Output = Self;

    fn neg(self) -> Self {
        Self { nodes: -self.nodes, bytes: -self.bytes, name_bytes: -self.name_bytes }
    }
}

/// What a parent remembers of children coming and going.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct ChildHistory {
    /// ZooKeeper's stored `cversion`, and the next sequence number.
    pub(super) creations: i32,
    pub(super) pzxid: Zxid,
}

#[derive(Clone)]
pub(super) struct Tree {
    root: Node,
}

impl Tree {
    /// Only the root.
    pub(super) fn new() -> Self {
        Self::with_root(Node::new(b"", Some(b""), Meta::default()))
    }

    pub(super) fn with_root(root: Node) -> Self {
        Self { root }
    }

    pub(super) fn root(&self) -> &Node {
        &self.root
    }

    /// Takes any string. As in ZooKeeper, the empty one names the root.
    pub(super) fn get(&self, path: &str) -> Option<&Node> {
        if !path.is_empty() && !path.starts_with('/') {
            return None;
        }
        path::names(path).try_fold(&self.root, Node::child)
    }

    /// Changes the node at `path`, which exists, and returns it with the result of `change`.
    /// Its ancestors are copied where other versions hold them, and their totals are updated.
    pub(super) fn edit<R>(
        &mut self,
        path: &str,
        change: impl FnOnce(&mut Node) -> R,
    ) -> (R, &Node) {
        let mut above = SmallVec::<&mut Totals, 16>::new();
        let node = path::names(path).fold(&mut self.root, |node, name| {
            let (descendants, children) = node.below_mut();
            above.push(descendants);
            children.get_mut(name).expect("the caller has seen the node")
        });
        let before = node.totals();
        let result = change(node);
        let growth = node.totals() + -before;
        above.iter_mut().for_each(|totals| **totals = **totals + growth);
        (result, node)
    }
}

/// The nodes below `node`, which is at `path`, breadth first.
pub(super) fn descendants<'a>(
    path: &str,
    node: &'a Node,
) -> impl Iterator<Item = (String, &'a Node)> {
    let mut parents = VecDeque::from([(path.to_owned(), node.children())]);
    std::iter::from_fn(move || {
        loop {
            let (parent_path, children) = parents.front_mut()?;
            let Some(child) = children.next() else {
                parents.pop_front();
                continue;
            };
            let mut path = parent_path.clone();
            path::push(&mut path, child.name());
            if child.child_count() != 0 {
                parents.push_back((path.clone(), child.children()));
            }
            return Some((path, child));
        }
    })
}
