//! The log as it is on disk: its live segments, and eight bytes for the place of each entry.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;

use super::Record;
use super::group::{SegmentId, Slot};
use super::summary::{Change, Summary};
use crate::runtime::fs::File;
use crate::storage::Error;
use crate::storage::error::During;
use crate::storage::frame::Stored;

/// The most that is read at a time, unless one entry is larger.
const SPAN_BYTES_MAX: u32 = 1 << 20;

#[derive(Default)]
pub struct Index {
    summary: Summary,
    segments: VecDeque<Segment>,
    appended_bytes: u64,
}

pub struct Segment {
    pub id: SegmentId,
    pub file: Rc<File>,
    /// Where its groups end.
    pub end: u32,
    first_index: u64,
    slots: VecDeque<Slot>,
}

impl Segment {
    fn entries(&self) -> Range<u64> {
        self.first_index..self.first_index + self.slots.len() as u64
    }
}

impl Index {
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub fn appended_bytes(&self) -> u64 {
        self.appended_bytes
    }

    pub fn newest(&self) -> Option<&Segment> {
        self.segments.back()
    }

    pub fn begin_segment(&mut self, id: SegmentId, file: Rc<File>) {
        let slots = VecDeque::new();
        self.segments.push_back(Segment { id, file, end: 0, first_index: 0, slots });
    }

    /// Notes a change that is in the newest segment.
    pub fn apply(&mut self, change: &Change, slot: Slot) {
        self.summary.apply(change);
        match change {
            Change::Entry(record) => {
                let segment = self.newest_mut();
                if segment.slots.is_empty() {
                    segment.first_index = record.index;
                }
                assert_eq!(record.index, segment.entries().end);
                segment.slots.push_back(slot);
            }
            Change::Truncate { .. } | Change::Purge(_) => {
                for segment in &mut self.segments {
                    let left = change.survivors(segment.entries());
                    segment.slots.truncate((left.end - segment.first_index) as usize);
                    segment.slots.drain(..(left.start - segment.first_index) as usize);
                    segment.first_index = left.start;
                }
            }
            Change::Vote(_) => {}
        }
    }

    /// Notes that the newest segment's groups now reach to `end`.
    pub fn extend_to(&mut self, end: u32) {
        let previous = std::mem::replace(&mut self.newest_mut().end, end);
        self.appended_bytes += u64::from(end - previous);
    }

    /// The segment of the first entry, or the newest if there is no entry.
    pub fn oldest_needed(&self) -> u64 {
        let oldest = self.segments.iter().find(|segment| !segment.slots.is_empty());
        oldest.or(self.newest()).expect("a segment was begun").id.number
    }

    /// Takes out the oldest segment if it comes before `number`.
    pub fn pop_before(&mut self, number: u64) -> Option<Segment> {
        self.segments.pop_front_if(|segment| segment.id.number < number)
    }

    /// As many of the written entries `wanted` as one read should fetch, from the first.
    pub fn span(&self, wanted: Range<u64>, bytes_max: usize) -> Span {
        let segment = self.segments.iter().find(|it| it.entries().contains(&wanted.start));
        let segment = segment.expect("an entry that is not cached is written");
        let mut slots = segment.slots.range((wanted.start - segment.first_index) as usize..);
        let first = *slots.next().expect("the segment holds the entry");
        let limit = first.offset + bytes_max.min(SPAN_BYTES_MAX as usize) as u32;
        let more = slots
            .take((wanted.end - wanted.start - 1) as usize)
            .take_while(|slot| slot.offset + slot.bytes <= limit);
        Span {
            id: segment.id,
            file: segment.file.clone(),
            first_index: wanted.start,
            slots: [first].into_iter().chain(more.copied()).collect(),
        }
    }

    fn newest_mut(&mut self) -> &mut Segment {
        self.segments.back_mut().expect("a segment was begun")
    }
}

/// One or more consecutive entries of one segment.
pub struct Span {
    id: SegmentId,
    file: Rc<File>,
    first_index: u64,
    slots: Vec<Slot>,
}

impl Span {
    pub async fn read(&self) -> Result<Bytes, Error> {
        let (first, last) = (self.slots[0], self.slots[self.slots.len() - 1]);
        let bytes = (last.offset + last.bytes - first.offset) as usize;
        let mut stored = Vec::with_capacity(bytes);
        let read = self.file.read_at(first.offset.into(), bytes, &mut stored).await;
        read.during("read", self.file.path())?;
        Ok(stored.into())
    }

    /// Checks and decodes what [`Self::read`] returned.
    pub fn records(&self, stored: &Bytes) -> impl Iterator<Item = Result<Record, Error>> {
        self.slots.iter().zip(self.first_index..).map(move |(slot, index)| {
            self.decode(stored, *slot, index).ok_or_else(|| {
                Error::damaged(self.file.path(), slot.offset.into(), "an entry fails its checksum")
            })
        })
    }

    fn decode(&self, stored: &Bytes, slot: Slot, index: u64) -> Option<Record> {
        let bytes = stored.get((slot.offset - self.slots[0].offset) as usize..)?;
        let frame = Stored::decode(bytes, self.id.salt(slot.offset))?;
        let payload = match frame.plain_payload() {
            Some(payload) => stored.slice_ref(payload),
            None => frame.payload()?.into(),
        };
        (frame.index == index).then_some(Record { index, term: frame.term, payload })
    }
}
