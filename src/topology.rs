//! The cluster's shape, and the ways to change it, as operators see them.
//!
//! The admin port, the command line, `reconfig` and the four-letter words are all fronts on
//! [`Control`].

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    /// `None` when the node that was asked reaches no leader. The rest is then its own view.
    pub leader: Option<u32>,
    pub term: u64,
    pub nodes: Vec<Node>,
    pub preferred_zone: Option<String>,
    pub election_quorum: usize,
    pub commit_quorum: usize,
    /// How many voters may fail, whichever they are, when all are up.
    pub survives_failures: usize,
    /// The zones of which any one may be lost.
    pub survives_zones: Vec<String>,
    /// Advice in plain words.
    pub notes: Vec<String>,
    /// The text at [`CONFIG_PATH`].
    pub config: String,
}

pub const CONFIG_PATH: &str = "/zookeeper/config";

/// The zxid of the change that wrote this config, or 0 for a lone node's empty one.
pub fn config_version(config: &str) -> i64 {
    let digits = config.rsplit_once("version=").map_or("", |(_, digits)| digits);
    i64::from_str_radix(digits, 16).unwrap_or_default()
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub id: u32,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub state: Standing,
    pub tag: String,
    pub zone: Option<String>,
    pub priority: u32,
    /// Log entries behind the leader, where that is known.
    pub lag: Option<u64>,
    /// Whether it answers the leader, where that is known.
    pub reachable: Option<bool>,
    pub peer: Option<String>,
    pub client: Option<String>,
    #[serde(rename = "maxUtilizedCores")]
    pub cores_max: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Member,
    Promotable,
    Watcher,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Passive,
    Candidate,
    Follower,
    LeaderElect,
    Leader,
}

/// A node, by its id or its tag.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Name {
    Id(u32),
    Tag(String),
}

pub fn is_tag(text: &str) -> bool {
    (1..=4).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_uppercase())
}

impl FromStr for Name {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        match text.parse() {
            Ok(id) => Ok(Self::Id(id)),
            Err(_) if is_tag(text) => Ok(Self::Tag(text.to_owned())),
            Err(_) => Err(Refusal::Invalid(format!("{text:?} is neither an id nor a tag"))),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Tag(tag) => tag.fmt(f),
        }
    }
}

/// What an operator may set for a node. `None` keeps the present value, or the default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traits {
    pub tag: Option<String>,
    /// Empty for none.
    pub zone: Option<String>,
    /// 0 never leads.
    pub priority: Option<u32>,
    /// 0 for no limit.
    pub cores_max: Option<u32>,
    pub client: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuorumSizes {
    pub election: usize,
    pub commit: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Changes nothing.
    Show,
    /// Adds the running node whose peer address is `peer`, and which has `id` if that is given.
    Add {
        peer: String,
        id: Option<u32>,
        watcher: bool,
        traits: Traits,
    },
    Remove(Name),
    /// Makes a watcher promotable. It votes once it has caught up.
    Promote(Name),
    Demote(Name),
    Set(Name, Traits),
    PreferZone(Option<String>),
    /// `None` goes back to majorities.
    SetQuorums(Option<QuorumSizes>),
    /// Moves leadership to that node, or to any other.
    Reelect(Option<Name>),
    Reconfig(Reconfig),
}

/// ZooKeeper's request, with its lists as the client wrote them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reconfig {
    pub joining: String,
    pub leaving: String,
    /// Unless it is empty, it replaces the other two.
    pub members: String,
    /// The [`config_version`] that the client expects.
    pub from_version: Option<i64>,
    /// The client may write to [`CONFIG_PATH`]. ZooKeeper checks that last.
    pub permitted: bool,
}

/// The refusals that only a [`Reconfig`] meets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Objection {
    #[error("a lone node without a peer port cannot have members; set listen.peer")]
    Standalone,
    #[error("another change is under way")]
    InProgress,
    #[error("the config has another version by now")]
    Outdated,
    #[error("the client may not write to {CONFIG_PATH}")]
    NotPermitted,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// The request makes no sense in any cluster.
    #[error("{0}")]
    Invalid(String),
    #[error("the cluster has no node {0}")]
    NoSuchNode(Name),
    /// It does not fit the cluster as it is.
    #[error("{0}")]
    Conflict(String),
    /// It would leave the cluster without a quorum.
    #[error("{0}")]
    NoQuorum(String),
    /// No leader carried it out in time. It may be tried again.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Reconfig(#[from] Objection),
}

pub type Answer = Result<Topology, Refusal>;

/// A way from any thread to this node's Raft core, which carries actions to the leader.
#[derive(Debug, Clone)]
pub struct Control(mpsc::Sender<(Action, oneshot::Sender<Answer>)>);

impl Control {
    /// When the queue is full, callers wait.
    pub fn new() -> (Self, mpsc::Receiver<(Action, oneshot::Sender<Answer>)>) {
        let (sender, receiver) = mpsc::channel(16);
        (Self(sender), receiver)
    }

    /// Returns the topology after the action.
    pub async fn act(&self, action: Action) -> Answer {
        let (reply, answer) = oneshot::channel();
        self.0.send((action, reply)).await.ok();
        answer.await.unwrap_or_else(|_| Err(Refusal::Unavailable("the node is stopping".into())))
    }
}
