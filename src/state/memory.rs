//! How much memory a state takes, and which writes would add to that.

use super::State;
use super::node::Node;
use crate::wire::{CreateMode, Op, Write};

/// A node's header, its place in its parent, and the allocator's rounding.
const NODE_BYTES: usize = 128;
/// What a node needs besides from its first child on.
const PARENT_BYTES: usize = 128;
/// An ephemeral's entry in the index of owners, with a path of usual length.
const EPHEMERAL_BYTES: usize = 160;
const SESSION_BYTES: usize = 96;

impl State {
    /// An estimate that costs nothing to ask for.
    pub fn memory_bytes(&self) -> usize {
        let totals = self.store.tree().root().totals();
        totals.nodes as usize * NODE_BYTES
            + self.store.derived.parents * PARENT_BYTES
            + (totals.bytes + totals.name_bytes) as usize
            + self.store.acls().bytes()
            + self.store.ephemeral_count() * EPHEMERAL_BYTES
            + self.sessions.len() * SESSION_BYTES
    }

    /// Whether any step of `write` would add a node to this version, or make one larger.
    pub fn would_grow(&self, write: &Write) -> bool {
        let exceeds = |path: &str, bytes: usize, held: fn(&Node) -> usize| {
            self.store.tree().get(path).is_none_or(|node| bytes > held(node))
        };
        let grows = |op: &Op| match op {
            Op::Create(create) => {
                create.mode.is_some_and(CreateMode::is_sequential)
                    || exceeds(&create.path, create.data.map_or(0, <[u8]>::len), Node::data_len)
            }
            Op::SetData { path, data, .. } => {
                exceeds(path, data.map_or(0, <[u8]>::len), Node::data_len)
            }
            Op::Delete { .. }
            | Op::TryRemove { .. }
            | Op::RemoveRecursive { .. }
            | Op::Check(_) => false,
        };
        match write {
            Write::Op(op) => grows(op),
            Write::Multi(steps) => steps.clone().any(|op| grows(&op)),
            Write::SetAcl { path, acl, .. } => {
                exceeds(path, acl.as_bytes().len(), |node| node.acl().as_bytes().len())
            }
            _ => false,
        }
    }
}
