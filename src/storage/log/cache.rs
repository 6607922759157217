//! The end of the log in memory, where apply and followers that keep up find their entries.

use std::collections::VecDeque;

use super::Record;
use super::summary::Change;

/// Exceeded only by entries that are not yet written.
const BYTES_MAX: usize = 32 << 20;

#[derive(Default)]
pub struct Cache {
    entries: VecDeque<Cached>,
    bytes: usize,
    /// How many entries were ever accepted, and how many of them are written. Indexes cannot tell,
    /// as a truncation lets them repeat.
    accepted: u64,
    written: u64,
}

struct Cached {
    record: Record,
    serial: u64,
}

impl Cached {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.record.payload.len()
    }
}

impl Cache {
    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Entry(record) => {
                let cached = Cached { record: record.clone(), serial: self.accepted };
                self.accepted += 1;
                self.bytes += cached.bytes();
                self.entries.push_back(cached);
            }
            Change::Truncate { from } => {
                while let Some(gone) = self.entries.pop_back_if(|it| it.record.index >= *from) {
                    self.bytes -= gone.bytes();
                }
            }
            Change::Purge(through) => {
                let purged = |it: &mut Cached| it.record.index <= through.index;
                while let Some(gone) = self.entries.pop_front_if(purged) {
                    self.bytes -= gone.bytes();
                }
            }
            Change::Vote(_) => {}
        }
    }

    /// The oldest unwritten entry is now on disk.
    pub fn entry_written(&mut self) {
        self.written += 1;
        while self.bytes > BYTES_MAX
            && let Some(gone) = self.entries.pop_front_if(|it| it.serial < self.written)
        {
            self.bytes -= gone.bytes();
        }
    }

    pub fn first_index(&self) -> Option<u64> {
        Some(self.entries.front()?.record.index)
    }

    pub fn get(&self, index: u64) -> Option<&Record> {
        let place = index.checked_sub(self.first_index()?)?;
        Some(&self.entries.get(place as usize)?.record)
    }
}
