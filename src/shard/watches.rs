//! Who watches what, on one shard.

use std::rc::Rc;

use hashbrown::HashTable;

use super::Key;
use super::table::Table;
use crate::wire::EventKind;

/// A set of the ways in which one connection watches one path.
pub type Modes = u8;
pub const DATA: Modes = 1;
pub const CHILDREN: Modes = 2;
pub const PERSISTENT: Modes = 4;
pub const RECURSIVE: Modes = 8;
pub const ANY: Modes = DATA | CHILDREN | PERSISTENT | RECURSIVE;
const ONE_SHOT: Modes = DATA | CHILDREN;

/// Watches of closed connections that one [`Watches::sweep`] removes, give or take a slice.
const SWEEP_WATCHES: usize = 1024;

/// The memory of a watch, and of a watched path apart from its text, in half-full tables.
const WATCH_BYTES: usize = 64;
const PATH_BYTES: usize = 80;

/// Most paths have one watcher, who needs no table.
enum Watchers {
    One(Key, Modes),
    Many(Box<Table<Key, Modes>>),
}

impl Watchers {
    fn modes(&self, key: Key) -> Modes {
        match self {
            Self::One(only, modes) if *only == key => *modes,
            Self::One(..) => 0,
            Self::Many(all) => all.get(&key).copied().unwrap_or(0),
        }
    }

    fn set(&mut self, key: Key, modes: Modes) {
        match self {
            Self::One(only, held) if *only == key => *held = modes,
            Self::One(other, held) => {
                let mut all = Table::default();
                all.entry(other, || (*other, *held));
                all.entry(&key, || (key, modes));
                *self = Self::Many(Box::new(all));
            }
            Self::Many(all) if modes == 0 => drop(all.remove(&key)),
            Self::Many(all) => *all.entry(&key, || (key, 0)).1 = modes,
        }
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::One(_, modes) => *modes == 0,
            Self::Many(all) => all.is_empty(),
        }
    }

    fn matching(&self, wanted: Modes) -> impl Iterator<Item = Key> {
        let (one, many) = match self {
            Self::One(key, modes) => (Some((*key, *modes)), None),
            Self::Many(all) => (None, Some(all.iter().copied())),
        };
        let all = one.into_iter().chain(many.into_iter().flatten());
        all.filter(move |(_, modes)| modes & wanted != 0).map(|(key, _)| key)
    }
}

type PathSlice = HashTable<(Rc<str>, ())>;

#[derive(Default)]
pub struct Watches {
    by_path: Table<Rc<str>, Watchers>,
    by_watcher: Table<Key, Table<Rc<str>, ()>>,
    /// Paths that closed connections still watch.
    abandoned: Vec<(Key, PathSlice)>,
    count: usize,
    path_bytes: usize,
    /// While there are none, a change need not look at its ancestors.
    recursive_count: usize,
}

impl Watches {
    /// Connections with watches, watched paths, and watches.
    pub fn counts(&self) -> [usize; 3] {
        [self.by_watcher.len(), self.by_path.len(), self.count]
    }

    pub fn memory_bytes(&self) -> usize {
        self.count * WATCH_BYTES + self.by_path.len() * PATH_BYTES + self.path_bytes
    }

    /// Whether one connection watches so many paths.
    pub fn has_at_least(&self, key: Key, count: usize) -> bool {
        self.count >= count && self.by_watcher.get(&key).is_some_and(|paths| paths.len() >= count)
    }

    pub fn add(&mut self, key: Key, path: &str, mode: Modes) {
        let (path, watchers) = self.by_path.entry(path, || {
            self.path_bytes += path.len();
            (path.into(), Watchers::One(key, 0))
        });
        let held = watchers.modes(key);
        if held & mode != 0 {
            return;
        }
        watchers.set(key, held | mode);
        self.count += 1;
        self.recursive_count += usize::from(mode == RECURSIVE);
        if held == 0 {
            let (_, paths) = self.by_watcher.entry(&key, || (key, Table::default()));
            paths.entry(&**path, || (path.clone(), ()));
        }
    }

    pub fn has(&self, key: Key, path: &str, modes: Modes) -> bool {
        self.by_path.get(path).is_some_and(|watchers| watchers.modes(key) & modes != 0)
    }

    /// Whether there was anything to remove.
    pub fn remove(&mut self, key: Key, path: &str, modes: Modes) -> bool {
        let Some(watchers) = self.by_path.get_mut(path) else { return false };
        let held = watchers.modes(key);
        let (removed, left) = (held & modes, held & !modes);
        if removed == 0 {
            return false;
        }
        watchers.set(key, left);
        if watchers.is_empty() {
            self.by_path.remove(path);
            self.path_bytes -= path.len();
        }
        self.count -= removed.count_ones() as usize;
        self.recursive_count -= usize::from(removed & RECURSIVE != 0);
        if left == 0
            && let Some(paths) = self.by_watcher.get_mut(&key)
        {
            paths.remove(path);
            if paths.is_empty() {
                self.by_watcher.remove(&key);
            }
        }
        true
    }

    /// Replaces `recipients` with those whom a change concerns, each once, and uses up their
    /// one-shot watches.
    pub fn fire(&mut self, kind: EventKind, path: &str, recipients: &mut Vec<Key>) {
        let concerned = match kind {
            EventKind::Created | EventKind::DataChanged => DATA | PERSISTENT | RECURSIVE,
            EventKind::Deleted => ANY,
            EventKind::ChildrenChanged => CHILDREN | PERSISTENT,
        };
        recipients.clear();
        if let Some(watchers) = self.by_path.get(path) {
            recipients.extend(watchers.matching(concerned));
            for &key in recipients.iter() {
                self.remove(key, path, concerned & ONE_SHOT);
            }
        }
        if self.recursive_count > 0 && concerned & RECURSIVE != 0 {
            for (slash, _) in path.match_indices('/') {
                if let Some(watchers) = self.by_path.get(&path[..slash.max(1)]) {
                    recipients.extend(watchers.matching(RECURSIVE));
                }
            }
            recipients.sort_unstable();
            recipients.dedup();
        }
    }

    /// Leaves a closed connection's watches to [`Self::sweep`].
    pub fn abandon(&mut self, key: Key) {
        if let Some(paths) = self.by_watcher.remove(&key) {
            self.abandoned.extend(paths.into_slices().map(|slice| (key, slice)));
        }
    }

    pub fn needs_sweep(&self) -> bool {
        !self.abandoned.is_empty()
    }

    pub fn sweep(&mut self) {
        let mut swept = 0;
        while swept < SWEEP_WATCHES
            && let Some((key, paths)) = self.abandoned.pop()
        {
            swept += paths.len();
            for (path, ()) in paths {
                self.remove(key, &path, ANY);
            }
        }
    }

    /// One slice of the watched paths, each with its watchers, and the next cursor.
    pub fn paths(
        &self,
        cursor: usize,
    ) -> (impl Iterator<Item = (&str, impl Iterator<Item = Key>)>, Option<usize>) {
        let (entries, next) = self.by_path.slice(cursor);
        (entries.map(|(path, watchers)| (&**path, watchers.matching(ANY))), next)
    }

    /// The same for the paths of one connection, if it watches any.
    pub fn paths_of(
        &self,
        key: Key,
        cursor: usize,
    ) -> Option<(impl Iterator<Item = &str>, Option<usize>)> {
        let (entries, next) = self.by_watcher.get(&key)?.slice(cursor);
        Some((entries.map(|(path, ())| &**path), next))
    }
}
