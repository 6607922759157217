//! Links between nodes that close, fall silent, lag or lie.

use std::time::Duration;

use crate::harness::{Cluster, Link, Links, Writer, wait_until};

async fn start() -> (Cluster, Links) {
    let mut cluster = Cluster::new(3).await;
    let links = Links::insert(&mut cluster);
    cluster.start_stopped().await;
    (cluster, links)
}

/// A follower's client writes on through `fault`, which is given the leader's place.
async fn the_others_go_on_without_the_leader(fault: impl Fn(&Links, usize)) {
    let (cluster, links) = start().await;
    let (leader, [follower, _]) = cluster.roles().await;
    let writer = Writer::start(cluster[follower].client().await, "/w").await;
    writer.advance(100).await;

    fault(&links, leader);
    writer.advance(100).await;
    let written = writer.finish().await;
    wait_until("the leader to give up", async || cluster[leader].mode().await.is_none()).await;

    links.heal();
    cluster.roles().await;
    written.verify(&cluster[leader].client().await).await;
}

#[tokio::test]
async fn a_leader_that_is_cut_off_is_replaced() {
    the_others_go_on_without_the_leader(|links, leader| links.isolate(&[leader], Link::Cut)).await;
}

/// Its heartbeats still arrive, so the followers have no reason of their own to elect another.
#[tokio::test]
async fn a_leader_that_hears_nobody_is_replaced() {
    the_others_go_on_without_the_leader(|links, leader| {
        (0..3).for_each(|other| links.set(other, leader, Link::BlackHole));
    })
    .await;
}

#[tokio::test]
async fn a_corrupt_byte_costs_only_a_connection() {
    const IN_THE_LENGTH: usize = 3;
    const IN_A_VALUE: usize = 500;

    let (mut cluster, links) = start().await;
    let (leader, [follower, _]) = cluster.roles().await;
    links.isolate(&[leader], Link::Delay(Duration::from_millis(2)));
    let writer = Writer::start(cluster[follower].client().await, "/w").await;
    for (from, to) in [(leader, follower), (follower, leader)] {
        links.corrupt(from, to, IN_THE_LENGTH).await;
        writer.advance(100).await;
        links.corrupt(from, to, IN_A_VALUE).await;
        writer.advance(100).await;
        cluster[to].process().logs("a frame is damaged").await;
    }
    let written = writer.finish().await;
    for node in cluster.iter() {
        written.verify(&node.client().await).await;
    }
}
