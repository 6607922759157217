//! The log: consecutive entries, a vote, and how far the entries have been purged.
//!
//! Every operation is a [`Change`]. It takes effect in memory at once and is queued for the one
//! [`writer`], which appends it to the newest segment. Recovery replays the same changes.

mod cache;
mod group;
mod index;
mod recovery;
mod segments;
mod summary;
mod writer;

use std::cell::RefCell;
use std::ops::{Bound, Range, RangeBounds};
use std::rc::Rc;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

use self::cache::Cache;
use self::index::Index;
use self::segments::Segments;
use self::summary::{Change, Summary};
use self::writer::{Job, Writer};
use super::{DataDir, Error};
use crate::limits::ENTRY_BYTES_MAX;
use crate::meters::{Distribution, Histogram};
use crate::runtime;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub index: u64,
    pub term: u64,
    pub payload: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub index: u64,
    pub term: u64,
}

/// Either may change from one start to the next.
#[derive(Clone, Copy, Debug)]
pub struct LogOptions {
    /// The size that segments grow to. It is rounded to whole sectors, from 16 KiB to 1 GiB.
    pub segment_bytes: u64,
    pub compress: bool,
}

impl Default for LogOptions {
    fn default() -> Self {
        Self { segment_bytes: 64 << 20, compress: false }
    }
}

/// When the last clone is dropped, what is queued is still written and sealed.
///
/// After one failed write nothing more is written, and every operation gets that error.
#[derive(Clone)]
pub struct Log {
    state: Rc<RefCell<State>>,
    segments: Rc<Segments>,
    jobs: mpsc::UnboundedSender<Job>,
}

/// What the handles share with the writer.
struct State {
    /// The log with every change so far, written or not.
    accepted: Summary,
    /// The newest entries, and always all that are not yet written.
    cache: Cache,
    /// The log as it is on disk.
    index: Index,
    /// Counts truncations and purges, which make a read from disk stale.
    removals: u64,
    accepted_bytes: u64,
    write_us: Histogram,
    write_bytes: Histogram,
}

impl Log {
    /// Recovers the log, or starts one. Waits for any earlier log of `dir` to be dropped.
    pub async fn open(dir: &DataDir, options: LogOptions) -> Result<Self, Error> {
        let segments = Segments::open(dir, options.segment_bytes).await?;
        let index = recovery::recover(&segments).await?;
        let accepted = index.summary().clone();
        let (cache, write_us, write_bytes) = Default::default();
        let state =
            State { accepted, cache, index, removals: 0, accepted_bytes: 0, write_us, write_bytes };
        let state = Rc::new(RefCell::new(state));
        let writer = Writer::start(state.clone(), segments.clone(), options.compress).await?;
        let (jobs, queue) = mpsc::unbounded_channel();
        runtime::spawn(writer.run(queue));
        Ok(Self { state, segments, jobs })
    }

    /// Returns at once, with the records readable. Callbacks run later, in order.
    ///
    /// # Panics
    /// If a record does not follow [`Self::last`], or exceeds `limits::ENTRY_BYTES_MAX`.
    pub fn append(
        &self,
        records: impl IntoIterator<Item = Record>,
        on_durable: impl FnOnce(Result<(), Error>) + 'static,
    ) {
        for record in records {
            assert!(record.payload.len() <= ENTRY_BYTES_MAX);
            if let Some(last) = self.last() {
                assert_eq!(record.index, last.index + 1, "the log would have a hole");
            }
            self.state.borrow_mut().accepted_bytes += record.payload.len() as u64;
            self.submit(Change::Entry(record));
        }
        self.send(Job::Notify(Box::new(on_durable)));
    }

    /// The entries of `range` that the log holds, from the first, up to `bytes_max` of payload.
    /// There is at least one if any exist, and never a gap.
    pub async fn read(
        &self,
        range: impl RangeBounds<u64>,
        bytes_max: usize,
    ) -> Result<Vec<Record>, Error> {
        let range = half_open(range);
        loop {
            let removals = self.state.borrow().removals;
            let records = self.try_read(range.clone(), bytes_max, removals).await;
            if self.state.borrow().removals == removals {
                return records;
            }
        }
    }

    /// Removes the entries from `index` on. Durable on return.
    pub async fn truncate_from(&self, index: u64) -> Result<(), Error> {
        self.submit(Change::Truncate { from: index });
        self.durable().await
    }

    /// Removes the entries up to and including `position`, which may lie beyond the end.
    /// Durable on return; segments are freed with the next write or seal.
    pub async fn purge_through(&self, position: Position) -> Result<(), Error> {
        self.submit(Change::Purge(position));
        self.durable().await
    }

    /// Durable on return, as is everything before it.
    pub async fn save_vote(&self, vote: Bytes) -> Result<(), Error> {
        self.submit(Change::Vote(vote));
        self.durable().await
    }

    /// Proves on disk that everything so far is durable, as happens unasked in an idle moment.
    /// For an orderly shutdown.
    pub async fn seal(&self) -> Result<(), Error> {
        self.durable().await?;
        self.send(Job::Seal);
        self.durable().await
    }

    pub fn vote(&self) -> Option<Bytes> {
        self.state.borrow().accepted.vote().cloned()
    }

    /// The last entry or, if there is none, [`Self::purged`].
    pub fn last(&self) -> Option<Position> {
        self.state.borrow().accepted.last()
    }

    pub fn purged(&self) -> Option<Position> {
        self.state.borrow().accepted.purged()
    }

    /// Bytes written to segments, padding included, starting from those that recovery replayed.
    pub fn appended_bytes(&self) -> u64 {
        self.state.borrow().index.appended_bytes()
    }

    /// The payloads of all entries since the log was opened, before any compression.
    pub fn accepted_bytes(&self) -> u64 {
        self.state.borrow().accepted_bytes
    }

    /// The microseconds and the bytes of each durable write since the log was opened.
    pub fn writes(&self) -> (Distribution, Distribution) {
        let state = self.state.borrow();
        (state.write_us.read(), state.write_bytes.read())
    }

    /// The size of all segment files, spare ones too.
    pub fn bytes_on_disk(&self) -> u64 {
        self.segments.bytes_on_disk()
    }

    fn submit(&self, change: Change) {
        let mut state = self.state.borrow_mut();
        state.accepted.apply(&change);
        state.cache.apply(&change);
        state.removals += u64::from(matches!(change, Change::Truncate { .. } | Change::Purge(_)));
        self.send(Job::Write(change));
    }

    fn send(&self, job: Job) {
        // The writer outlives every handle, unless the executor itself is stopping.
        drop(self.jobs.send(job));
    }

    async fn durable(&self) -> Result<(), Error> {
        let (done, outcome) = oneshot::channel();
        self.send(Job::Notify(Box::new(|result| drop(done.send(result)))));
        outcome.await.expect("the writer answers every job")
    }

    /// The result, even an error, means nothing if entries were removed meanwhile.
    async fn try_read(
        &self,
        range: Range<u64>,
        bytes_max: usize,
        removals: u64,
    ) -> Result<Vec<Record>, Error> {
        let held = self.state.borrow().accepted.entries();
        let mut wanted = range.start.max(held.start)..range.end.min(held.end);
        let mut records = Vec::new();
        let mut bytes = 0;
        // Whether the record fitted.
        let mut take = |record: Record, wanted: &mut Range<u64>| {
            bytes += record.payload.len();
            let fits = bytes <= bytes_max || records.is_empty();
            if fits {
                records.push(record);
                wanted.start += 1;
            }
            fits
        };
        'reading: while !wanted.is_empty() {
            let span = {
                let state = self.state.borrow();
                if state.removals != removals {
                    break;
                }
                if let Some(record) = state.cache.get(wanted.start) {
                    if take(record.clone(), &mut wanted) {
                        continue;
                    }
                    break;
                }
                let end = state.cache.first_index().map_or(wanted.end, |it| it.min(wanted.end));
                state.index.span(wanted.start..end, bytes_max)
            };
            let stored = span.read().await?;
            for record in span.records(&stored) {
                if !take(record?, &mut wanted) {
                    break 'reading;
                }
                runtime::yield_if_needed().await;
            }
        }
        Ok(records)
    }
}

fn half_open(range: impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(&index) => index,
        Bound::Excluded(&index) => index.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&index) => index.saturating_add(1),
        Bound::Excluded(&index) => index,
        Bound::Unbounded => u64::MAX,
    };
    start..end
}
