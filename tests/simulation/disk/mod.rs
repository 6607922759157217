//! A file system that keeps only what POSIX promises, and fails on request.

mod content;
mod names;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use rand::rngs::SmallRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use ringkeeper::runtime::backend::{self, DiskFile};
use ringkeeper::runtime::fs::{Access, SECTOR_BYTES};

use self::content::Content;
use self::names::{Edit, Inode, Names, Place};

const FREE_SECTORS_USUAL: usize = 1 << 30;

#[derive(Clone)]
pub struct Disk(Arc<Mutex<State>>);

pub struct State {
    rng: SmallRng,
    names: Names,
    /// By inode. A directory's is empty.
    contents: Vec<Content>,
    locked: BTreeSet<Inode>,
    write_in_flight: Option<Write>,
    /// Each damaged sector: its file, what it held and what it holds.
    flips: Vec<(Inode, Bytes, Bytes)>,
    pub was_damaged: bool,
    /// While it is above 0, some calls fail.
    pub flakiness: u32,
    /// Counts down the writes before one that fails.
    pub sound_writes: Option<u32>,
    /// `Some` while the disk is nearly full.
    pub free_sectors: Option<usize>,
    /// Calls that were made to fail.
    pub failures: u64,
}

pub struct Write(Inode, Range<usize>);

impl Disk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            rng: SmallRng::seed_from_u64(seed),
            names: Names::default(),
            contents: vec![Content::default()],
            locked: BTreeSet::new(),
            write_in_flight: None,
            flips: Vec::new(),
            was_damaged: false,
            flakiness: 0,
            sound_writes: None,
            free_sectors: None,
            failures: 0,
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// The durable write that the last call began, if it began one.
    pub fn take_write_in_flight(&self) -> Option<Write> {
        self.state().write_in_flight.take()
    }

    pub fn complete(&self, Write(inode, sectors): Write) {
        let state = &mut *self.state();
        state.contents[inode].sync(sectors.clone());
        state.contents[inode].last_write = sectors;
    }

    /// The state, unless this call is one that fails.
    fn attempt(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.roll_failure()?;
        Ok(state)
    }
}

impl State {
    /// Returns whether it caught anything unsynced.
    pub fn lose_power(&mut self) -> bool {
        let mut was_dirty = self.has_unsynced_name("");
        self.names.tear(&mut self.rng);
        for inode in self.names.visible.values() {
            was_dirty |= self.contents[*inode].tear(&mut self.rng);
        }
        was_dirty
    }

    pub fn has_unsynced_name(&self, ending: &str) -> bool {
        self.names.has_unsynced(ending)
    }

    pub fn empty(&mut self) {
        self.names = Names::default();
    }

    pub fn has_name(&self, wanted: impl Fn(&str) -> bool) -> bool {
        self.names.visible.keys().any(|(_, name)| wanted(name))
    }

    /// Spares a segment's last write, in which nothing can tell damage from tearing.
    pub fn flip_a_bit(&mut self, name_ending: &str) -> bool {
        (0..100).any(|_| self.try_to_flip(name_ending).is_some())
    }

    fn try_to_flip(&mut self, name_ending: &str) -> Option<()> {
        let files = self.names.visible.iter().filter(|((_, name), _)| name.ends_with(name_ending));
        let ((_, name), &inode) = files.choose(&mut self.rng)?;
        let content = &mut self.contents[inode];
        let spared = if name.ends_with(".segment") { content.last_write.clone() } else { 0..0 };
        let (sound, flipped) = content.flip(content.choose_bit(&mut self.rng, &spared)?);
        self.flips.push((inode, sound, flipped));
        self.was_damaged = true;
        Some(())
    }

    /// As an operator with a backup would. Returns whether there was any damage.
    pub fn undo_flips(&mut self) -> bool {
        let flips = std::mem::take(&mut self.flips);
        for (inode, sound, flipped) in flips.iter().rev() {
            self.contents[*inode].replace(flipped, sound);
        }
        !flips.is_empty()
    }

    fn roll_failure(&mut self) -> io::Result<()> {
        if self.flakiness > 0 && self.rng.random_ratio(1, 8) { self.fail() } else { Ok(()) }
    }

    fn fail(&mut self) -> io::Result<()> {
        self.failures += 1;
        Err(io::Error::from_raw_os_error(libc::EIO))
    }

    fn create(&mut self, place: Place) -> Inode {
        let inode = self.contents.len();
        self.contents.push(Content::default());
        self.names.edit(Edit { remove: None, insert: Some((place, inode)) });
        inode
    }

    fn find_or_create(&mut self, path: &Path) -> io::Result<Inode> {
        let place = self.names.place(path)?;
        Ok(self.names.find(path).unwrap_or_else(|_| self.create(place)))
    }
}

impl backend::Disk for Disk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn DiskFile>> {
        let state = &mut *self.attempt()?;
        let inode = match access {
            Access::Create => state.find_or_create(path)?,
            _ => state.names.find(path)?,
        };
        if access == Access::Create {
            state.contents[inode].truncate();
        }
        Ok(Arc::new(File { disk: self.clone(), inode, access }))
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        let state = &mut *self.attempt()?;
        let inode = state.find_or_create(path)?;
        Ok(state.locked.insert(inode).then(|| Box::new(Lock(self.clone(), inode)) as _))
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        let state = &mut *self.attempt()?;
        for directory in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
            if state.names.find(directory).is_err() {
                let place = state.names.place(directory)?;
                state.create(place.clone());
                state.names.sync(place.0);
            }
        }
        Ok(())
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        let names = &mut self.attempt()?.names;
        names.sync(names.find(path)?);
        Ok(())
    }

    fn list(&self, path: &Path) -> io::Result<Vec<(String, u64)>> {
        let state = self.attempt()?;
        let size = |inode: Inode| (state.contents[inode].sectors() * SECTOR_BYTES) as u64;
        let children = state.names.children(state.names.find(path)?);
        Ok(children.map(|(name, inode)| (name.to_owned(), size(inode))).collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let names = &mut self.attempt()?.names;
        let insert = Some((names.place(to)?, names.find(from)?));
        names.edit(Edit { remove: Some(names.place(from)?), insert });
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let names = &mut self.attempt()?.names;
        names.find(path)?;
        names.edit(Edit { remove: Some(names.place(path)?), insert: None });
        Ok(())
    }

    fn free_bytes(&self, _: &Path) -> io::Result<u64> {
        Ok((self.attempt()?.free_sectors.unwrap_or(FREE_SECTORS_USUAL) * SECTOR_BYTES) as u64)
    }
}

struct Lock(Disk, Inode);

impl Drop for Lock {
    fn drop(&mut self) {
        self.0.state().locked.remove(&self.1);
    }
}

struct File {
    disk: Disk,
    inode: Inode,
    access: Access,
}

impl DiskFile for File {
    fn read_at(&self, offset: u64, bytes: usize) -> io::Result<Vec<u8>> {
        Ok(self.disk.attempt()?.contents[self.inode].read(offset as usize, bytes))
    }

    /// One that fails may have left any part of itself.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        assert!(self.access != Access::Read && bytes.len().is_multiple_of(SECTOR_BYTES));
        let state = &mut *self.disk.state();
        let is_doomed = state.sound_writes == Some(0);
        state.sound_writes = state.sound_writes.and_then(|left| left.checked_sub(1));
        let mut outcome = if is_doomed { state.fail() } else { state.roll_failure() };
        let content = &mut state.contents[self.inode];
        let (first, mut count) = (offset as usize / SECTOR_BYTES, bytes.len() / SECTOR_BYTES);
        if let Some(free) = &mut state.free_sectors {
            let growth = (first + count).saturating_sub(content.sectors());
            if growth > *free {
                count = count.saturating_sub(growth - *free);
                outcome = Err(ErrorKind::StorageFull.into());
                state.failures += 1;
            }
            *free = free.saturating_sub(growth);
        }
        let sectors = content.write(first, &bytes[..count * SECTOR_BYTES]);
        if outcome.is_err() {
            content.sync(0..0);
            content.tear(&mut state.rng);
        } else if self.access.is_durable() {
            state.write_in_flight = Some(Write(self.inode, sectors));
        }
        outcome
    }

    /// After one that fails, the kernel forgets what it could not write.
    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.disk.state();
        let outcome = state.roll_failure();
        let content = &mut state.contents[self.inode];
        match outcome {
            Ok(()) => content.sync(0..content.sectors()),
            Err(_) => _ = content.tear(&mut state.rng),
        }
        outcome
    }
}
