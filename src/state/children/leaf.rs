//! The bottom page of a node's children.

use std::cmp::Ordering;

use super::{PAGE_ENTRIES_MAX, insert_or_split};
use crate::state::node::Node;

#[derive(Default)]
pub(super) struct Leaf {
    /// A byte of each name's hash. Looking at a node is a cache miss, so a lookup looks only at
    /// those whose tag matches.
    tags: [u8; PAGE_ENTRIES_MAX],
    nodes: Vec<Node>,
}

impl Clone for Leaf {
    fn clone(&self) -> Self {
        self.prefetch();
        // A copy is made for a change, which is often one more node.
        let mut nodes = Vec::with_capacity(PAGE_ENTRIES_MAX.min(self.nodes.len() + 1));
        nodes.extend_from_slice(&self.nodes);
        Self { tags: self.tags, nodes }
    }
}

impl Drop for Leaf {
    fn drop(&mut self) {
        self.prefetch();
    }
}

impl Leaf {
    pub(super) fn new(nodes: Vec<Node>) -> Self {
        let tags = std::array::from_fn(|at| nodes.get(at).map_or(0, |node| tag(node.name())));
        Self { tags, nodes }
    }

    /// The atomic operations on reference counts would each wait for their own cache miss.
    pub(super) fn prefetch(&self) {
        self.nodes.iter().for_each(Node::prefetch);
    }

    pub(super) fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The caller must not change their names.
    pub(super) fn nodes_mut(&mut self) -> &mut [Node] {
        &mut self.nodes
    }

    #[inline]
    pub(super) fn position(&self, name: &[u8]) -> Option<usize> {
        let wanted = tag(name);
        let mut tagged = self.tags.iter().zip(&self.nodes);
        tagged.position(|(tag, node)| *tag == wanted && compare(node.name(), name).is_eq())
    }

    /// Takes a node whose name is new. If the page splits, returns its new right neighbour.
    pub(super) fn insert(&mut self, node: Node) -> Option<Self> {
        self.nodes.iter().for_each(Node::prefetch_name);
        let (at, new_tag) = (rank(&self.nodes, Node::name, node.name()), tag(node.name()));
        let right = insert_or_split(&mut self.nodes, at, node);
        if at < PAGE_ENTRIES_MAX {
            self.tags.copy_within(at..PAGE_ENTRIES_MAX - 1, at + 1);
            self.tags[at] = new_tag;
        }
        right.map(Self::new)
    }

    pub(super) fn remove(&mut self, name: &[u8]) -> Option<Node> {
        let at = self.position(name)?;
        self.tags.copy_within(at + 1.., at);
        Some(self.nodes.remove(at))
    }

    pub(super) fn append(&mut self, mut right: Self) {
        let (at, count) = (self.nodes.len(), right.nodes.len());
        self.tags[at..at + count].copy_from_slice(&right.tags[..count]);
        self.nodes.append(&mut right.nodes);
    }
}

/// How many of the sorted `entries` are below `name`. Sequence numbers make "all" the usual answer.
#[inline]
pub(super) fn rank<T>(entries: &[T], key: impl Fn(&T) -> &[u8], name: &[u8]) -> usize {
    let is_below = |entry: &T| compare(key(entry), name).is_lt();
    match entries.split_last() {
        Some((last, rest)) if !is_below(last) => rest.partition_point(is_below),
        _ => entries.len(),
    }
}

/// The order of slices. Names are short, and calling `memcmp` costs more than comparing them.
#[inline]
pub(super) fn compare(left: &[u8], right: &[u8]) -> Ordering {
    let shared = left.len().min(right.len());
    let ((left_words, left_rest), (right_words, right_rest)) =
        (left[..shared].as_chunks::<8>(), right[..shared].as_chunks::<8>());
    for (left, right) in left_words.iter().zip(right_words) {
        if left != right {
            return u64::from_be_bytes(*left).cmp(&u64::from_be_bytes(*right));
        }
    }
    let differing = left_rest.iter().zip(right_rest).find(|(left, right)| left != right);
    differing.map_or(left.len().cmp(&right.len()), |(left, right)| left.cmp(right))
}

/// Equal tags cost only time, and never more than a page of comparisons.
#[inline]
fn tag(name: &[u8]) -> u8 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let (words, rest) = name.as_chunks::<8>();
    let rest = rest.iter().fold(0, |word, byte| word << 8 | u64::from(*byte));
    let absorb = |hash: u64, word: &[u8; 8]| hash.rotate_left(23) ^ u64::from_be_bytes(*word);
    (words.iter().fold(rest, absorb).wrapping_mul(GOLDEN_RATIO) >> 56) as u8
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn names_compare_as_slices_do(prefix in "a{0,20}", left in "[ab]{0,12}", right in "[ab]{0,12}") {
            let (left, right) = (prefix.clone() + &left, prefix + &right);
            prop_assert_eq!(super::compare(left.as_bytes(), right.as_bytes()), left.cmp(&right));
        }
    }
}
