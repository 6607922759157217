//! Who belongs to the cluster, and which of them make a quorum. All of it is a stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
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
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Voters {
    ids: BTreeSet<NodeId>,
    election_quorum: usize,
    commit_quorum: usize,
}

impl Voters {
    fn by_majority(ids: BTreeSet<NodeId>) -> Self {
        let majority = ids.len() / 2 + 1;
        Self { ids, election_quorum: majority, commit_quorum: majority }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    /// One set, or the old and the new while a change is under way.
    voters: Vec<Voters>,
    members: BTreeMap<NodeId, Member>,
    /// The founding voters that are not promoted yet. Service starts when there are none.
    awaited: BTreeSet<u32>,
}

impl Membership {
    pub fn founded_by(founder: NodeId, member: Member, awaited: BTreeSet<u32>) -> Self {
        Self { awaited, ..BTreeMap::from([(founder, member)]).into() }
    }

    pub fn members(&self) -> &BTreeMap<NodeId, Member> {
        &self.members
    }

    /// A voter and its successor share an id until the successor is promoted.
    pub fn with_id(&self, id: u32) -> impl Iterator<Item = (&NodeId, &Member)> {
        self.members.iter().filter(move |(node, _)| node.id == id)
    }

    pub fn votes(&self, node: &NodeId) -> bool {
        self.voters.iter().any(|voters| voters.ids.contains(node))
    }

    pub fn is_changing(&self) -> bool {
        self.voters.len() > 1
    }

    pub fn is_formed(&self) -> bool {
        self.awaited.is_empty()
    }

    pub fn is_promotable(&self, node: &NodeId) -> bool {
        !self.votes(node) && self.members.get(node).is_some_and(|member| !member.watcher)
    }

    /// The members as `/zookeeper/config` lists them, without the version. A lone node has none.
    pub fn server_lines(&self) -> String {
        let mut lines = BTreeMap::new();
        for (node, member) in &self.members {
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
        let voters = vec![Voters::by_majority(members.keys().copied().collect())];
        Self { voters, members, awaited: BTreeSet::new() }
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
            node: self.members.get(node)?,
            role: NodeRole::ReceiveLogs | campaigns,
            is_read_voter: votes,
            is_write_voter: votes,
        })
    }

    fn node_ids(&self) -> Self::Iter {
        self.members.keys().copied().collect::<Vec<_>>().into_iter()
    }

    fn joint_with(&self, goal: &Self) -> Self {
        let mut joint = self.clone();
        joint.voters.extend(goal.voters.iter().cloned());
        joint.members.retain(|node, _| self.votes(node));
        joint.members.extend(goal.members.clone());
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

/// A change of membership. Each first completes any change that a leader left half done.
#[derive(Debug, Clone)]
pub enum Edit {
    Complete,
    /// Adds a node that does not vote yet, or takes a known node's new addresses.
    Admit(NodeId, Member),
    /// Makes a node a voter, in the place of any earlier incarnation of it.
    Promote(NodeId),
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl RaftMembershipEdit<Membership> for Edit {
    type Error = Infallible;

    fn apply(
        self,
        current: &Membership,
        _retain: bool,
    ) -> Result<Membership, MembershipError<NodeId, Infallible>> {
        let mut voters = current.voters.last().map(|last| last.ids.clone()).unwrap_or_default();
        let mut members = current.members.clone();
        match self {
            Self::Admit(node, member) => {
                // The role, zone and priority that the cluster has for this id outrank a config.
                let known = current.with_id(node.id).next().map_or(&member, |(_, known)| known);
                let admitted = Member {
                    peer: member.peer.clone(),
                    client: member.client.clone(),
                    ..known.clone()
                };
                members.retain(|other, _| other.id != node.id || current.votes(other));
                members.insert(node, admitted);
            }
            Self::Promote(node) if current.is_promotable(&node) => {
                voters.retain(|voter| voter.id != node.id);
                voters.insert(node);
            }
            Self::Promote(_) | Self::Complete => {}
        }
        members.retain(|node, _| voters.contains(node) || !current.votes(node));
        let mut awaited = current.awaited.clone();
        awaited.retain(|id| voters.iter().all(|voter| voter.id != *id));
        Ok(Membership { voters: vec![Voters::by_majority(voters)], members, awaited })
    }
}
