//! Links between nodes that close, fall silent, lag or lie.

use std::time::Duration;

use crate::harness::raw::{Connection, Hello, Request};
use crate::harness::{Cluster, Link, Links, Writer, create, read, wait_until};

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
        cluster[to].process().logs("is damaged").await;
    }
    let written = writer.finish().await;
    for node in cluster.iter() {
        written.verify(&node.client().await).await;
    }
}

#[tokio::test]
async fn what_a_leader_logged_alone_is_gone_once_it_takes_a_snapshot() {
    let (mut cluster, links) = start().await;
    let (leader, followers) = cluster.roles().await;
    let mut stranded = cluster[leader].raw_client().await;
    let logged = async || cluster[leader].figure("lgif", "last_log_idx").await;
    create(&cluster[followers[0]].client().await, "/before", b"").await;

    links.isolate(&[leader], Link::Cut);
    let before = logged().await;
    stranded.send([Request::create("/abandoned", b"")]).await;
    wait_until("the write to be logged", async || logged().await > before).await;
    stranded.closed().await;
    for follower in followers {
        cluster[follower].trim_log().await;
    }
    // A node that lives on would send the write again.
    cluster[leader].spawn();
    links.heal();

    cluster[leader].process().logs("caught up from the leader's snapshot").await;
    cluster.roles().await;
    for node in cluster.iter() {
        assert_eq!(read(&node.client().await, "/abandoned").await, None);
    }
}

#[tokio::test]
async fn a_client_that_moves_to_a_lagging_follower_does_not_see_the_past() {
    let (cluster, links) = start().await;
    let (leader, [lagging, _]) = cluster.roles().await;
    let (mut first, session) =
        Connection::session(&cluster[leader].address(), Hello::default()).await;
    links.set(leader, lagging, Link::Delay(Duration::from_millis(150)));

    let last_zxid_seen = first.ok(Request::create("/seen", b"new")).await.zxid;
    let hello = Hello { last_zxid_seen, ..session };
    let (mut second, _) = Connection::session(&cluster[lagging].address(), hello).await;
    assert_eq!(second.ok(Request::get("/seen")).await.data(), "new");
}

#[tokio::test]
async fn a_leader_that_thaws_to_old_answers_serves_no_stale_read_after_a_sync() {
    let (mut cluster, links) = start().await;
    let (leader, followers) = cluster.roles().await;
    let mut reader = cluster[leader].raw_client().await;
    reader.ok(Request::create("/value", b"old")).await;
    let mut writer = cluster[followers[0]].raw_client().await;

    // The answers to its last heartbeats arrive only once it is awake again.
    followers.iter().for_each(|&follower| links.set(follower, leader, Link::BlackHole));
    writer.ok(Request::set("/value", b"new")).await;
    cluster[leader].process().signal(libc::SIGSTOP);
    reader.send([Request::sync(), Request::get("/value")]).await;
    cluster[leader].process().signal(libc::SIGCONT);
    links.heal();

    if let (Some(_synced), Some(value)) = (reader.receive().await, reader.receive().await) {
        assert_eq!(value.data(), "new");
    }
}
