//! openraft's log traits on the segmented log.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};

use futures_util::{Stream, TryStreamExt, stream};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};
use serde::{Deserialize, Serialize};

use super::entry::{encode, from_record, to_record};
use super::membership::NodeId;
use super::{Entry, LogId, Types, Vote, log_id, position};
use crate::limits::BATCH_BYTES_TARGET;
use crate::storage::Log;

/// One read for replication or apply, unless a single entry is larger.
const READ_BYTES_MAX: usize = 4 * BATCH_BYTES_TARGET;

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
}

impl LogStore {
    pub fn new(log: Log, owner: NodeId) -> Self {
        Self { log, owner }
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

    async fn read(&self, range: Range<u64>, bytes_max: usize) -> io::Result<Vec<Entry>> {
        let records = self.log.read(range, bytes_max).await.map_err(io::Error::other)?;
        records.into_iter().map(from_record).collect()
    }
}

fn ballot(log: &Log) -> io::Result<Option<Ballot>> {
    log.vote().map(|bytes| postcard::from_bytes(&bytes).map_err(io::Error::other)).transpose()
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
        self.read(start..end, READ_BYTES_MAX).await
    }

    /// Reads piece by piece, so that a replay never holds the whole log in memory.
    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug,
    {
        let store = &*self;
        let pieces = stream::try_unfold(half_open(&range), move |range| async move {
            if range.is_empty() {
                return Ok(None);
            }
            let entries = store.read(range.clone(), READ_BYTES_MAX).await?;
            let rest = entries.last().map(|last| last.log_id.index + 1..range.end);
            io::Result::Ok(rest.map(|rest| (stream::iter(entries.into_iter().map(Ok)), rest)))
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
