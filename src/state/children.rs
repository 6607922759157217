//! A node's children: a copy-on-write B+ tree, ordered by name.
//!
//! Recursion here follows the height of the B+ tree, never the depth of a path.

mod leaf;
mod seek;

use std::{mem, slice};

use smallvec::SmallVec;
use triomphe::{Arc, ThinArc};

use self::leaf::{Leaf, rank};
use super::node::Node;

/// Copying a page touches the reference count of each of its entries, so pages are small.
const PAGE_ENTRIES_MAX: usize = 16;

/// Neighbours merge once they fit with room to spare, so that the next insert does not split them.
const MERGED_ENTRIES_MAX: usize = PAGE_ENTRIES_MAX * 3 / 4;

#[derive(Clone, Default)]
pub(super) struct Children {
    root: Page,
    len: u32,
}

#[derive(Clone)]
enum Page {
    Leaf(Leaf),
    Branch(Branch),
}

#[derive(Clone)]
struct Branch {
    /// `bounds[i]` is at least every name in `pages[i]`, and below every name after them.
    /// They change only with splits and merges, so copies of a branch share them.
    bounds: Arc<Vec<Bound>>,
    pages: Vec<Arc<Page>>,
}

type Bound = ThinArc<(), u8>;

impl Children {
    /// Takes nodes in strictly ascending order of name.
    pub(super) fn from_sorted(nodes: Vec<Node>) -> Self {
        let len = nodes.len() as u32;
        let mut level: Vec<Page> = in_pages(nodes).map(Leaf::new).map(Page::Leaf).collect();
        while level.len() > 1 {
            level = in_pages(level).map(Page::above).collect();
        }
        Self { root: level.pop().unwrap_or_default(), len }
    }

    pub(super) fn len(&self) -> u32 {
        self.len
    }

    pub(super) fn get(&self, name: &[u8]) -> Option<&Node> {
        let mut page = &self.root;
        loop {
            match page {
                Page::Leaf(leaf) => return leaf.position(name).map(|at| &leaf.nodes()[at]),
                Page::Branch(branch) => page = &branch.pages[branch.route(name)],
            }
        }
    }

    /// The caller must not change the node's name.
    pub(super) fn get_mut(&mut self, name: &[u8]) -> Option<&mut Node> {
        let mut page = &mut self.root;
        loop {
            match page {
                Page::Leaf(leaf) => return leaf.position(name).map(|at| &mut leaf.nodes_mut()[at]),
                Page::Branch(branch) => {
                    let at = branch.route(name);
                    page = Arc::make_mut(&mut branch.pages[at]);
                }
            }
        }
    }

    /// Takes a node whose name is new.
    pub(super) fn insert(&mut self, node: Node) {
        self.len += 1;
        if let Some((bound, right)) = self.root.insert(node) {
            let pages = vec![Arc::new(mem::take(&mut self.root)), Arc::new(right)];
            self.root = Page::Branch(Branch { bounds: Arc::new(vec![bound]), pages });
        }
    }

    pub(super) fn remove(&mut self, name: &[u8]) -> Option<Node> {
        let node = self.root.remove(name)?;
        self.len -= 1;
        while let Page::Branch(branch) = &mut self.root
            && branch.pages.len() <= 1
        {
            self.root = branch.pages.pop().map(Arc::unwrap_or_clone).unwrap_or_default();
        }
        Some(node)
    }

    pub(super) fn iter(&self) -> Iter<'_> {
        let mut iter = Iter::default();
        iter.enter(&self.root);
        iter
    }

    /// Visits the nodes in the pages that no other version holds.
    pub(super) fn for_each_unshared(&mut self, visit: &mut impl FnMut(&mut Node)) {
        self.root.for_each_unshared(visit);
    }
}

fn in_pages<T>(entries: Vec<T>) -> impl Iterator<Item = Vec<T>> {
    let mut entries = entries.into_iter();
    std::iter::from_fn(move || {
        let mut page = Vec::with_capacity(entries.len().min(PAGE_ENTRIES_MAX));
        page.extend(entries.by_ref().take(PAGE_ENTRIES_MAX));
        (!page.is_empty()).then_some(page)
    })
}

/// Inserts an entry. If that overfills the page, returns the entries for a new page to its right.
/// An entry at the very end starts that page alone, so that ascending names leave full pages.
fn insert_or_split<T>(entries: &mut Vec<T>, at: usize, entry: T) -> Option<Vec<T>> {
    if at == PAGE_ENTRIES_MAX {
        return Some(vec![entry]);
    }
    entries.reserve_exact(1);
    entries.insert(at, entry);
    (entries.len() > PAGE_ENTRIES_MAX).then(|| {
        let right = entries.split_off(PAGE_ENTRIES_MAX / 2);
        entries.shrink_to_fit();
        right
    })
}

impl Default for Page {
    fn default() -> Self {
        Self::Leaf(Leaf::default())
    }
}

impl Page {
    fn above(pages: Vec<Page>) -> Self {
        let bounds = pages[..pages.len() - 1].iter().map(Page::greatest_name).collect();
        let pages = pages.into_iter().map(Arc::new).collect();
        Self::Branch(Branch { bounds: Arc::new(bounds), pages })
    }

    fn len(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.nodes().len(),
            Self::Branch(branch) => branch.pages.len(),
        }
    }

    fn greatest_name(&self) -> Bound {
        match self {
            Self::Leaf(leaf) => {
                Bound::from_header_and_slice((), leaf.nodes()[self.len() - 1].name())
            }
            Self::Branch(branch) => branch.pages[branch.pages.len() - 1].greatest_name(),
        }
    }

    /// If the page splits, returns its new bound and its new right neighbour.
    fn insert(&mut self, node: Node) -> Option<(Bound, Page)> {
        match self {
            Self::Leaf(leaf) => {
                let right = leaf.insert(node)?;
                Some((self.greatest_name(), Self::Leaf(right)))
            }
            Self::Branch(branch) => {
                let at = branch.route(node.name());
                let (bound, page) = Arc::make_mut(&mut branch.pages[at]).insert(node)?;
                let bounds = Arc::make_mut(&mut branch.bounds);
                bounds.insert(at, bound);
                let pages = insert_or_split(&mut branch.pages, at + 1, Arc::new(page))?;
                let right =
                    Branch { bounds: Arc::new(bounds.split_off(branch.pages.len())), pages };
                Some((bounds.pop().expect("a bound lies between the halves"), Self::Branch(right)))
            }
        }
    }

    fn remove(&mut self, name: &[u8]) -> Option<Node> {
        match self {
            Self::Leaf(leaf) => leaf.remove(name),
            Self::Branch(branch) => {
                let at = branch.route(name);
                let node = Arc::make_mut(&mut branch.pages[at]).remove(name)?;
                branch.compact(at);
                Some(node)
            }
        }
    }

    fn for_each_unshared(&mut self, visit: &mut impl FnMut(&mut Node)) {
        match self {
            Self::Leaf(leaf) => leaf.nodes_mut().iter_mut().for_each(visit),
            Self::Branch(branch) => {
                for page in branch.pages.iter_mut().filter_map(Arc::get_mut) {
                    page.for_each_unshared(visit);
                }
            }
        }
    }
}

impl Branch {
    fn route(&self, name: &[u8]) -> usize {
        rank(&self.bounds, |bound| &bound.slice, name)
    }

    /// Drops the page at `at` if it is empty, or merges it with a neighbour if both are small.
    fn compact(&mut self, at: usize) {
        if self.pages[at].len() == 0 {
            self.pages.remove(at);
            if let Some(last) = self.bounds.len().checked_sub(1) {
                Arc::make_mut(&mut self.bounds).remove(at.min(last));
            }
            return;
        }
        let fits = |&left: &usize| {
            self.pages[left].len() + self.pages[left + 1].len() <= MERGED_ENTRIES_MAX
        };
        let Some(left) = (at.saturating_sub(1)..(at + 1).min(self.bounds.len())).find(fits) else {
            return;
        };
        let between = Arc::make_mut(&mut self.bounds).remove(left);
        let right = Arc::unwrap_or_clone(self.pages.remove(left + 1));
        match (Arc::make_mut(&mut self.pages[left]), right) {
            (Page::Leaf(left), Page::Leaf(right)) => left.append(right),
            (Page::Branch(left), Page::Branch(right)) => {
                let bounds = Arc::make_mut(&mut left.bounds);
                bounds.push(between);
                bounds.extend_from_slice(&right.bounds);
                left.pages.extend(right.pages);
            }
            _ => unreachable!("all leaves are at one depth"),
        }
    }
}

#[derive(Default)]
pub(super) struct Iter<'a> {
    leaf: slice::Iter<'a, Node>,
    branches: SmallVec<[slice::Iter<'a, Arc<Page>>; 4]>,
}

impl<'a> Iter<'a> {
    fn enter(&mut self, page: &'a Page) {
        match page {
            Page::Leaf(leaf) => self.leaf = leaf.nodes().iter(),
            Page::Branch(branch) => self.branches.push(branch.pages.iter()),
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
            match self.branches.last_mut()?.next() {
                Some(page) => self.enter(page),
                None => drop(self.branches.pop()),
            }
        }
    }
}

/// A subtree's nodes, each before its children, and those in order. It borrows nothing, and lets
/// go of what it has passed, so an old version is freed a little at a time.
pub(super) struct Preorder {
    pending: Vec<Pending>,
}

enum Pending {
    Node(Node),
    Page(Arc<Page>),
}

impl Preorder {
    pub(super) fn new(root: Node) -> Self {
        Self { pending: vec![Pending::Node(root)] }
    }

    fn enter(&mut self, page: &Page) {
        match page {
            Page::Leaf(leaf) => {
                self.pending.extend(leaf.nodes().iter().rev().cloned().map(Pending::Node))
            }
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
                        self.enter(&children.root);
                    }
                    return Some(node);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
