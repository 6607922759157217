//! Nodes that come back without their data, or at another address.

use super::*;
use crate::harness::{Writer, create, read};

/// Node 1 began alone and node 2 passive, so neither config names a node that they could ask.
#[tokio::test]
async fn the_leader_calls_back_nodes_whose_disks_were_replaced() {
    let mut cluster = with_spares(1, 3).await;
    found(&mut cluster, 1).await;
    add(&cluster[0], &cluster[1], "&zone=b&tag=TWO").await;
    add(&cluster[0], &cluster[2], "").await;
    cluster[2].serving().await;
    await_voters(&cluster[0], &[1, 2, 3]).await;
    let lodger = Lodger::arrive(&cluster).await;
    let writer = Writer::start(cluster[2].client().await, "/w").await;

    for place in [1, 0] {
        writer.advance(100).await;
        replace_disk(&mut cluster[place]);
        cluster[place].spawn();
        assert_eq!(cluster[place].serving().await, "follower");
        await_voters(&cluster[2], &[1, 2, 3]).await;
    }
    let second = topology(&cluster[2]).await.nodes.remove(1);
    assert_eq!((&*second.tag, second.zone.as_deref()), ("TWO", Some("b")));

    // Only if both count as voters again can they go on without the third.
    let written = writer.finish().await;
    cluster[2].kill();
    lodger.verify().await;
    written.verify(&cluster[0].client().await).await;
}

#[tokio::test]
async fn an_emptied_voter_does_not_count_until_it_is_refilled() {
    let mut cluster = Cluster::start(3).await;
    let (leader, [emptied, behind]) = cluster.roles().await;
    cluster[behind].kill();
    create(&cluster[leader].client().await, "/on-two-disks", b"1").await;

    replace_disk(&mut cluster[emptied]);
    cluster[leader].kill();
    cluster[behind].spawn();
    cluster[emptied].spawn().logs("a majority of its voters must be up").await;
    for place in [emptied, behind] {
        assert_eq!(cluster[place].mode().await, None);
    }

    cluster.start_stopped().await;
    for node in cluster.iter() {
        assert_eq!(read(&node.client().await, "/on-two-disks").await.unwrap(), b"1");
    }
}

#[tokio::test]
async fn two_empty_nodes_cannot_outvote_the_one_that_holds_the_data() {
    let mut cluster = Cluster::new(3).await;
    let members = std::mem::take(&mut cluster[2].config.members);
    cluster[2].start().await;
    create(&cluster[2].client().await, "/old", b"1").await;

    cluster[0].spawn();
    cluster[1].spawn();
    for place in [0, 1] {
        cluster[place].process().logs("waiting for nodes [3]").await;
        assert_eq!(cluster[place].mode().await, None);
    }

    cluster[2].config.members = members;
    cluster[2].spawn();
    cluster.start_stopped().await;
    await_voters(&cluster[0], &[1, 2, 3]).await;
    assert_eq!(read(&cluster[0].client().await, "/old").await.unwrap(), b"1");
}

#[tokio::test]
async fn the_wrong_node_at_an_address_is_rejected_and_one_at_a_new_address_is_found() {
    let mut cluster = Cluster::new(3).await;
    let right = cluster[0].config.members.clone();
    cluster[0].config.members[1].peer = right[2].peer.clone();
    cluster[0].config.members[2].peer = right[1].peer.clone();
    found(&mut cluster, 0).await;
    cluster[0].process().logs("it is node 3, and we expected node 2").await;
    assert_eq!(cluster[0].mode().await, None);
    cluster[0].config.members = right;
    cluster[0].spawn();
    cluster.start_stopped().await;

    let moved = cluster.sandbox.address();
    cluster[2].config.members[2].peer = moved.clone();
    cluster[2].start().await;
    let topology = await_voters(&cluster[1], &[1, 2, 3]).await;
    assert_eq!(topology.nodes[2].peer, Some(moved.to_string()));
    cluster[0].kill();
    create(&cluster[1].client().await, "/with-the-moved-node", b"").await;
}
