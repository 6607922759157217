//! Going through children in order: from the first, from the middle, or with all below them.

use std::{mem, slice};

use smallvec::SmallVec;
use triomphe::Arc;

use super::{Children, Leaf, Node, Page};

impl Children {
    pub(in crate::state) fn iter(&self) -> Iter<'_> {
        let mut iter = Iter { tail: self.tail.nodes(), ..Iter::default() };
        self.body.iter().for_each(|body| iter.enter(body));
        iter
    }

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

#[derive(Default)]
pub(in crate::state) struct Iter<'a> {
    leaf: slice::Iter<'a, Node>,
    branches: SmallVec<slice::Iter<'a, Arc<Page>>, 4>,
    tail: &'a [Node],
}

impl<'a> Iter<'a> {
    fn enter(&mut self, page: &'a Page) {
        match page {
            Page::Leaf(leaf) => {
                leaf.nodes().iter().for_each(Node::prefetch_name);
                self.leaf = leaf.nodes().iter();
            }
            Page::Branch(branch) => {
                branch.prefetch();
                self.branches.push(branch.pages.iter());
            }
        }
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = &'a Node;

    #[inline]
    fn next(&mut self) -> Option<&'a Node> {
        loop {
            if let Some(node) = self.leaf.next() {
                return Some(node);
            }
            match self.branches.last_mut().map(Iterator::next) {
                Some(Some(page)) => self.enter(page),
                Some(None) => drop(self.branches.pop()),
                None if self.tail.is_empty() => return None,
                None => self.leaf = mem::take(&mut self.tail).iter(),
            }
        }
    }
}

/// A subtree's nodes, each before its children, and those in order. It borrows nothing, and lets
/// go of what it has passed, so an old version is freed a little at a time.
pub(in crate::state) struct Preorder {
    pending: Vec<Pending>,
}

enum Pending {
    Node(Node),
    Page(Arc<Page>),
}

impl Preorder {
    pub(in crate::state) fn new(root: Node) -> Self {
        Self { pending: vec![Pending::Node(root)] }
    }

    fn enter_leaf(&mut self, leaf: &Leaf) {
        leaf.prefetch();
        self.pending.extend(leaf.nodes().iter().rev().cloned().map(Pending::Node));
    }

    fn enter(&mut self, page: &Page) {
        match page {
            Page::Leaf(leaf) => self.enter_leaf(leaf),
            Page::Branch(branch) => {
                self.pending.extend(branch.pages.iter().rev().cloned().map(Pending::Page));
            }
        }
    }
}

impl Iterator for Preorder {
    type Item = Node;

    fn next(&mut self) -> Option<Node> {
        loop {
            match self.pending.pop()? {
                Pending::Page(page) => self.enter(&page),
                Pending::Node(node) => {
                    if let Some(children) = node.child_set() {
                        self.enter_leaf(&children.tail);
                        self.pending.extend(children.body.clone().map(Pending::Page));
                    }
                    return Some(node);
                }
            }
        }
    }
}
