//! Replies that are too large to build at once.
//!
//! Such a reply is an outline with gaps. A gap holds the nodes that will fill it, and with them
//! their version. A frame starts with its length, so the gaps are first measured and then
//! written, both a slice at a time.

use std::collections::VecDeque;

use super::paths::Paths;
use crate::state::node::Node;
use crate::state::tree::Totals;
use crate::wire::{ChildFilter, Counted, Put, Stat};

/// Less than this takes no more memory than the gap that would stand for it.
const GAP_BYTES_MIN: usize = 64;

/// Looking at a child takes about as long as copying this many bytes.
pub(super) const VISIT_BYTES: usize = 32;

/// What a listing says about each child.
#[derive(Clone, Copy)]
pub(super) enum Column {
    Name,
    Stat,
    Data,
}

impl Column {
    fn bytes(self, children: Totals) -> usize {
        let count = children.nodes as usize;
        match self {
            Self::Name => count * size_of::<i32>() + children.name_bytes as usize,
            Self::Stat => count * Stat::BYTES,
            Self::Data => count * size_of::<i32>() + children.bytes as usize,
        }
    }

    fn put(self, child: &Node, out: &mut Vec<u8>) {
        match self {
            Self::Name => out.put_bytes(child.name()),
            Self::Stat => child.stat().encode(out),
            Self::Data => out.put_nullable(child.data()),
        }
    }
}

/// A place in a listing.
#[derive(Clone)]
pub(super) struct Rows {
    column: Column,
    filter: ChildFilter,
    last: Option<Node>,
}

impl Rows {
    pub(super) fn names() -> Self {
        Self { column: Column::Name, filter: ChildFilter::All, last: None }
    }

    /// Visits children until they or the `room` run out, and returns whether they did.
    /// `take` returns the bytes that it has copied, or `None` if it wants no more.
    pub(super) fn advance(
        &mut self,
        parent: &Node,
        room: &mut usize,
        mut take: impl FnMut(&Node) -> Option<usize>,
    ) -> bool {
        let Some(children) = parent.child_set() else { return true };
        let rest = self.last.as_ref().map_or(children.iter(), |last| children.after(last.name()));
        for child in rest {
            let wanted = match self.filter {
                ChildFilter::All => true,
                ChildFilter::Persistent => child.session().is_none(),
                ChildFilter::Ephemeral => child.session().is_some(),
            };
            let Some(copied) = (if wanted { take(child) } else { Some(0) }) else { break };
            *room = room.saturating_sub(copied.max(VISIT_BYTES));
            if *room == 0 {
                self.last = Some(child.clone());
                return false;
            }
        }
        true
    }

    /// As [`Self::advance`], and adds to `count` what it writes.
    fn write(
        &mut self,
        parent: &Node,
        room: &mut usize,
        out: &mut Vec<u8>,
        count: &mut usize,
    ) -> bool {
        let column = self.column;
        self.advance(parent, room, |child| {
            let before = out.len();
            column.put(child, out);
            *count += 1;
            Some(out.len() - before)
        })
    }
}

/// What is left of a list.
#[derive(Clone)]
enum Items {
    Children(Node, Rows),
    Paths(Box<Paths>),
}

impl Items {
    fn count_max(&self) -> usize {
        match self {
            Self::Children(parent, _) => parent.child_count() as usize,
            Self::Paths(paths) => paths.count_max(),
        }
    }

    /// Passes numbers of them, and their bytes, to `count`. Returns whether they ended before the
    /// `room` did.
    fn measure(&mut self, room: &mut usize, mut count: impl FnMut(usize, usize)) -> bool {
        match self {
            Self::Children(parent, Rows { column, filter: ChildFilter::All, last: None })
                if let Some(leaves) = parent.totals_of_leaves() =>
            {
                count(leaves.nodes as usize, column.bytes(leaves));
                true
            }
            Self::Children(parent, rows) => {
                let column = rows.column;
                rows.advance(parent, room, |child| {
                    count(1, column.bytes(child.own_totals()));
                    Some(0)
                })
            }
            Self::Paths(paths) => {
                paths.advance(room, |path| count(1, size_of::<i32>() + path.len()))
            }
        }
    }

    /// Returns how many it wrote, and whether they ended before the `room` did.
    fn write(&mut self, room: &mut usize, out: &mut Vec<u8>) -> (usize, bool) {
        let mut count = 0;
        let ended = match self {
            Self::Children(parent, rows) => rows.write(parent, room, out, &mut count),
            Self::Paths(paths) => paths.advance(room, |path| {
                out.put_str(path);
                count += 1;
            }),
        };
        (count, ended)
    }
}

struct Gap {
    /// Its place in the outline.
    at: usize,
    filling: Filling,
}

enum Filling {
    Value { node: Node, written: usize },
    List { items: Items, count_at: usize, count: usize },
}

/// The body of a reply that is being appended to `out`.
pub(super) struct Body<'a> {
    pub(super) out: &'a mut Vec<u8>,
    start: usize,
    /// Once it is used up, values and listings become gaps.
    room: usize,
    gaps: VecDeque<Gap>,
}

impl<'a> Body<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>, room: usize) -> Self {
        Self { start: out.len(), out, room, gaps: VecDeque::new() }
    }

    /// Without its gaps.
    pub(super) fn len(&self) -> usize {
        self.out.len() - self.start
    }

    pub(super) fn put_value(&mut self, node: &Node) {
        let bytes = node.data_len();
        if bytes <= self.room.max(GAP_BYTES_MIN) {
            self.room = self.room.saturating_sub(bytes);
            self.out.put_nullable(node.data());
        } else {
            self.out.put_len(bytes);
            self.leave_gap(Filling::Value { node: node.clone(), written: 0 });
        }
    }

    pub(super) fn put_children(&mut self, parent: &Node, column: Column, filter: ChildFilter) {
        let mut rows = Rows { column, filter, last: None };
        self.put_list(|room, out| {
            let mut count = 0;
            let may_fit = parent.child_count() as usize * VISIT_BYTES <= *room;
            let ended = may_fit && rows.write(parent, room, out, &mut count);
            (count, (!ended).then(|| Items::Children(parent.clone(), rows)))
        });
    }

    pub(super) fn put_paths(&mut self, paths: Paths) {
        let mut items = Items::Paths(Box::new(paths));
        self.put_list(|room, out| {
            let (count, ended) = items.write(room, out);
            (count, (!ended).then_some(items))
        });
    }

    /// `begin` returns how many items it has written, and any that are left.
    fn put_list(&mut self, begin: impl FnOnce(&mut usize, &mut Vec<u8>) -> (usize, Option<Items>)) {
        let (count_at, counted) = (self.len(), Counted::begin(self.out));
        let (count, rest) = begin(&mut self.room, self.out);
        counted.end_items(self.out, count);
        if let Some(items) = rest {
            self.leave_gap(Filling::List { items, count_at, count });
        }
    }

    fn leave_gap(&mut self, filling: Filling) {
        self.gaps.push_back(Gap { at: self.len(), filling });
    }

    pub(super) fn discard(self) {
        self.out.truncate(self.start);
    }

    /// A body with gaps moves out of `out`.
    pub(super) fn finish(self) -> Option<LongReply> {
        (!self.gaps.is_empty()).then(|| LongReply {
            bytes: self.len(),
            outline: self.out.split_off(self.start),
            gaps: self.gaps,
            measured: 0,
            measuring: None,
            written: 0,
        })
    }
}

/// The body of a reply. [`measure`](Self::measure) it to the end, and then [`write`](Self::write) it.
pub struct LongReply {
    outline: Vec<u8>,
    gaps: VecDeque<Gap>,
    /// The length of the outline and of all that has been measured.
    bytes: usize,
    /// How many gaps have been measured, and how far the next one has.
    measured: usize,
    measuring: Option<Items>,
    /// Of the outline.
    written: usize,
}

impl LongReply {
    /// A guess at the work that it takes, as bytes to copy.
    pub fn effort(&self) -> usize {
        let effort = |gap: &Gap| match &gap.filling {
            Filling::Value { node, .. } => node.data_len(),
            Filling::List { items, .. } => 2 * VISIT_BYTES * items.count_max(),
        };
        self.gaps.iter().map(effort).sum()
    }

    /// Its own memory, apart from the nodes that it holds.
    pub fn held_bytes(&self) -> usize {
        self.outline.capacity() + self.gaps.capacity() * size_of::<Gap>()
    }

    /// What it holds besides, which changes as it goes on.
    pub fn working_bytes(&self) -> usize {
        let written = self.gaps.front().and_then(|gap| match &gap.filling {
            Filling::List { items, .. } => Some(items),
            Filling::Value { .. } => None,
        });
        let held = |items: &Items| match items {
            Items::Paths(paths) => paths.held_bytes(),
            Items::Children(..) => 0,
        };
        written.into_iter().chain(&self.measuring).map(held).sum()
    }

    /// Does about as much work as copying `room` bytes. Returns the length once that is known,
    /// or known to exceed `bytes_max`.
    pub fn measure(&mut self, mut room: usize, bytes_max: usize) -> Option<usize> {
        while let Some(Gap { filling, .. }) = self.gaps.get_mut(self.measured)
            && self.bytes <= bytes_max
        {
            match filling {
                Filling::Value { node, .. } => self.bytes += node.data_len(),
                Filling::List { items, count_at, count } => {
                    let measuring = self.measuring.get_or_insert_with(|| items.clone());
                    let ended = measuring.measure(&mut room, |items, bytes| {
                        self.bytes += bytes;
                        *count += items;
                    });
                    if !ended {
                        return (self.bytes > bytes_max).then_some(self.bytes);
                    }
                    self.measuring = None;
                    let count = (*count as u32).to_be_bytes();
                    self.outline[*count_at..][..count.len()].copy_from_slice(&count);
                }
            }
            self.measured += 1;
        }
        Some(self.bytes)
    }

    /// Appends about `room` more bytes, and returns whether those were the last.
    pub fn write(&mut self, out: &mut Vec<u8>, mut room: usize) -> bool {
        loop {
            let until = self.gaps.front().map_or(self.outline.len(), |gap| gap.at);
            if !copy(&self.outline[..until], &mut self.written, &mut room, out) {
                return false;
            }
            let Some(Gap { filling, .. }) = self.gaps.front_mut() else { return true };
            let filled = match filling {
                Filling::Value { node, written } => {
                    copy(node.data().unwrap_or_default(), written, &mut room, out)
                }
                Filling::List { items, .. } => items.write(&mut room, out).1,
            };
            if !filled {
                return false;
            }
            self.gaps.pop_front();
        }
    }
}

/// Goes on copying `bytes` as far as there is `room`, and returns whether it reached their end.
fn copy(bytes: &[u8], copied: &mut usize, room: &mut usize, out: &mut Vec<u8>) -> bool {
    let count = (bytes.len() - *copied).min(*room);
    out.put_raw(&bytes[*copied..][..count]);
    *copied += count;
    *room -= count;
    *copied == bytes.len()
}
