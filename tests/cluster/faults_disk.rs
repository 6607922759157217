//! A file system that fills up, and has room again later.

use crate::harness::{Cluster, Node, SmallDisk, Writer, assert_mentions, wait_until};

async fn start(size: u32) -> (Cluster, Vec<SmallDisk>) {
    let mut cluster = Cluster::new(size).await;
    let disks = cluster.iter_mut().map(SmallDisk::spawn).collect();
    cluster.start_stopped().await;
    (cluster, disks)
}

async fn steps_aside(node: &mut Node) {
    node.process().logs("starts again when its disks have room").await;
    assert_mentions(&node.process().log(), &["free some space"]);
    wait_until("the node to stop serving", async || node.mode().await.is_none()).await;
}

#[tokio::test]
async fn a_lone_node_acknowledges_nothing_on_a_full_disk_and_returns_with_the_space() {
    let (mut cluster, disks) = start(1).await;
    let writer = Writer::start(cluster[0].client().await, "/w").await;
    writer.advance(100).await;

    disks[0].fill();
    let written = writer.fail().await;
    steps_aside(&mut cluster[0]).await;

    disks[0].free();
    cluster[0].serving().await;
    written.verify(&cluster[0].client().await).await;
}

#[tokio::test]
async fn a_leader_whose_log_finds_no_room_gives_way_and_returns() {
    let (mut cluster, disks) = start(3).await;
    let (leader, [follower, _]) = cluster.roles().await;
    let writer = Writer::start(cluster[follower].client().await, "/w").await;

    disks[leader].fill();
    steps_aside(&mut cluster[leader]).await;
    writer.advance(100).await;
    let written = writer.finish().await;

    disks[leader].free();
    cluster.roles().await;
    written.verify(&cluster[leader].client().await).await;
}

#[tokio::test]
async fn a_follower_whose_snapshot_finds_no_room_keeps_its_last_one() {
    let (mut cluster, disks) = start(3).await;
    let (leader, [follower, _]) = cluster.roles().await;
    let last_good = cluster[follower].snapshot().await;
    let writer = Writer::start(cluster[leader].client().await, "/w").await;
    writer.advance(10).await;
    let written = writer.finish().await;

    disks[follower].fill();
    cluster[follower].word("csnp").await;
    steps_aside(&mut cluster[follower]).await;

    disks[follower].free();
    cluster.roles().await;
    assert_eq!(cluster[follower].figure("lgif", "last_snapshot_idx").await, last_good);
    written.verify(&cluster[follower].client().await).await;
}
