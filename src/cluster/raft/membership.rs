//! Who belongs to the cluster, and which of them make a quorum. All of it is a stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use openraft::membership::errors::MembershipError;
use openraft::membership::{
    NodeRef, NodeRole, QuorumIntersection, QuorumSet, RaftMembership, RaftMembershipEdit,
};
use serde::{Deserialize, Serialize};

/// A node as Raft knows it. A node that has lost its log comes back as another incarnation,
/// because the promises made by the old one are gone.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct NodeId {
    /// The number in the config.
    pub id: u32,
    pub incarnation: u64,
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{:x}", self.id, self.incarnation)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// `None` for a lone node that opens no peer port.
    pub peer: Option<String>,
    pub client: Option<String>,
    pub zone: Option<String>,
    pub priority: u32,
    /// Never votes. Any other member that does not vote is promoted once it has caught up.
    pub watcher: bool,
    /// Empty until the cluster gives it one.
    pub tag: String,
    pub cores_max: Option<u32>,
}

/// Identifies the imported or restored state that a cluster began with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub zxid: i64,
    pub digest: u64,
}

/// All of a membership but who votes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    pub members: BTreeMap<NodeId, Member>,
    /// The founding voters that are not promoted yet. Service starts when there are none.
    pub awaited: BTreeSet<u32>,
    /// Ids that an operator removed. A config that still lists them does not bring them back.
    pub retired: BTreeSet<u32>,
    pub preferred_zone: Option<String>,
    /// The election and commit quorums that an operator chose instead of majorities.
    pub quorum_sizes: Option<(usize, usize)>,
    pub origin: Option<Origin>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Voters {
    pub ids: BTreeSet<NodeId>,
    pub election_quorum: usize,
    pub commit_quorum: usize,
}

impl Voters {
    /// Chosen sizes are fitted to the number of voters, so that the two quorums always overlap.
    pub fn new(ids: BTreeSet<NodeId>, chosen: Option<(usize, usize)>) -> Self {
        let count = ids.len();
        let (election, commit) = chosen.unwrap_or((count / 2 + 1, count / 2 + 1));
        let commit_quorum = commit.min(count);
        let election_quorum = election.max(count + 1 - commit_quorum).min(count);
        Self { ids, election_quorum, commit_quorum }
    }

    /// How many must be up both to elect and to commit.
    pub fn needed(&self) -> usize {
        self.election_quorum.max(self.commit_quorum)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    /// One set, or the old and the new while a change is under way.
    voters: Vec<Voters>,
    pub roster: Roster,
}

impl Membership {
    pub fn new(voters: BTreeSet<NodeId>, roster: Roster) -> Self {
        Self { voters: vec![Voters::new(voters, roster.quorum_sizes)], roster }
    }

    pub fn members(&self) -> &BTreeMap<NodeId, Member> {
        &self.roster.members
    }

    /// The voters as they will be when no change is under way.
    pub fn voters(&self) -> Voters {
        self.voters.last().cloned().unwrap_or_default()
    }

    /// A voter and its successor share an id until the successor is promoted.
    pub fn with_id(&self, id: u32) -> impl Iterator<Item = (&NodeId, &Member)> {
        self.members().iter().filter(move |(node, _)| node.id == id)
    }

    pub fn votes(&self, node: &NodeId) -> bool {
        self.voters.iter().any(|voters| voters.ids.contains(node))
    }

    /// Priority 0 never leads, unless no voter has more, as while a cluster forms.
    pub fn may_lead(&self, node: &NodeId) -> bool {
        let voters = self.members().iter().filter(|(node, _)| self.votes(node));
        let mut willing = voters.filter(|(_, member)| member.priority > 0).peekable();
        self.votes(node) && (willing.peek().is_none() || willing.any(|(other, _)| other == node))
    }

    pub fn is_changing(&self) -> bool {
        self.voters.len() > 1
    }

    pub fn is_formed(&self) -> bool {
        self.roster.awaited.is_empty()
    }

    pub fn is_promotable(&self, node: &NodeId) -> bool {
        !self.votes(node) && self.members().get(node).is_some_and(|member| !member.watcher)
    }

    /// The members as `/zookeeper/config` lists them, without the version. A lone node has none.
    pub fn server_lines(&self) -> String {
        let mut lines = BTreeMap::new();
        for (node, member) in self.members() {
            let Some(peer) = &member.peer else { continue };
            let votes = self.with_id(node.id).any(|(node, _)| self.votes(node));
            let kind = if votes { "participant" } else { "observer" };
            let client =
                member.client.as_ref().map(|client| format!(";{client}")).unwrap_or_default();
            // We have no election port, and ZooKeeper's parser refuses one equal to the peer port.
            lines.insert(node.id, format!("server.{}={peer}:0:{kind}{client}\n", node.id));
        }
        if lines.len() > 1 { lines.into_values().collect() } else { String::new() }
    }

    fn quorums(&self, size: impl Fn(&Voters) -> usize) -> Quorums {
        Quorums(self.voters.iter().map(|voters| (voters.ids.clone(), size(voters))).collect())
    }
}

/// Voters that decide by majority.
impl From<BTreeMap<NodeId, Member>> for Membership {
    fn from(members: BTreeMap<NodeId, Member>) -> Self {
        Self::new(members.keys().copied().collect(), Roster { members, ..Roster::default() })
    }
}

impl fmt::Display for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl RaftMembership for Membership {
    type NodeId = NodeId;
    type Node = Member;
    type QuorumSet = Quorums;
    type Iter = std::vec::IntoIter<NodeId>;

    fn read_quorum_set(&self) -> Quorums {
        self.quorums(|voters| voters.election_quorum)
    }

    fn write_quorum_set(&self) -> Quorums {
        self.quorums(|voters| voters.commit_quorum)
    }

    /// Every change of voters takes the joint step.
    fn supports_direct_transition_to(&self, other: &Self) -> bool {
        other.voters.iter().all(|voters| self.voters.contains(voters))
    }

    fn get_node(&self, node: &NodeId) -> Option<NodeRef<'_, Member>> {
        let votes = self.votes(node);
        let campaigns = if votes { NodeRole::Campaigner } else { NodeRole::Empty };
        Some(NodeRef {
            node: self.members().get(node)?,
            role: NodeRole::ReceiveLogs | campaigns,
            is_read_voter: votes,
            is_write_voter: votes,
        })
    }

    fn node_ids(&self) -> Self::Iter {
        self.members().keys().copied().collect::<Vec<_>>().into_iter()
    }

    fn joint_with(&self, goal: &Self) -> Self {
        let mut joint = goal.clone();
        joint.voters.splice(..0, self.voters.iter().cloned());
        joint.roster.awaited.clone_from(&self.roster.awaited);
        for (node, member) in self.members().iter().filter(|(node, _)| self.votes(node)) {
            joint.roster.members.entry(*node).or_insert_with(|| member.clone());
        }
        joint
    }
}

/// A quorum has at least the given number of nodes from each set.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Quorums(Vec<(BTreeSet<NodeId>, usize)>);

impl QuorumSet for Quorums {
    type Id = NodeId;
    type Iter = std::collections::btree_set::IntoIter<NodeId>;

    fn is_quorum<'a, I: Iterator<Item = &'a NodeId> + Clone>(&self, nodes: I) -> bool {
        let present = |voter: &&NodeId| nodes.clone().any(|node| node == *voter);
        !self.0.is_empty()
            && self.0.iter().all(|(voters, size)| voters.iter().filter(present).count() >= *size)
    }

    fn ids(&self) -> Self::Iter {
        self.0.iter().flat_map(|(voters, _)| voters).copied().collect::<BTreeSet<_>>().into_iter()
    }
}

impl QuorumIntersection<Self> for Quorums {
    fn intersects_with(&self, other: &Self) -> Option<bool> {
        let overlaps = |(ours, our_size): &(BTreeSet<NodeId>, usize)| {
            other.0.iter().any(|(theirs, size)| ours == theirs && our_size + size > ours.len())
        };
        self.0.iter().any(overlaps).then_some(true)
    }
}

/// We work out the goal ourselves, and ask openraft only to get there safely.
impl RaftMembershipEdit<Self> for Membership {
    type Error = !;

    fn apply(self, _: &Self, _retain: bool) -> Result<Self, MembershipError<NodeId, !>> {
        Ok(self)
    }
}
