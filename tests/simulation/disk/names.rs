//! Directories. A change to one is durable only once that directory is synced.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use rand::RngExt;
use rand::rngs::SmallRng;

pub type Inode = usize;
pub const ROOT: Inode = 0;

/// A directory, and a name in it.
pub type Place = (Inode, String);

#[derive(Default)]
pub struct Names {
    pub visible: BTreeMap<Place, Inode>,
    durable: BTreeMap<Place, Inode>,
    pending: Vec<Edit>,
}

/// A creation, a removal or, with both, a rename. It lands whole or not at all.
pub struct Edit {
    pub remove: Option<Place>,
    pub insert: Option<(Place, Inode)>,
}

impl Edit {
    fn places(&self) -> impl Iterator<Item = &Place> {
        self.remove.iter().chain(self.insert.iter().map(|(place, _)| place))
    }

    fn overlaps(&self, others: &[Self]) -> bool {
        others.iter().flat_map(Self::places).any(|other| self.places().any(|place| place == other))
    }

    fn apply(&self, names: &mut BTreeMap<Place, Inode>) {
        self.remove.iter().for_each(|place| _ = names.remove(place));
        names.extend(self.insert.clone());
    }
}

impl Names {
    pub fn find(&self, path: &Path) -> io::Result<Inode> {
        if path.parent().is_none() {
            return Ok(ROOT);
        }
        Ok(*self.visible.get(&self.place(path)?).ok_or(ErrorKind::NotFound)?)
    }

    pub fn place(&self, path: &Path) -> io::Result<Place> {
        let name = path.file_name().unwrap().to_string_lossy().into_owned();
        Ok((self.find(path.parent().unwrap())?, name))
    }

    pub fn children(&self, directory: Inode) -> impl Iterator<Item = (&str, Inode)> {
        let entries =
            self.visible.range((directory, String::new())..(directory + 1, String::new()));
        entries.map(|((_, name), inode)| (name.as_str(), *inode))
    }

    pub fn edit(&mut self, edit: Edit) {
        edit.apply(&mut self.visible);
        self.pending.push(edit);
    }

    pub fn has_unsynced(&self, name_ending: &str) -> bool {
        self.pending.iter().flat_map(Edit::places).any(|(_, name)| name.ends_with(name_ending))
    }

    /// An edit takes along the earlier ones that it builds on.
    pub fn sync(&mut self, directory: Inode) {
        let mut landing = Vec::new();
        for edit in std::mem::take(&mut self.pending).into_iter().rev() {
            if edit.places().any(|place| place.0 == directory) || edit.overlaps(&landing) {
                landing.push(edit);
            } else {
                self.pending.insert(0, edit);
            }
        }
        landing.iter().rev().for_each(|edit| edit.apply(&mut self.durable));
    }

    /// Any edit may be lost, and with it the later ones that build on it.
    pub fn tear(&mut self, rng: &mut SmallRng) {
        let mut lost = Vec::new();
        for edit in self.pending.drain(..) {
            if rng.random() || edit.overlaps(&lost) {
                lost.push(edit);
            } else {
                edit.apply(&mut self.durable);
            }
        }
        self.visible = self.durable.clone();
    }
}
