//! The bottom page of a node's children.

use std::cmp::Ordering;

use wide::u8x16;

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
        let (tags, wanted) = (u8x16::from_array(self.tags), u8x16::splat(tag(name)));
        let mut candidates = tags.simd_eq(wanted).to_bitmask();
        loop {
            // Tags beyond the last node are left over.
            let at = candidates.trailing_zeros() as usize;
            if are_equal(self.nodes.get(at)?.name(), name) {
                return Some(at);
            }
            candidates &= candidates - 1;
        }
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
    for (left, right) in left.as_chunks::<8>().0.iter().zip(right.as_chunks().0) {
        if left != right {
            return u64::from_be_bytes(*left).cmp(&u64::from_be_bytes(*right));
        }
    }
    last_word(&left[..shared]).cmp(&last_word(&right[..shared])).then(left.len().cmp(&right.len()))
}

#[inline]
fn are_equal(left: &[u8], right: &[u8]) -> bool {
    let mut words = left.as_chunks::<8>().0.iter().zip(right.as_chunks().0);
    left.len() == right.len()
        && last_word(left) == last_word(right)
        && words.all(|(left, right)| left == right)
}

/// Up to eight last bytes. Among slices of one length, these words keep the order of those bytes.
#[inline]
fn last_word(bytes: &[u8]) -> u64 {
    if let Some(last) = bytes.last_chunk() {
        return u64::from_be_bytes(*last);
    }
    match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(first), Some(last)) => {
            u64::from(u32::from_be_bytes(*first)) << 32 | u64::from(u32::from_be_bytes(*last))
        }
        _ => bytes.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    }
}

/// Equal tags cost only time, and never more than a page of comparisons.
#[inline]
fn tag(name: &[u8]) -> u8 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let absorb = |hash: u64, word: &[u8; 8]| hash.rotate_left(23) ^ u64::from_be_bytes(*word);
    (name.as_chunks().0.iter().fold(last_word(name), absorb).wrapping_mul(GOLDEN_RATIO) >> 56) as u8
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn names_compare_as_slices_do(prefix in "a{0,20}", left in "[ab]{0,12}", right in "[ab]{0,12}") {
            let (left, right) = (prefix.clone() + &left, prefix + &right);
            prop_assert_eq!(super::compare(left.as_bytes(), right.as_bytes()), left.cmp(&right));
            prop_assert_eq!(super::are_equal(left.as_bytes(), right.as_bytes()), left == right);
        }
    }
}
