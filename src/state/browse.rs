//! The tree as an operator sees it: sizes and listings, whatever the ACLs say.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::node::Node;
use super::{AclList, State, path};
use crate::wire::Stat;

/// What makes one subtree bigger than another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Nodes,
    DataBytes,
}

/// A node, with the size of itself and all below it.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Subtree {
    pub path: String,
    pub children: u32,
    pub nodes: u64,
    pub data_bytes: u64,
}

/// All that one node holds.
#[derive(Debug, Clone, Copy)]
pub struct NodeView<'a> {
    pub data: Option<&'a [u8]>,
    pub acl: &'a AclList,
    pub stat: Stat,
}

impl Subtree {
    fn at(path: String, node: &Node) -> Self {
        let totals = node.totals();
        let (nodes, data_bytes) = (totals.nodes as u64, totals.bytes as u64);
        Self { path, children: node.child_count(), nodes, data_bytes }
    }
}

impl Measure {
    fn of(self, node: &Node) -> i64 {
        match self {
            Self::Nodes => node.totals().nodes,
            Self::DataBytes => node.totals().bytes,
        }
    }
}

fn child_path(parent: &str, child: &Node) -> String {
    let mut path = parent.to_owned();
    path::push(&mut path, child.name());
    path
}

impl State {
    pub fn view(&self, path: &str) -> Option<NodeView<'_>> {
        let node = self.store.tree().get(path)?;
        Some(NodeView { data: node.data(), acl: node.acl(), stat: node.stat() })
    }

    /// The children of `path` whose names come after `after`, in order; all of them for `""`.
    /// A page costs only its own length, wherever it starts.
    pub fn children_after<'a>(
        &'a self,
        path: &'a str,
        after: &str,
    ) -> Option<impl Iterator<Item = Subtree> + use<'a>> {
        let children = self.store.tree().get(path)?.child_set();
        let rest = children.map(|children| children.after(after.as_bytes())).unwrap_or_default();
        Some(rest.map(|child| Subtree::at(child_path(path, child), child)))
    }

    /// The `count` biggest subtrees below the root, biggest first. As with `du`, one may lie within
    /// another. This looks at every child of each, so it does not belong on a data core.
    pub fn biggest_subtrees(&self, measure: Measure, count: usize) -> Vec<Subtree> {
        // None is bigger than its parent, so the next is always a child of one found already.
        let mut candidates = BTreeMap::<(Reverse<i64>, String), &Node>::new();
        let mut biggest = Vec::new();
        let (mut path, mut parent) = ("/".to_owned(), self.store.tree().root());
        while biggest.len() < count {
            for child in parent.children() {
                let size = Reverse(measure.of(child));
                let smallest = candidates.last_key_value().map(|((size, _), _)| *size);
                if candidates.len() < count || Some(size) < smallest {
                    candidates.insert((size, child_path(&path, child)), child);
                }
                if candidates.len() > count {
                    candidates.pop_last();
                }
            }
            let Some(((_, next_path), next)) = candidates.pop_first() else { break };
            biggest.push(Subtree::at(next_path.clone(), next));
            (path, parent) = (next_path, next);
        }
        biggest
    }
}
