//! The rules of what a membership may become. Nothing here does IO.

use std::collections::BTreeSet;

use crate::cluster::raft::membership::{Member, Membership, NodeId, Roster};
use crate::config::Address;
use crate::limits::{MEMBERS_MAX, ZONE_BYTES_MAX};
use crate::topology::{Name, QuorumSizes, Refusal, Traits, is_tag};

/// What DNS allows.
const HOST_BYTES_MAX: usize = 253;

/// The next membership, while it is being edited.
#[derive(Default)]
pub struct Draft {
    voters: BTreeSet<NodeId>,
    pub roster: Roster,
}

impl Draft {
    /// Completes any change that a leader left half done.
    pub fn of(membership: &Membership) -> Self {
        let (voters, mut roster) = (membership.voters().ids, membership.roster.clone());
        let is_leaving = |node: &NodeId, member: &Member| {
            membership.votes(node) && !voters.contains(node) && !member.watcher
        };
        roster.members.retain(|node, member| !is_leaving(node, member));
        Self { voters, roster }
    }

    pub fn find(&self, name: &Name) -> Result<u32, Refusal> {
        let found = self.roster.members.iter().find(|(node, member)| match name {
            Name::Id(id) => node.id == *id,
            Name::Tag(tag) => member.tag == *tag,
        });
        found.map(|(node, _)| node.id).ok_or_else(|| Refusal::NoSuchNode(name.clone()))
    }

    fn with_id(&mut self, id: u32) -> impl Iterator<Item = &mut Member> {
        let members = self.roster.members.iter_mut();
        members.filter(move |(node, _)| node.id == id).map(|(_, member)| member)
    }

    /// Adds a node that does not vote yet, or takes a known node's new addresses.
    pub fn admit(&mut self, node: NodeId, mut member: Member) {
        // What the cluster has set for this id outranks the node's config.
        if let Some(known) = self.with_id(node.id).next() {
            let client = member.client.or(known.client.clone());
            member = Member { peer: member.peer, client, ..known.clone() };
        } else {
            member.tag = self.free_tag(node.id);
        }
        self.roster.members.retain(|other, _| other.id != node.id || self.voters.contains(other));
        self.roster.members.insert(node, member);
        self.roster.retired.remove(&node.id);
    }

    /// A, B, C and so on. The founding voters take theirs in order of id, whoever comes first.
    fn free_tag(&self, id: u32) -> String {
        let letters = || (b'A'..=b'Z').map(|letter| char::from(letter).to_string());
        let pairs = letters().flat_map(|first| letters().map(move |last| first.clone() + &last));
        let members = &self.roster.members;
        let absent = |other: &&u32| members.keys().all(|node| node.id != **other);
        let awaited = self.roster.awaited.iter().filter(absent);
        let is_founding = self.roster.awaited.contains(&id);
        let ahead = awaited.filter(|other| !is_founding || **other < id).count();
        let mut free =
            letters().chain(pairs).filter(|tag| members.values().all(|it| it.tag != *tag));
        free.nth(ahead).unwrap_or_default()
    }

    /// Makes a node a voter, in the place of any earlier incarnation of it.
    pub fn enfranchise(&mut self, node: NodeId) {
        if self.roster.members.get(&node).is_some_and(|member| !member.watcher) {
            self.roster.members.retain(|other, _| other.id != node.id || *other == node);
            self.voters.retain(|voter| voter.id != node.id);
            self.voters.insert(node);
        }
    }

    /// Lets a node vote: now if it is `ready`, and otherwise once it has caught up.
    pub fn promote(&mut self, id: u32, ready: &[NodeId]) {
        self.set_watcher(id, false);
        if let Some(node) = ready.iter().find(|node| node.id == id && !self.voters.contains(node)) {
            self.enfranchise(*node);
        }
    }

    pub fn voter_count(&self) -> usize {
        self.voters.len()
    }

    pub fn set_watcher(&mut self, id: u32, watcher: bool) {
        self.with_id(id).for_each(|member| member.watcher = watcher);
        if watcher {
            let is_replaced = self.with_id(id).count() > 1;
            let voters = &self.voters;
            self.roster
                .members
                .retain(|node, _| !(is_replaced && node.id == id && voters.contains(node)));
            self.voters.retain(|voter| voter.id != id);
            self.roster.awaited.remove(&id);
        }
    }

    pub fn remove(&mut self, id: u32) {
        if self.with_id(id).count() > 0 {
            self.roster.retired.insert(id);
        }
        self.roster.members.retain(|node, _| node.id != id);
        self.voters.retain(|voter| voter.id != id);
        self.roster.awaited.remove(&id);
    }

    pub fn set_traits(&mut self, id: u32, traits: Traits) -> Result<(), Refusal> {
        if let Some(tag) = &traits.tag {
            if !is_tag(tag) {
                return Err(Refusal::Invalid(format!("a tag is 1 to 4 capitals, unlike {tag:?}")));
            }
            if let Some(other) = self.find(&Name::Tag(tag.clone())).ok().filter(|it| *it != id) {
                return Err(Refusal::Conflict(format!("node {other} has the tag {tag} already")));
            }
        }
        let zone = traits.zone.map(checked_zone).transpose()?;
        let client = traits.client.as_deref().map(checked_address).transpose()?;
        for member in self.with_id(id) {
            member.tag = traits.tag.clone().unwrap_or(member.tag.clone());
            member.zone = zone.clone().unwrap_or(member.zone.clone());
            member.client = client.clone().or(member.client.clone());
            member.priority = traits.priority.unwrap_or(member.priority);
            member.cores_max = traits.cores_max.or(member.cores_max).filter(|cores| *cores > 0);
        }
        Ok(())
    }

    pub fn prefer_zone(&mut self, zone: Option<String>) -> Result<(), Refusal> {
        let zone = checked_zone(zone.unwrap_or_default())?;
        if zone.is_some() && self.roster.members.values().all(|member| member.zone != zone) {
            let zone = zone.unwrap_or_default();
            return Err(Refusal::Conflict(format!("no node is in the zone {zone:?}")));
        }
        self.roster.preferred_zone = zone;
        Ok(())
    }

    pub fn set_quorums(&mut self, sizes: Option<QuorumSizes>) -> Result<(), Refusal> {
        let voters = self.voters.len();
        let fault = sizes.and_then(|QuorumSizes { election, commit }| {
            if commit < 2 {
                Some("a commit needs at least 2 nodes, or one lost disk could lose a write".into())
            } else if election.max(commit) > voters {
                Some(format!("a quorum cannot be larger than the {voters} voters"))
            } else if election + commit <= voters {
                Some(format!("the two quorums must overlap: their sum must exceed {voters}"))
            } else {
                None
            }
        });
        self.roster.quorum_sizes = sizes.map(|sizes| (sizes.election, sizes.commit));
        fault.map(Refusal::Invalid).map_or(Ok(()), Err)
    }

    /// Refuses a membership that the `reachable` nodes could not run.
    pub fn finish(self, reachable: &BTreeSet<NodeId>) -> Result<Membership, Refusal> {
        let goal = self.build()?;
        check_quorum(&goal, reachable).map(|()| goal)
    }

    /// Leaves [`check_quorum`] to the caller.
    pub fn build(mut self) -> Result<Membership, Refusal> {
        if self.roster.members.len() > MEMBERS_MAX {
            return Err(Refusal::Conflict(format!("a cluster has at most {MEMBERS_MAX} nodes")));
        }
        if self.voters.is_empty() {
            return Err(Refusal::NoQuorum("the cluster would have no voter left".into()));
        }
        self.roster.awaited.retain(|id| self.voters.iter().all(|voter| voter.id != *id));
        Ok(Membership::new(self.voters, self.roster))
    }
}

/// Whether the `reachable` nodes could elect a leader and commit, under `goal`.
pub fn check_quorum(goal: &Membership, reachable: &BTreeSet<NodeId>) -> Result<(), Refusal> {
    let voters = goal.voters();
    let up: Vec<_> = voters.ids.intersection(reachable).collect();
    if up.len() < voters.needed() {
        let (count, needed, up) = (voters.ids.len(), voters.needed(), up.len());
        return Err(Refusal::NoQuorum(format!(
            "the cluster would lose its quorum: it would need {needed} of {count} voters, and \
             only {up} of them can be reached"
        )));
    }
    if goal.is_formed() && up.iter().all(|node| goal.members()[*node].priority == 0) {
        return Err(Refusal::NoQuorum("no reachable voter would have a priority above 0".into()));
    }
    Ok(())
}

pub fn checked_address(text: &str) -> Result<String, Refusal> {
    let address = text.parse::<Address>().map_err(|error| Refusal::Invalid(error.to_string()))?;
    if address.host().len() > HOST_BYTES_MAX {
        return Err(Refusal::Invalid(format!("a host's name has at most {HOST_BYTES_MAX} bytes")));
    }
    Ok(address.to_string())
}

fn checked_zone(zone: String) -> Result<Option<String>, Refusal> {
    if zone.len() > ZONE_BYTES_MAX || zone.contains(char::is_control) {
        let rule = format!("a zone is at most {ZONE_BYTES_MAX} bytes of printable text");
        return Err(Refusal::Invalid(rule));
    }
    Ok(Some(zone).filter(|zone| !zone.is_empty()))
}

#[cfg(test)]
mod tests {
    use openraft::membership::{QuorumSet, RaftMembership};

    use super::*;

    fn nodes(ids: &[u64]) -> BTreeSet<NodeId> {
        ids.iter().map(|id| NodeId::from(*id)).collect()
    }

    fn member() -> Member {
        Member { priority: 1, ..Member::default() }
    }

    fn cluster(size: u64) -> Membership {
        let mut draft = Draft::default();
        for node in (1..=size).map(NodeId::from) {
            draft.admit(node, member());
            draft.enfranchise(node);
        }
        draft.finish(&nodes(&[1, 2, 3, 4, 5])).unwrap()
    }

    fn edited(before: &Membership, edit: impl FnOnce(&mut Draft)) -> Membership {
        let mut draft = Draft::of(before);
        edit(&mut draft);
        let everyone = draft.roster.members.keys().copied().collect();
        draft.finish(&everyone).unwrap()
    }

    #[test]
    fn founding_voters_get_tags_in_order_of_id_and_are_awaited() {
        let mut membership = cluster(1);
        membership.roster.awaited = [2, 3].into();
        for node in [3, 2].map(NodeId::from) {
            membership = edited(&membership, |draft| draft.admit(node, member()));
            assert!(!membership.is_formed());
            membership = edited(&membership, |draft| draft.enfranchise(node));
        }
        assert!(membership.is_formed());
        let tags: Vec<_> = membership.members().values().map(|member| &member.tag).collect();
        assert_eq!(tags, ["A", "B", "C"]);
    }

    #[test]
    fn a_new_incarnation_replaces_the_old_voter_through_a_joint_step() {
        let [a, b, old] = [1, 2, 3].map(NodeId::from);
        let new = NodeId { incarnation: 9, ..old };
        let before = edited(&cluster(3), |draft| draft.admit(new, Member::default()));
        assert_eq!(before.voters().ids, [a, b, old].into());
        assert_eq!(before.members()[&new], before.members()[&old]);

        let after = edited(&before, |draft| draft.enfranchise(new));
        assert_eq!(after.node_ids().collect::<Vec<_>>(), [a, b, new]);
        assert!(!before.supports_direct_transition_to(&after));
        let joint = before.joint_with(&after);
        assert!(!joint.write_quorum_set().is_quorum([a, new].iter()));
        assert!(joint.write_quorum_set().is_quorum([a, b].iter()));
    }

    #[test]
    fn another_leader_completes_a_half_done_change() {
        let edits: [fn(&mut Draft); 2] = [|it| it.remove(3), |it| it.set_watcher(3, true)];
        for edit in edits {
            let goal = edited(&cluster(3), edit);
            assert_eq!(edited(&cluster(3).joint_with(&goal), |_| {}), goal);
        }
    }

    #[test]
    fn a_change_that_needs_a_dead_voter_is_refused() {
        let without = |id| {
            let mut draft = Draft::of(&cluster(3));
            draft.remove(id);
            draft.finish(&nodes(&[1, 2]))
        };
        std::assert_matches!(without(2).err(), Some(Refusal::NoQuorum(_)));
        assert_eq!(without(3).unwrap().roster.retired, [3].into());
    }

    #[test]
    fn chosen_quorums_overlap_and_commit_on_two_nodes_at_any_size() {
        let choose = |election, commit| {
            Draft::of(&cluster(5)).set_quorums(Some(QuorumSizes { election, commit })).is_ok()
        };
        assert_eq!(
            [choose(4, 2), choose(3, 2), choose(5, 1), choose(6, 2)],
            [true, false, false, false]
        );

        let mut membership = cluster(5);
        membership.roster.quorum_sizes = Some((2, 4));
        for id in [5, 4, 3] {
            membership = edited(&membership, |draft| draft.remove(id));
            let voters = membership.voters();
            assert!(voters.election_quorum + voters.commit_quorum > voters.ids.len());
            assert!((2..=voters.ids.len()).contains(&voters.commit_quorum));
        }
    }
}
