//! Listing from the middle of a set of children.

use smallvec::SmallVec;

use super::{Children, Iter, Page};

impl Children {
    /// Those whose names are greater than `name`.
    pub(in crate::state) fn after(&self, name: &[u8]) -> Iter<'_> {
        let (mut page, mut branches) = (&self.root, SmallVec::new());
        loop {
            match page {
                Page::Leaf(leaf) => {
                    let nodes = leaf.nodes();
                    let first = nodes.partition_point(|node| node.name() <= name);
                    return Iter { leaf: nodes[first..].iter(), branches };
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
