//! openraft's log traits on the segmented log.

use std::cell::Cell;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::rc::Rc;

use futures_util::{Stream, TryStreamExt, stream};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};
use serde::{Deserialize, Serialize};

use super::entry::{decode, encode, from_record, to_record};
use super::membership::NodeId;
use super::{Entry, LogId, Types, Vote, log_id, position};
use crate::cluster::pace::Pace;
use crate::limits::BATCH_BYTES_TARGET;
use crate::storage::Log;

/// One read for replication or apply, unless a single entry is larger.
const READ_BYTES_MAX: usize = 4 * BATCH_BYTES_TARGET;
/// The same for a follower that is behind by more than that.
const CATCH_UP_BYTES_MAX: usize = 64 << 10;

/// The vote record. It also ties the log to one incarnation, from before its first vote.
#[derive(Serialize, Deserialize)]
struct Ballot {
    owner: NodeId,
    vote: Option<StoredVote>,
}

#[derive(Serialize, Deserialize)]
struct StoredVote {
    term: u64,
    candidate: NodeId,
    committed: bool,
}

#[derive(Clone)]
pub struct LogStore {
    log: Log,
    owner: NodeId,
    committed_index: Rc<Cell<u64>>,
    /// While the follower that this reads for is catching up.
    catch_up: Option<Pace>,
}

impl LogStore {
    pub fn new(log: Log, owner: NodeId) -> Self {
        Self { log, owner, committed_index: Rc::default(), catch_up: None }
    }

    /// The node that has claimed this log.
    pub fn owner_of(log: &Log) -> io::Result<Option<NodeId>> {
        Ok(ballot(log)?.map(|ballot| ballot.owner))
    }

    pub async fn claim(&self) -> io::Result<()> {
        self.save(None).await
    }

    async fn save(&self, vote: Option<StoredVote>) -> io::Result<()> {
        let ballot = encode(&Ballot { owner: self.owner, vote });
        self.log.save_vote(ballot.into()).await.map_err(io::Error::other)
    }
}

fn ballot(log: &Log) -> io::Result<Option<Ballot>> {
    log.vote().as_deref().map(decode).transpose()
}

fn half_open(range: &impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(start) => *start,
        Bound::Excluded(before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(last) => last.saturating_add(1),
        Bound::Excluded(end) => *end,
        Bound::Unbounded => u64::MAX,
    };
    start..end
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug,
    {
        self.entries_stream(range).await.try_collect().await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let bytes_max = if self.catch_up.is_some() { CATCH_UP_BYTES_MAX } else { READ_BYTES_MAX };
        let records = self.log.read(start..end, bytes_max).await.map_err(io::Error::other)?;
        // A quorum may be waiting for any entry that is not committed.
        if start + (records.len() as u64) < end.min(self.committed_index.get()) {
            let bytes = records.iter().map(|record| record.payload.len()).sum();
            let pace = self.catch_up.get_or_insert_with(|| Pace::of_entries(&self.log));
            pace.rest(&self.log, bytes).await;
        } else {
            self.catch_up = None;
        }
        records.into_iter().map(from_record).collect()
    }

    /// Reads piece by piece, so that a replay never holds the whole log in memory.
    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug,
    {
        let log = &self.log;
        let pieces = stream::try_unfold(half_open(&range), move |range| async move {
            if range.is_empty() {
                return Ok(None);
            }
            let records =
                log.read(range.clone(), READ_BYTES_MAX).await.map_err(io::Error::other)?;
            let rest = records.last().map(|last| last.index + 1..range.end);
            io::Result::Ok(
                rest.map(|rest| (stream::iter(records.into_iter().map(from_record)), rest)),
            )
        });
        pieces.try_flatten()
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(ballot(&self.log)?.and_then(|ballot| ballot.vote).map(|stored| {
            let vote = if stored.committed { Vote::new_committed } else { Vote::new };
            vote(stored.term, stored.candidate)
        }))
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let purged = self.log.purged();
        Ok(LogState {
            last_purged_log_id: purged.map(log_id),
            last_log_id: self.log.last().or(purged).map(log_id),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let leader = vote.leader_id();
        let committed = vote.is_committed();
        self.save(Some(StoredVote { term: leader.term, candidate: leader.voted_for, committed }))
            .await
    }

    /// Only in memory: a node learns it anew from its leader.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.committed_index.set(committed.map_or(0, |committed| committed.index));
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry>,
    {
        let records = entries.into_iter().map(to_record);
        self.log.append(records, |result| flushed.io_completed(result.map_err(io::Error::other)));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let from = last.map_or(0, |last| last.index + 1);
        self.log.truncate_from(from).await.map_err(io::Error::other)
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.log.purge_through(position(&last)).await.map_err(io::Error::other)
    }
}
