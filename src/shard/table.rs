//! A hash map that never rehashes more than a small part of itself.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash, RandomState};

use hashbrown::HashTable;

/// A table with more entries than this is split, once, into [`PARTS`] parts.
const UNSPLIT_ENTRIES_MAX: usize = 2048;
const PARTS: usize = 256;

/// Two levels of `hashbrown` under a keyed SipHash, since clients choose the keys.
pub struct Table<K, V> {
    /// None, one or [`PARTS`].
    parts: Vec<HashTable<(K, V)>>,
    len: usize,
    hasher: RandomState,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { parts: Vec::new(), len: 0, hasher: RandomState::new() }
    }
}

/// `hashbrown` uses the top seven bits and the low ones, so the middle picks the part.
fn part_of(hash: u64, parts: usize) -> usize {
    (hash >> 32) as usize & (parts - 1)
}

impl<K: Hash + Eq, V> Table<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The hash of `key` and its part, unless there is nothing to find.
    fn locate<Q: Hash + ?Sized>(&self, key: &Q) -> Option<(u64, usize)> {
        let hash = (!self.is_empty()).then(|| self.hasher.hash_one(key))?;
        Some((hash, part_of(hash, self.parts.len())))
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let (hash, part) = self.locate(key)?;
        self.parts[part].find(hash, |(held, _)| held.borrow() == key).map(|(_, value)| value)
    }

    pub fn get_mut<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let (hash, part) = self.locate(key)?;
        self.parts[part].find_mut(hash, |(held, _)| held.borrow() == key).map(|(_, value)| value)
    }

    pub fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (hash, part) = self.locate(key)?;
        let entry = self.parts[part].find_entry(hash, |(held, _)| held.borrow() == key).ok()?;
        self.len -= 1;
        Some(entry.remove().0.1)
    }

    /// The entry under `key`. If there is none, `make` supplies it, with an equal key.
    pub fn entry<Q: Hash + Eq + ?Sized>(
        &mut self,
        key: &Q,
        make: impl FnOnce() -> (K, V),
    ) -> (&K, &mut V)
    where
        K: Borrow<Q>,
    {
        match self.parts.len() {
            0 => self.parts = vec![HashTable::new()],
            1 if self.len >= UNSPLIT_ENTRIES_MAX => self.split(),
            _ => {}
        }
        let Self { parts, len, hasher } = self;
        let hash = hasher.hash_one(key);
        let part = part_of(hash, parts.len());
        let (key, value) = parts[part]
            .entry(hash, |(held, _)| held.borrow() == key, |(held, _)| hasher.hash_one(held))
            .or_insert_with(|| {
                *len += 1;
                make()
            })
            .into_mut();
        (key, value)
    }

    fn split(&mut self) {
        let parts = (0..PARTS).map(|_| HashTable::new()).collect();
        for entry in std::mem::replace(&mut self.parts, parts).into_iter().flatten() {
            let hash = self.hasher.hash_one(&entry.0);
            let rehash = |(held, _): &(K, V)| self.hasher.hash_one(held);
            self.parts[part_of(hash, PARTS)].insert_unique(hash, entry, rehash);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.parts.iter().flatten()
    }

    /// One slice of a walk that starts at 0, and where the next one starts.
    pub fn slice(&self, cursor: usize) -> (impl Iterator<Item = &(K, V)>, Option<usize>) {
        let next = Some(cursor + 1).filter(|next| *next < self.parts.len());
        (self.parts.get(cursor).into_iter().flatten(), next)
    }

    /// The entries, in pieces small enough to work through in one go.
    pub fn into_slices(self) -> impl Iterator<Item = HashTable<(K, V)>> {
        self.parts.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_survive_the_split_and_slices_cover_them_once() {
        let count = 3 * UNSPLIT_ENTRIES_MAX;
        let mut table = Table::<String, usize>::default();
        for number in (0..count).chain(0..count) {
            let key = number.to_string();
            table.entry(key.as_str(), || (key.clone(), number));
        }
        assert_eq!((table.len(), table.remove("7"), table.remove("7")), (count, Some(7), None));
        assert_eq!(table.get("8"), Some(&8));

        let (mut seen, mut cursor) = (Vec::new(), Some(0));
        while let Some(at) = cursor {
            let (entries, next) = table.slice(at);
            let before = seen.len();
            seen.extend(entries.map(|(_, number)| *number));
            assert!(seen.len() - before < count / 16);
            cursor = next;
        }
        seen.sort_unstable();
        assert!(seen.into_iter().eq((0..count).filter(|number| *number != 7)));
    }
}
