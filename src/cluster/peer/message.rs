//! What peers say to each other after the greeting.

use bytes::Bytes;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, TransferLeaderRequest,
    VoteRequest,
};
use serde::{Deserialize, Serialize};

use crate::cluster::raft::entry::BatchId;
use crate::cluster::raft::membership::Member;
use crate::cluster::raft::{LogId, Types, Vote};
use crate::state::SessionId;
use crate::topology::Action;

/// Any number of calls may follow each other, but `Appends` and `Batches` take the link over.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with a `VoteResponse`.
    Vote(VoteRequest<Types>),
    /// Answered with a `VoteResponse`.
    PreVote(VoteRequest<Types>),
    /// Answered with a `TransferLeaderResponse`.
    TransferLeader(TransferLeaderRequest<Types>),
    /// Signs of life. Answered with an `Option<Renewal>`, which only a confirmed leader fills.
    Renew(Vec<SessionId>),
    /// The caller asks to be a member. Answered with an [`Admission`].
    Join(Member),
    /// The leader takes the answerer into its cluster. Answered with a [`Member`].
    Invite,
    /// Answered with an `Option<Answer>`, which only the leader fills.
    Act(Action),
    /// Answered with the state's digest at that index, as an `Option<u64>`.
    Digest(u64),
    /// [`Append`]s follow, and [`Appended`]s come back.
    Appends,
    /// [`Batch`]es follow. Nothing comes back: the leader closes the link if it refuses one.
    Batches,
    /// A snapshot's blocks follow, as `Option<Bytes>` up to a `None`. Answered with a [`Vote`].
    Snapshot(Vote),
}

#[derive(Serialize, Deserialize)]
pub struct Append {
    pub request: AppendEntriesRequest<Types>,
    /// It only tells of a commit, so success needs no answer.
    pub quiet: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Appended {
    Through(Option<LogId>),
    Conflict { at: LogId, hint: Option<Vec<LogId>> },
    HigherVote(Vote),
}

impl From<AppendResult<Types>> for Appended {
    fn from(result: AppendResult<Types>) -> Self {
        match result {
            Ok(last) => Self::Through(last),
            Err(AppendError::Conflict { log_id, hint }) => {
                Self::Conflict { at: log_id, hint: hint.map(|hint| hint.log_ids) }
            }
            Err(AppendError::HigherVote(vote)) => Self::HigherVote(vote),
        }
    }
}

impl From<Appended> for AppendResult<Types> {
    fn from(answer: Appended) -> Self {
        match answer {
            Appended::Through(last) => Ok(last),
            Appended::Conflict { at, hint } => {
                Err(AppendError::Conflict { log_id: at, hint: hint.map(ConflictHint::new) })
            }
            Appended::HigherVote(vote) => Err(AppendError::HigherVote(vote)),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    pub id: BatchId,
    pub commands: Bytes,
}

#[derive(Serialize, Deserialize)]
pub struct Renewal {
    /// Sessions that have ended, or are about to.
    pub refused: Vec<SessionId>,
    /// A node that has applied this index has caught up.
    pub committed_index: u64,
    /// The caller is no longer a member.
    pub removed: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Admission {
    Granted,
    /// An operator removed the caller's id.
    Removed,
    /// The leader's peer address.
    AskLeader(String),
    /// Why not, for the caller's log. The caller asks again.
    NotNow(String),
}
