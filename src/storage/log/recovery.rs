//! Rebuilds the index from the segments, telling a torn last write from damage.
//!
//! A group is written only after the one before it is durable. So a sound header proves all that
//! precedes it, and only a group with no header after it can be torn.

use std::rc::Rc;

use super::group::{self, Header, SegmentId, Slot};
use super::index::Index;
use super::segments::{FIRST_NUMBER, Segments};
use super::summary::Change;
use crate::runtime::fs::{Access, File, SECTOR_BYTES};
use crate::storage::Error;
use crate::storage::error::During;
use crate::storage::scanner::Scanner;

/// Changes no file until the whole log has proved sound.
pub async fn recover(segments: &Rc<Segments>) -> Result<Index, Error> {
    let mut index = Index::default();
    if segments.is_new() {
        return Ok(index);
    }
    let (newest, last_group) = find_newest(segments).await?;
    let (oldest, last) = (last_group.oldest_segment, last_group.segment.number);
    if oldest > last {
        return Err(newest.damage_at(last_group.offset));
    }
    if let Some(number) = (oldest..=last + 1).find(|&number| !segments.exists(number)) {
        return Err(Error::damaged(&segments.path(number), 0, "the segment is missing"));
    }
    for number in oldest..last {
        let mut scan = Scan::open(segments, number).await?;
        let end = Scan::open(segments, number + 1).await?.previous_end().await?;
        scan.read_groups_to(end).await?;
        scan.replay(&mut index)?;
    }
    // The last group may have been read from a cache, and is about to be sealed.
    newest.file.sync().await.during("sync", newest.file.path())?;
    newest.replay(&mut index)?;
    for number in segments.numbers().into_iter().filter(|&number| number < oldest) {
        segments.retire(number, None);
    }
    Ok(index)
}

/// The last segment that holds a whole group, and the header of its last one.
async fn find_newest(segments: &Segments) -> Result<(Scan, Header), Error> {
    let numbers = segments.numbers();
    for &number in numbers.iter().rev() {
        let mut scan = Scan::open(segments, number).await?;
        if let Some(header) = scan.read_all_groups().await? {
            return Ok((scan, header));
        }
    }
    let first = numbers.first().copied().unwrap_or(FIRST_NUMBER);
    Err(Error::damaged(&segments.path(first), 0, "no segment of this node's log is left"))
}

/// One segment, read from its start.
struct Scan {
    id: SegmentId,
    file: File,
    scanner: Scanner,
    /// Where the sound groups end.
    end: u32,
    changes: Vec<(Change, Slot)>,
}

enum Found {
    Group(Header),
    /// No whole group: the offset of the first part that is not sound.
    Unsound(u32),
}

impl Scan {
    async fn open(segments: &Segments, number: u64) -> Result<Self, Error> {
        let file = segments.open_file(number, Access::Read).await?;
        let id = segments.id(number);
        Ok(Self { id, file, scanner: Scanner::default(), end: 0, changes: Vec::new() })
    }

    /// Where the segment before this one ends.
    async fn previous_end(&self) -> Result<u32, Error> {
        let (path, mut bytes) = (self.file.path(), Vec::new());
        self.file.read_at(0, group::HEADER_BYTES, &mut bytes).await.during("read", path)?;
        let header = Header::decode(&bytes, self.id, 0, path)?;
        Ok(header.ok_or_else(|| self.damage_at(0))?.previous_end)
    }

    /// Reads a segment whose groups are known to reach to `end`.
    async fn read_groups_to(&mut self, end: u32) -> Result<(), Error> {
        while self.end < end {
            if let Found::Unsound(offset) = self.read_group().await? {
                return Err(self.damage_at(offset));
            }
        }
        Ok(())
    }

    /// Reads a segment whose end is unknown. Returns the header of its last whole group.
    async fn read_all_groups(&mut self) -> Result<Option<Header>, Error> {
        let mut last = None;
        let unsound = loop {
            match self.read_group().await? {
                Found::Group(header) => last = Some(header),
                Found::Unsound(offset) => break offset,
            }
        };
        for offset in (self.end..u32::MAX).step_by(SECTOR_BYTES).skip(1) {
            let bytes = self.scanner.read(&self.file, offset.into(), group::HEADER_BYTES).await?;
            if bytes.is_empty() {
                break;
            }
            if Header::decode(bytes, self.id, offset, self.file.path())?.is_some() {
                return Err(self.damage_at(unsound));
            }
        }
        if unsound > self.end {
            let (file, offset) = (self.file.path(), self.end);
            tracing::warn!(?file, offset, "dropped the log's last write, which is incomplete");
        }
        Ok(last)
    }

    async fn read_group(&mut self) -> Result<Found, Error> {
        let offset = self.end;
        let bytes = self.scanner.read(&self.file, offset.into(), group::HEADER_BYTES).await?;
        let Some(header) = Header::decode(bytes, self.id, offset, self.file.path())? else {
            return Ok(Found::Unsound(offset));
        };
        let bytes = self.scanner.read(&self.file, offset.into(), header.bytes as usize).await?;
        Ok(match group::decode(&header, bytes) {
            Ok(changes) => {
                self.changes.extend(changes);
                self.end = header.end();
                Found::Group(header)
            }
            Err(offset) => Found::Unsound(offset),
        })
    }

    fn replay(self, index: &mut Index) -> Result<(), Error> {
        let file = Rc::new(self.file);
        index.begin_segment(self.id, file.clone());
        index.extend_to(self.end);
        for (change, slot) in self.changes {
            if let Change::Entry(record) = &change
                && !index.summary().may_go_on_with(record.index)
            {
                let problem = "an entry does not follow the one before it";
                return Err(Error::damaged(file.path(), slot.offset.into(), problem));
            }
            index.apply(&change, slot);
        }
        Ok(())
    }

    fn damage_at(&self, offset: u32) -> Error {
        let problem = "a record that was durable is missing or fails its checksum";
        Error::damaged(self.file.path(), offset.into(), problem)
    }
}
