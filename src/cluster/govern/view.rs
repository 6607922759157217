//! The topology, as this node knows it.

use std::collections::{BTreeMap, BTreeSet};

use openraft::ServerState;

use crate::cluster::raft::membership::{Member, Membership, NodeId};
use crate::cluster::{Replica, formation};
use crate::topology::{CONFIG_PATH, Kind, Node, Standing, Topology};

pub fn is_passive(replica: &Replica) -> bool {
    // A founder notes its cluster only once it leads it.
    let is_new = replica.identity().cluster.is_none() && replica.leader.get().is_none();
    is_new || replica.is_removed.get()
}

pub fn topology(replica: &Replica) -> Topology {
    let metrics = replica.metrics();
    if is_passive(replica) {
        let own = describe(replica.node, &formation::own_member(&replica.config), false);
        let nodes = vec![Node { state: Standing::Passive, ..own }];
        return Topology {
            term: metrics.current_term,
            nodes,
            notes: vec!["this node is in no cluster, and waits to be added to one".into()],
            ..resilience(&Membership::default())
        };
    }
    let membership = metrics.membership_config.membership();
    let reachable = replica.reachable();
    let leads = metrics.state == ServerState::Leader
        && reachable.iter().filter(|node| membership.votes(node)).count()
            >= membership.voters().commit_quorum;
    let has_begun =
        metrics.last_applied.is_some_and(|at| at.leader_id.term == metrics.current_term);

    // Of two incarnations, the one that does not vote yet is the one that lives.
    let mut members: Vec<_> = membership.members().iter().collect();
    members.sort_by_key(|(node, _)| !membership.votes(node));
    let nodes = members.into_iter().map(|(&node, member)| {
        let mut described = describe(node, member, membership.votes(&node));
        if leads {
            let matched = metrics.replication.as_ref().and_then(|all| *all.get(&node)?);
            let last = metrics.last_log_index.unwrap_or_default();
            described.lag = Some(last.saturating_sub(matched.map_or(0, |at| at.index)));
            described.reachable = Some(reachable.contains(&node));
        }
        described.state = match node == replica.node {
            true if leads && has_begun => Standing::Leader,
            true if leads => Standing::LeaderElect,
            true if membership.may_lead(&node) => Standing::Candidate,
            _ => Standing::Follower,
        };
        (node.id, described)
    });
    Topology {
        leader: leads.then_some(replica.node.id),
        term: metrics.current_term,
        nodes: nodes.collect::<BTreeMap<_, _>>().into_values().collect(),
        config: config_text(replica),
        ..resilience(membership)
    }
}

pub fn config_text(replica: &Replica) -> String {
    let state = &replica.machine.image().state;
    let data = state.view(CONFIG_PATH).and_then(|config| config.data);
    String::from_utf8_lossy(data.unwrap_or_default()).into_owned()
}

fn describe(node: NodeId, member: &Member, votes: bool) -> Node {
    let Member { peer, client, zone, priority, watcher, tag, cores_max } = member.clone();
    let kind = match (votes, watcher) {
        (true, _) => Kind::Member,
        (false, true) => Kind::Watcher,
        (false, false) => Kind::Promotable,
    };
    let (id, state, lag, reachable) = (node.id, Standing::Follower, None, None);
    Node { id, kind, state, tag, zone, priority, lag, reachable, peer, client, cores_max }
}

/// The parts of a topology that follow from the membership alone.
fn resilience(membership: &Membership) -> Topology {
    let voters = membership.voters();
    let members: Vec<&Member> = voters.ids.iter().map(|node| &membership.members()[node]).collect();
    let leaders = members.iter().filter(|member| member.priority > 0).count();
    let survives_failures = (members.len() - voters.needed()).min(leaders.saturating_sub(1));

    let zones: BTreeSet<_> =
        membership.members().values().filter_map(|it| it.zone.clone()).collect();
    let (survives_zones, vital): (Vec<_>, Vec<_>) = zones.into_iter().partition(|zone| {
        let mut left = members.iter().filter(|member| member.zone.as_ref() != Some(zone));
        left.clone().count() >= voters.needed() && left.any(|member| member.priority > 0)
    });

    let stops = |zone| format!("losing the zone {zone:?} stops the cluster");
    let mut notes: Vec<String> = vital.iter().map(stops).collect();
    let count = members.len();
    if count > 0 && count.is_multiple_of(2) && membership.roster.quorum_sizes.is_none() {
        let fewer = count - 1;
        notes.push(format!(
            "an even number of voters adds nothing: {count} survive as much as {fewer}"
        ));
    }
    Topology {
        leader: None,
        term: 0,
        nodes: Vec::new(),
        preferred_zone: membership.roster.preferred_zone.clone(),
        election_quorum: voters.election_quorum,
        commit_quorum: voters.commit_quorum,
        survives_failures,
        survives_zones,
        notes,
        config: String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_zones(zones: &str) -> Topology {
        let member =
            |zone: char| Member { zone: Some(zone.into()), priority: 1, ..Member::default() };
        let members: BTreeMap<_, _> =
            (1..).map(NodeId::from).zip(zones.chars().map(member)).collect();
        resilience(&members.into())
    }

    #[test]
    fn five_voters_in_three_zones_survive_any_one_zone() {
        let topology = in_zones("aabbc");
        assert_eq!(topology.survives_failures, 2);
        assert_eq!(topology.survives_zones, ["a", "b", "c"]);
        assert!(topology.notes.is_empty());
    }

    #[test]
    fn a_vital_zone_and_an_even_count_are_pointed_out() {
        let topology = in_zones("aabc");
        assert_eq!(topology.survives_failures, 1);
        assert_eq!(topology.survives_zones, ["b", "c"]);
        let notes = [
            "losing the zone \"a\" stops the cluster",
            "an even number of voters adds nothing: 4 survive as much as 3",
        ];
        assert_eq!(topology.notes, notes);
    }
}
