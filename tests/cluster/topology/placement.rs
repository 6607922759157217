//! Where the leader is: priorities, zones, and moving it on purpose.

use ringkeeper::config::Config;

use super::*;
use crate::harness::{Link, Links, Writer};

#[tokio::test]
async fn a_planned_change_of_leader_drops_no_connection() {
    let words = |config: &mut Config| config.clients.words = vec!["*".into()];
    let cluster = Cluster::start_with(3, words).await;
    let mut writers = Vec::new();
    for node in cluster.iter() {
        writers.push(Writer::start(node.client().await, &format!("/{}", node.config.id)).await);
    }

    assert_eq!(act(&cluster[0], "POST /admin/cluster/reelect?id=B").await.leader, Some(2));
    assert_ne!(act(&cluster[0], "POST /admin/cluster/reelect").await.leader.unwrap(), 2);
    assert_eq!(cluster[1].word("rqld").await, "Sent leadership request to leader.");
    await_leader(&cluster[0], 2).await;
    wait_until("its mode", async || cluster[1].mode().await.unwrap() == "leader").await;
    assert_eq!(cluster[1].word("ydld").await, "Sent yield leadership request to leader.");
    await_topology(&cluster[0], "a successor", |it| it.leader.is_some_and(|id| id != 2)).await;

    act(&cluster[0], "PATCH /admin/cluster/node?id=2&priority=0").await;
    assert_eq!(cluster[1].word("rqld").await, "Failed to send leadership request to leader.");
    for writer in writers {
        writer.advance(100).await;
        writer.finish().await.verify(&cluster[0].client().await).await;
    }
}

#[tokio::test]
async fn priority_0_never_leads_and_the_highest_gets_leadership_back() {
    let mut cluster = Cluster::start_with(3, |config| {
        for (member, priority) in config.members.iter_mut().zip([0, 1, 5]) {
            member.priority = priority;
        }
    })
    .await;
    await_leader(&cluster[0], 3).await;
    cluster[0].process().logs("Follower").await;
    let terms_led = |node: &mut Node| node.process().log().matches("elected leader").count();
    let while_founding = terms_led(&mut cluster[0]);

    // Node 1 is first in every order but that of priority.
    cluster[2].kill();
    await_leader(&cluster[0], 2).await;
    refused(&cluster[0], "POST /admin/cluster/reelect", 409, "no other voter").await;
    refused(&cluster[0], "PATCH /admin/cluster/node?id=2&priority=0", 409, "above 0").await;
    cluster[2].start().await;
    await_leader(&cluster[0], 3).await;

    act(&cluster[0], "PATCH /admin/cluster/node?id=3&priority=0").await;
    await_leader(&cluster[0], 2).await;
    assert_eq!(terms_led(&mut cluster[0]), while_founding);
}

#[tokio::test]
async fn five_voters_in_three_distant_zones_survive_the_loss_of_any_one() {
    const ZONES: [(&str, &[usize]); 3] = [("a", &[0, 1]), ("b", &[2, 3]), ("c", &[4])];
    let mut cluster = Cluster::new(5).await;
    for node in cluster.iter_mut() {
        node.config.cluster.preferred_zone = Some("a".into());
        for (zone, places) in ZONES {
            places.iter().for_each(|place| node.config.members[*place].zone = Some(zone.into()));
        }
    }
    let links = Links::insert(&mut cluster);
    let distance = Link::Delay(Duration::from_millis(30));
    ZONES.iter().for_each(|(_, places)| links.isolate(places, distance));
    cluster.start_stopped().await;
    let calm = await_voters(&cluster[4], &[1, 2, 3, 4, 5]).await;
    assert_eq!(calm.survives_zones, ["a", "b", "c"]);
    let in_a = |topology: &Topology| matches!(topology.leader, Some(1 | 2));

    let mut written = Vec::new();
    for (lost, host) in [(2, 2), (1, 4), (0, 2)] {
        let (zone, places) = ZONES[lost];
        let writer = Writer::start(cluster[host].client().await, &format!("/{zone}")).await;
        writer.advance(64).await;
        links.isolate(places, Link::BlackHole);
        let during = await_topology(&cluster[host], "a leader that misses the zone", |it| {
            places.iter().all(|place| it.nodes[*place].reachable == Some(false))
        });
        let during = during.await;
        assert_eq!(in_a(&during), zone != "a");
        assert_eq!(during.term == calm.term, zone != "a", "only the leader's loss is an election");
        writer.advance(64).await;
        written.push(writer.finish().await);
        links.isolate(places, distance);
        await_voters(&cluster[host], &[1, 2, 3, 4, 5]).await;
        cluster.start_stopped().await;
    }
    await_topology(&cluster[4], "the leader to return to its zone", in_a).await;
    for written in written {
        written.verify(&cluster[0].client().await).await;
    }
}

#[tokio::test]
async fn a_small_commit_quorum_goes_on_with_two_of_four() {
    let mut cluster = Cluster::start(4).await;
    act(&cluster[0], "POST /admin/cluster/reelect?id=1").await;
    let chosen = act(&cluster[1], "PUT /admin/cluster/quorums?election=3&commit=2").await;
    assert_eq!((chosen.election_quorum, chosen.commit_quorum), (3, 2));
    let writer = Writer::start(cluster[1].client().await, "/w").await;
    cluster[2].kill();
    cluster[3].kill();
    refused(&cluster[0], "POST /admin/cluster/reelect", 409, "would lose its quorum").await;
    writer.advance(100).await;
    writer.finish().await.verify(&cluster[0].client().await).await;
}
