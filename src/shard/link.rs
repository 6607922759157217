//! The messages between a shard and the Raft core.
//!
//! A shard always drains [`ToShard`], and never waits on a send while it could be draining.
//! That is why back-pressure cannot deadlock.

use std::ops::Range;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use crate::meters::Distribution;
use crate::state::{Changes, Outcome, SessionId, State, Zxid};
use crate::topology::Control;

/// One shard's ends of its channels.
pub struct Link {
    /// When it is full, the shard keeps adding to its next proposal until its credit runs out.
    pub proposals: mpsc::Sender<Proposal>,
    /// Never full: a shard has one report unanswered at most.
    pub reports: mpsc::Sender<Report>,
    /// When it is full, apply waits.
    pub inbox: mpsc::Receiver<ToShard>,
    /// Figures for the four-letter words, refreshed a few times a second.
    pub status: watch::Receiver<RaftStatus>,
    /// When it is full, a snapshot has been asked for already.
    pub snapshot_requests: mpsc::Sender<()>,
    /// A shard has one action under way at most.
    pub control: Control,
}

/// Commands from one shard. Each gets exactly one [`Step::Outcome`] or is counted in a
/// [`ToShard::Lost`], in the order sent, however long that takes.
#[derive(Debug, Default)]
pub struct Proposal {
    pub shard: usize,
    /// Encoded commands, back to back.
    pub commands: Vec<u8>,
    pub count: u32,
    /// Ascending positions of the commands that have unanswered reads ahead of them in their
    /// session. Each gets a [`Step::Version`] of the state just before it.
    pub reads_before: Vec<u32>,
}

/// Sessions that showed life since the last report. The Raft core retries it until a leader,
/// confirmed by a quorum, has restarted their timers, and then sends [`ToShard::Renewed`].
#[derive(Debug)]
pub struct Report {
    pub shard: usize,
    pub sessions: Vec<SessionId>,
}

pub enum ToShard {
    Applied(Update),
    /// None of the reported sessions, apart from `refused`, can expire sooner than its timeout
    /// plus the grace after the moment when the report was sent.
    Renewed {
        refused: Vec<SessionId>,
    },
    /// A snapshot replaced the state. Changes were skipped, so every connection must close.
    /// Also the first message that a shard gets.
    Reset(State),
    /// The outcomes of the shard's oldest `count` commands will never be known.
    Lost {
        count: u32,
    },
    /// `None` while the node has no confirmed leader or has not caught up, as at the start.
    Serving(Option<Role>),
    /// Begin no more requests, answer those that are begun, and close every connection. The shard
    /// drops the sender when the last is gone.
    Stop(mpsc::Sender<!>),
}

/// What a run of applied entries means to one shard.
pub struct Update {
    /// Shared by all shards.
    pub changes: Arc<Changes>,
    /// In log order, each with the number of `changes` that come before it.
    pub steps: Vec<(usize, Step)>,
    /// The bodies that outcomes point into.
    pub replies: Vec<u8>,
    /// The state after all of it.
    pub state: State,
}

pub enum Step {
    /// The state at this place. Every read that no longer waits for a write is answered from it.
    Version(State),
    /// The result of the shard's oldest unanswered command. Its own changes come before it.
    Outcome { outcome: Outcome, zxid: Zxid, reply: Range<usize> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Standalone,
    Leader,
    Follower,
    Observer,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RaftStatus {
    pub role: Option<Role>,
    /// The most cores that the cluster lets this node use, once it is a member.
    pub cores_max: Option<u32>,
    pub leader: Option<u32>,
    pub term: u64,
    pub voters: usize,
    /// On the leader: the other members that answer, then the voters and the watchers that keep up.
    pub learners: usize,
    pub synced_followers: usize,
    pub synced_observers: usize,
    pub first_log_index: u64,
    pub first_log_term: u64,
    pub last_log_index: u64,
    pub last_log_term: u64,
    pub committed_index: u64,
    pub applied_index: u64,
    pub snapshot_index: u64,
    pub log_bytes: u64,
    pub snapshot_bytes: u64,
    /// On the leader: the last, least and greatest size of an entry.
    pub proposal_bytes: Option<[usize; 3]>,
    pub meters: Arc<RaftMeters>,
}

/// What the Raft core has measured since the start.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RaftMeters {
    pub log_write_us: Distribution,
    pub log_write_bytes: Distribution,
    pub snapshot_us: Distribution,
    pub election_us: Distribution,
    pub entry_commands: Distribution,
    /// The members, as this node sees them. Only the leader knows their lag.
    pub nodes: Vec<crate::topology::Node>,
}
