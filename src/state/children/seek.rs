//! Listing from the middle of a set of children.

use smallvec::SmallVec;

use super::{Children, Iter, Leaf, Node, Page};

impl Children {
    /// Those whose names are greater than `name`.
    pub(in crate::state) fn after(&self, name: &[u8]) -> Iter<'_> {
        let (mut page, mut branches) = match self.body.as_deref() {
            Some(body) if self.precedes_tail(name) => (body, SmallVec::new()),
            _ => return Iter { tail: above(&self.tail, name), ..Iter::default() },
        };
        loop {
            match page {
                Page::Leaf(leaf) => {
                    let (leaf, tail) = (above(leaf, name).iter(), self.tail.nodes());
                    return Iter { leaf, branches, tail };
                }
                Page::Branch(branch) => {
                    let at = branch.route(name);
                    branches.push(branch.pages[at + 1..].iter());
                    page = &branch.pages[at];
                }
            }
        }
    }
}

fn above<'a>(leaf: &'a Leaf, name: &[u8]) -> &'a [Node] {
    &leaf.nodes()[leaf.nodes().partition_point(|node| node.name() <= name)..]
}
