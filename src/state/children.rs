//! A node's children: a copy-on-write B+ tree, ordered by name, whose last leaf is kept apart.
//!
//! Recursion here follows the height of the B+ tree, never the depth of a path.

mod iter;
mod leaf;

use std::mem;

use smallvec::SmallVec;
use triomphe::{Arc, ThinArc};

pub(super) use self::iter::{Iter, Preorder};
use self::leaf::{Leaf, compare, rank};
use super::node::Node;
use super::prefetch;

/// Copying a page touches the reference count of each of its entries, so pages are small.
const PAGE_ENTRIES_MAX: usize = 16;

/// Neighbours merge once they fit with room to spare, so that the next insert does not split them.
const MERGED_ENTRIES_MAX: usize = PAGE_ENTRIES_MAX * 3 / 4;

#[derive(Clone, Default)]
pub(super) struct Children {
    /// All that come before the tail. It is never empty.
    body: Option<Arc<Page>>,
    /// Sequence numbers add at the end, and this way most of them copy no other page.
    tail: Leaf,
    len: u32,
}

#[derive(Clone)]
enum Page {
    Leaf(Leaf),
    Branch(Branch),
}

struct Branch {
    /// `bounds[i]` is at least every name in `pages[i]`, and below every name after them.
    /// They change only with splits and merges, so copies of a branch share them.
    bounds: Arc<SmallVec<Bound, PAGE_ENTRIES_MAX>>,
    pages: Vec<Arc<Page>>,
}

type Bound = ThinArc<(), u8>;

/// If a page has split: its new bound, and its new right neighbour.
type Split = Option<(Bound, Page)>;

impl Children {
    /// Takes nodes in strictly ascending order of name.
    pub(super) fn from_sorted(nodes: Vec<Node>) -> Self {
        let len = nodes.len() as u32;
        let mut leaves: Vec<Leaf> = in_pages(nodes).map(Leaf::new).collect();
        let tail = leaves.pop().unwrap_or_default();
        let mut level: Vec<Page> = leaves.into_iter().map(Page::Leaf).collect();
        while level.len() > 1 {
            level = in_pages(level).map(Page::above).collect();
        }
        Self { body: level.pop().map(Arc::new), tail, len }
    }

    pub(super) fn len(&self) -> u32 {
        self.len
    }

    /// Whether `name` belongs in the body.
    #[inline]
    fn precedes_tail(&self, name: &[u8]) -> bool {
        self.body.as_ref().is_some_and(|body| match self.tail.nodes().first() {
            Some(first) => compare(name, first.name()).is_lt(),
            None => compare(name, body.greatest_name()).is_le(),
        })
    }

    pub(super) fn get(&self, name: &[u8]) -> Option<&Node> {
        let leaf = match &self.body {
            Some(body) if self.precedes_tail(name) => body.leaf_for(name),
            _ => &self.tail,
        };
        leaf.position(name).map(|at| &leaf.nodes()[at])
    }

    /// The caller must not change the node's name.
    pub(super) fn get_mut(&mut self, name: &[u8]) -> Option<&mut Node> {
        let leaf = match (self.precedes_tail(name), &mut self.body) {
            (true, Some(body)) => Arc::make_mut(body).leaf_for_mut(name),
            _ => &mut self.tail,
        };
        leaf.position(name).map(|at| &mut leaf.nodes_mut()[at])
    }

    /// Takes a node whose name is new.
    pub(super) fn insert(&mut self, node: Node) {
        self.len += 1;
        if self.precedes_tail(node.name()) {
            self.grow_body(|body| body.insert(node));
        } else if let Some(right) = self.tail.insert(node) {
            let full = mem::replace(&mut self.tail, right);
            match self.body {
                Some(_) => self.grow_body(|body| body.push(full)),
                None => self.body = Some(Arc::new(Page::Leaf(full))),
            }
        }
    }

    fn grow_body(&mut self, add: impl FnOnce(&mut Page) -> Split) {
        let body = Arc::make_mut(self.body.as_mut().expect("the caller has seen it"));
        if let Some((bound, right)) = add(body) {
            let pages = vec![Arc::new(mem::take(body)), Arc::new(right)];
            *body = Page::Branch(Branch { bounds: Arc::new([bound].into()), pages });
        }
    }

    pub(super) fn remove(&mut self, name: &[u8]) -> Option<Node> {
        let node = match (self.precedes_tail(name), &mut self.body) {
            (true, Some(body)) => Arc::make_mut(body).remove(name)?,
            _ => self.tail.remove(name)?,
        };
        self.len -= 1;
        loop {
            self.body = match self.body.as_deref() {
                Some(Page::Branch(branch)) if branch.pages.len() <= 1 => {
                    branch.pages.first().cloned()
                }
                Some(Page::Leaf(leaf)) if self.len as usize <= MERGED_ENTRIES_MAX => {
                    let later = mem::replace(&mut self.tail, leaf.clone());
                    self.tail.append(later);
                    None
                }
                Some(page) if page.len() == 0 => None,
                _ => return Some(node),
            };
        }
    }

    /// Visits the nodes in the pages that no other version holds.
    pub(super) fn for_each_unshared(&mut self, visit: &mut impl FnMut(&mut Node)) {
        if let Some(body) = self.body.as_mut().and_then(Arc::get_mut) {
            body.for_each_unshared(visit);
        }
        self.tail.nodes_mut().iter_mut().for_each(visit);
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
    if entries.len() == entries.capacity() {
        // Doubling would waste memory, and one at a time would move the entries for each.
        entries.reserve_exact(entries.len().clamp(1, 4).min(PAGE_ENTRIES_MAX + 1 - entries.len()));
    }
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
        let bounds = pages[..pages.len() - 1].iter().map(Page::tight_bound).collect();
        let pages = pages.into_iter().map(Arc::new).collect();
        Self::Branch(Branch { bounds: Arc::new(bounds), pages })
    }

    fn len(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.nodes().len(),
            Self::Branch(branch) => branch.pages.len(),
        }
    }

    fn greatest_name(&self) -> &[u8] {
        match self {
            Self::Leaf(leaf) => leaf.nodes()[self.len() - 1].name(),
            Self::Branch(branch) => branch.pages[self.len() - 1].greatest_name(),
        }
    }

    fn tight_bound(&self) -> Bound {
        Bound::from_header_and_slice((), self.greatest_name())
    }

    #[inline]
    fn leaf_for(&self, name: &[u8]) -> &Leaf {
        let mut page = self;
        loop {
            match page {
                Self::Leaf(leaf) => return leaf,
                Self::Branch(branch) => page = &branch.pages[branch.route(name)],
            }
        }
    }

    fn leaf_for_mut(&mut self, name: &[u8]) -> &mut Leaf {
        match self {
            Self::Leaf(leaf) => leaf,
            Self::Branch(branch) => {
                let at = branch.route(name);
                Arc::make_mut(&mut branch.pages[at]).leaf_for_mut(name)
            }
        }
    }

    fn insert(&mut self, node: Node) -> Split {
        match self {
            Self::Leaf(leaf) => {
                let right = leaf.insert(node)?;
                Some((self.tight_bound(), Self::Leaf(right)))
            }
            Self::Branch(branch) => branch.grow(branch.route(node.name()), |it| it.insert(node)),
        }
    }

    /// Takes a leaf whose names follow all of this page's.
    fn push(&mut self, leaf: Leaf) -> Split {
        match self {
            Self::Leaf(_) => Some((self.tight_bound(), Self::Leaf(leaf))),
            Self::Branch(branch) => branch.grow(branch.pages.len() - 1, |last| last.push(leaf)),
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

impl Clone for Branch {
    fn clone(&self) -> Self {
        self.prefetch();
        Self { bounds: self.bounds.clone(), pages: self.pages.clone() }
    }
}

impl Drop for Branch {
    fn drop(&mut self) {
        self.prefetch();
    }
}

impl Branch {
    /// See [`Leaf::prefetch`].
    fn prefetch(&self) {
        self.pages.iter().for_each(|page| prefetch(page.heap_ptr()));
    }

    fn route(&self, name: &[u8]) -> usize {
        // A search would meet one cache miss after another.
        self.bounds.iter().for_each(|bound| prefetch(bound.heap_ptr()));
        prefetch(self.pages.as_ptr().cast());
        rank(&self.bounds, |bound| &bound.slice, name)
    }

    /// Lets `add` enlarge the page at `at`.
    fn grow(&mut self, at: usize, add: impl FnOnce(&mut Page) -> Split) -> Split {
        let (bound, page) = add(Arc::make_mut(&mut self.pages[at]))?;
        let bounds = Arc::make_mut(&mut self.bounds);
        bounds.insert(at, bound);
        let pages = insert_or_split(&mut self.pages, at + 1, Arc::new(page))?;
        let right = Self { bounds: Arc::new(bounds.drain(self.pages.len()..).collect()), pages };
        Some((bounds.pop().expect("a bound lies between the halves"), Page::Branch(right)))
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
            (Page::Branch(left), Page::Branch(mut right)) => {
                let bounds = Arc::make_mut(&mut left.bounds);
                bounds.push(between);
                bounds.extend(right.bounds.iter().cloned());
                left.pages.append(&mut right.pages);
            }
            _ => unreachable!("all leaves are at one depth"),
        }
    }
}

#[cfg(test)]
mod tests;
