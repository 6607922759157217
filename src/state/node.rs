//! One znode: a single shared allocation that holds its metadata, its name and its data.

use smallvec::SmallVec;
use triomphe::{Arc, ThinArc};

use super::children::{self, Children};
use super::tree::{ChildHistory, Totals};
use super::{AclList, SessionId, Zxid, mix, prefetch};
use crate::wire::Stat;

/// A parent is copied for changes below it, so larger data moves to its own allocation.
const PARENT_INLINE_DATA_BYTES_MAX: usize = 256;

/// The values of [`Node::owner`] that are not sessions. They are ZooKeeper's own.
pub(super) const PERSISTENT: i64 = 0;
pub(super) const CONTAINER: i64 = i64::MIN;
const TTL_MARK: i64 = -1 << 56;
pub(super) const TTL_MS_MAX: i64 = (1 << 40) - 1;

pub(super) fn ttl_owner(ttl_ms: i64) -> i64 {
    TTL_MARK | ttl_ms
}

pub(super) fn is_session(owner: i64) -> bool {
    !matches!(owner, PERSISTENT | CONTAINER | TTL_MARK..0)
}

#[derive(Clone, Default)]
pub(super) struct Meta {
    pub(super) czxid: Zxid,
    pub(super) mzxid: Zxid,
    pub(super) ctime: i64,
    pub(super) mtime: i64,
    pub(super) version: i32,
    pub(super) aversion: i32,
    pub(super) acl: AclList,
}

/// The header is followed by the name, then by any inline data, then by any owner.
#[derive(Clone)]
pub(super) struct Node(ThinArc<Header, u8>);

/// In this order, all that a search reads lies next to the name.
#[derive(Clone)]
#[repr(C)]
struct Header {
    meta: Meta,
    directory: Option<Box<Directory>>,
    /// Of the name and the data, so that nothing else that changes has to read them.
    checksum: u32,
    /// The name's length, [`NULL_DATA`] and [`OWNED`].
    layout: u32,
}

const NULL_DATA: u32 = 1 << 31;
/// Most nodes are [`PERSISTENT`], and spend no memory on saying so.
const OWNED: u32 = 1 << 30;
const NAME_BYTES: u32 = OWNED - 1;

const _: () = assert!(size_of::<Header>() == 64, "this is most of the memory of a znode");

/// What only a node that has had children needs.
#[derive(Clone)]
struct Directory {
    history: ChildHistory,
    descendants: Totals,
    children: Children,
    large_data: Option<ThinArc<(), u8>>,
}

impl Node {
    pub(super) fn new(name: &[u8], data: Option<&[u8]>, meta: Meta) -> Self {
        Self::owned(name, data, meta, PERSISTENT)
    }

    pub(super) fn owned(name: &[u8], data: Option<&[u8]>, meta: Meta, owner: i64) -> Self {
        assert!(name.len() <= NAME_BYTES as usize, "no request or record is that long");
        let mut tail = SmallVec::<u8, 1024>::new();
        tail.extend_from_slice_copy(name);
        tail.extend_from_slice_copy(data.unwrap_or_default());
        let checksum = crc32fast::hash(&tail);
        let mut layout = name.len() as u32 | if data.is_none() { NULL_DATA } else { 0 };
        if owner != PERSISTENT {
            layout |= OWNED;
            tail.extend_from_slice_copy(&owner.to_ne_bytes());
        }
        Self(ThinArc::from_header_and_slice(
            Header { meta, directory: None, checksum, layout },
            &tail,
        ))
    }

    /// A childless node of the same name and owner.
    pub(super) fn rewritten(&self, data: Option<&[u8]>, meta: Meta) -> Self {
        Self::owned(self.name(), data, meta, self.owner())
    }

    #[inline]
    pub(super) fn name(&self) -> &[u8] {
        &self.0.slice[..(self.header().layout & NAME_BYTES) as usize]
    }

    /// Starts to load the node's reference count.
    #[inline]
    pub(super) fn prefetch(&self) {
        prefetch(self.0.heap_ptr());
    }

    #[inline]
    pub(super) fn prefetch_name(&self) {
        prefetch(self.0.heap_ptr().wrapping_byte_add(size_of::<(usize, Header, usize)>()));
    }

    pub(super) fn data(&self) -> Option<&[u8]> {
        match self.large_data() {
            Some(large) => Some(&large.slice),
            None if self.header().layout & NULL_DATA != 0 => None,
            None => Some(self.after_name().0),
        }
    }

    /// The inline data and the owner's bytes.
    fn after_name(&self) -> (&[u8], &[u8]) {
        let rest = &self.0.slice[self.name().len()..];
        let owner_bytes = if self.header().layout & OWNED == 0 { 0 } else { size_of::<i64>() };
        rest.split_at(rest.len() - owner_bytes)
    }

    /// A session, or one of ZooKeeper's other values.
    pub(super) fn owner(&self) -> i64 {
        let bytes = self.0.slice.last_chunk().filter(|_| self.header().layout & OWNED != 0);
        bytes.map_or(PERSISTENT, |bytes| i64::from_ne_bytes(*bytes))
    }

    pub(super) fn data_len(&self) -> usize {
        self.data().map_or(0, <[u8]>::len)
    }

    pub(super) fn meta(&self) -> &Meta {
        &self.header().meta
    }

    pub(super) fn meta_mut(&mut self) -> &mut Meta {
        &mut self.header_mut().meta
    }

    pub(super) fn acl(&self) -> &AclList {
        &self.meta().acl
    }

    /// The owner of an ephemeral node.
    pub(super) fn session(&self) -> Option<SessionId> {
        Some(self.owner()).filter(|&owner| is_session(owner))
    }

    /// From when on the node is to be reaped, if nothing about it changes.
    pub(super) fn due_ms(&self) -> Option<i64> {
        let due_ms = match self.owner() {
            CONTAINER if self.history().creations != 0 => i64::MIN,
            owner @ TTL_MARK..0 => self.meta().mtime.saturating_add((owner & TTL_MS_MAX) + 1),
            _ => return None,
        };
        (self.child_count() == 0).then_some(due_ms)
    }

    pub(super) fn stat(&self) -> Stat {
        let Meta { czxid, mzxid, ctime, mtime, version, aversion, .. } = *self.meta();
        let (history, num_children) = (self.history(), self.child_count() as i32);
        Stat {
            czxid,
            mzxid,
            ctime,
            mtime,
            version,
            // Creations plus deletions.
            cversion: history.creations.wrapping_mul(2).wrapping_sub(num_children),
            aversion,
            ephemeral_owner: self.session().unwrap_or(0),
            data_length: self.data_len() as i32,
            num_children,
            pzxid: history.pzxid,
        }
    }

    /// The node's share of the digest. Nothing below its children affects it.
    pub(super) fn hash(&self) -> u64 {
        let pair = |high: u32, low: u32| i64::from(high) << 32 | i64::from(low);
        let (header, meta, history) = (self.header(), self.meta(), self.history());
        mix(&[
            meta.czxid,
            meta.mzxid,
            meta.ctime,
            meta.mtime,
            self.owner(),
            history.pzxid,
            pair(meta.version as u32, meta.aversion as u32),
            pair(history.creations as u32, self.child_count()),
            pair(header.checksum, header.layout & !OWNED),
            meta.acl.checksum().into(),
        ])
    }

    pub(super) fn history(&self) -> ChildHistory {
        let unused = ChildHistory { creations: 0, pzxid: self.meta().czxid };
        self.directory().map_or(unused, |directory| directory.history)
    }

    /// Of the node and everything below it.
    pub(super) fn totals(&self) -> Totals {
        let descendants = self.directory().map(|directory| directory.descendants);
        self.own_totals() + descendants.unwrap_or_default()
    }

    pub(super) fn own_totals(&self) -> Totals {
        Totals { nodes: 1, bytes: self.data_len() as i64, name_bytes: self.name().len() as i64 }
    }

    /// Of the node's children, if none of them has any.
    pub(super) fn totals_of_leaves(&self) -> Option<Totals> {
        let directory = self.directory().filter(|directory| !directory.has_grandchildren());
        directory.map(|directory| directory.descendants)
    }

    pub(super) fn child_count(&self) -> u32 {
        self.child_set().map_or(0, Children::len)
    }

    #[inline]
    pub(super) fn child(&self, name: &[u8]) -> Option<&Node> {
        self.child_set()?.get(name)
    }

    /// In the order of their names.
    pub(super) fn children(&self) -> children::Iter<'_> {
        self.child_set().map(Children::iter).unwrap_or_default()
    }

    pub(super) fn child_set(&self) -> Option<&Children> {
        self.directory().map(|directory| &directory.children)
    }

    /// For a change below this node. The caller keeps the totals of the descendants true.
    pub(super) fn below_mut(&mut self) -> (&mut Totals, &mut Children) {
        let Directory { descendants, children, .. } = self.directory_mut();
        (descendants, children)
    }

    pub(super) fn insert_child(&mut self, child: Node, history: ChildHistory) {
        let directory = self.directory_mut();
        directory.history = history;
        directory.descendants = directory.descendants + child.totals();
        directory.children.insert(child);
    }

    pub(super) fn remove_child(&mut self, name: &[u8], history: ChildHistory) -> Node {
        let directory = self.directory_mut();
        let child = directory.children.remove(name).expect("the caller has seen the child");
        directory.history = history;
        directory.descendants = directory.descendants + -child.totals();
        child
    }

    /// Gives a childless node all its children at once.
    pub(super) fn adopt(&mut self, children: Children, descendants: Totals, history: ChildHistory) {
        if children.len() != 0 || history != self.history() {
            self.set_directory(children, descendants, history);
        }
    }

    /// Takes over the children of the node that this one replaces. If nothing else holds `old`,
    /// it is left without them.
    pub(super) fn succeed(&mut self, old: &mut Node) {
        let Some(&Directory { history, descendants, .. }) = old.directory() else { return };
        let children = match old.unshared_header().and_then(|header| header.directory.as_mut()) {
            Some(directory) => std::mem::take(&mut directory.children),
            None => old.child_set().cloned().unwrap_or_default(),
        };
        self.set_directory(children, descendants, history);
    }

    #[inline(never)]
    fn set_directory(&mut self, children: Children, descendants: Totals, history: ChildHistory) {
        let mut large_data = self.large_data().cloned();
        let (inline_data, owner) = self.after_name();
        if inline_data.len() > PARENT_INLINE_DATA_BYTES_MAX {
            large_data = Some(ThinArc::from_header_and_slice((), inline_data));
            let tail = [self.name(), owner].concat();
            self.0 = ThinArc::from_header_and_slice(self.header().clone(), &tail);
        }
        let directory = Directory { history, descendants, children, large_data };
        self.header_mut().directory = Some(Box::new(directory));
    }

    fn large_data(&self) -> Option<&ThinArc<(), u8>> {
        self.directory()?.large_data.as_ref()
    }

    #[inline]
    fn header(&self) -> &Header {
        &self.0.header.header
    }

    fn directory(&self) -> Option<&Directory> {
        self.header().directory.as_deref()
    }

    #[inline]
    fn directory_mut(&mut self) -> &mut Directory {
        if self.directory().is_none() {
            self.set_directory(Children::default(), Totals::default(), self.history());
        }
        self.header_mut().directory.as_mut().expect("it has just been set")
    }

    /// Copies the node first if another version holds it.
    #[inline]
    fn header_mut(&mut self) -> &mut Header {
        if self.unshared_header().is_none() {
            self.copy();
        }
        self.unshared_header().expect("only the holder of a node can share it")
    }

    #[inline(never)]
    fn copy(&mut self) {
        self.0 = ThinArc::from_header_and_slice(self.header().clone(), &self.0.slice);
    }

    fn unshared_header(&mut self) -> Option<&mut Header> {
        let header =
            self.0.with_arc_mut(|arc| Arc::get_mut(arc).map(|node| &raw mut *node.header_mut()))?;
        // SAFETY: `get_mut` found `self` to be the only owner, and the result borrows `self`, so
        // that stays true. Only the closure's signature kept us from returning its reference.
        Some(unsafe { &mut *header })
    }
}

impl Directory {
    fn has_grandchildren(&self) -> bool {
        self.descendants.nodes != i64::from(self.children.len())
    }
}

impl Drop for Directory {
    /// Frees a subtree of any depth without recursion.
    fn drop(&mut self) {
        let mut orphans = Vec::new();
        let mut next = self.has_grandchildren().then(|| std::mem::take(&mut self.children));
        while let Some(mut children) = next {
            children.for_each_unshared(&mut |child| {
                let directory =
                    child.unshared_header().and_then(|header| header.directory.as_mut());
                let deep = directory.filter(|directory| directory.has_grandchildren());
                orphans.extend(deep.map(|directory| std::mem::take(&mut directory.children)));
            });
            next = orphans.pop();
        }
    }
}
