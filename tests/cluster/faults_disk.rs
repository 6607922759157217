//! A file system that fills up, and has room again later.

use ringkeeper::runtime::fs::SECTOR_BYTES;

use crate::harness::raw::Request;
use crate::harness::{
    Cluster, Link, Links, Node, SmallDisk, Writer, assert_mentions, read, wait_until,
};

async fn start(size: u32) -> (Cluster, Vec<SmallDisk>) {
    let mut cluster = Cluster::new(size).await;
    let disks = start_on_small_disks(&mut cluster).await;
    (cluster, disks)
}

async fn start_on_small_disks(cluster: &mut Cluster) -> Vec<SmallDisk> {
    let disks = cluster.iter_mut().map(SmallDisk::spawn).collect();
    cluster.start_stopped().await;
    disks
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

/// Given the places of the leader and of a follower: whose disk fills, and who has the client.
type Casting = fn(usize, usize) -> (usize, usize);
const LEADER: Casting = |leader, follower| (leader, follower);
const FOLLOWER: Casting = |leader, follower| (follower, leader);

async fn a_log_finds_no_room(casting: Casting) {
    let (mut cluster, disks) = start(3).await;
    let (leader, [follower, _]) = cluster.roles().await;
    let (full, sound) = casting(leader, follower);
    let writer = Writer::start(cluster[sound].client().await, "/w").await;

    disks[full].fill();
    steps_aside(&mut cluster[full]).await;
    writer.advance(100).await;
    let written = writer.finish().await;

    disks[full].free();
    cluster.roles().await;
    written.verify(&cluster[full].client().await).await;
}

#[tokio::test]
async fn a_leader_whose_log_finds_no_room_gives_way_and_returns() {
    a_log_finds_no_room(LEADER).await;
}

#[tokio::test]
async fn a_follower_whose_log_finds_no_room_steps_aside_and_returns() {
    a_log_finds_no_room(FOLLOWER).await;
}

async fn a_snapshot_finds_no_room(casting: Casting) {
    let (mut cluster, disks) = start(3).await;
    let (leader, [follower, _]) = cluster.roles().await;
    let (full, sound) = casting(leader, follower);
    let last_good = cluster[full].snapshot().await;
    let writer = Writer::start(cluster[sound].client().await, "/w").await;
    writer.advance(10).await;
    let written = writer.finish().await;

    disks[full].fill();
    cluster[full].word("csnp").await;
    steps_aside(&mut cluster[full]).await;

    disks[full].free();
    cluster.roles().await;
    assert_eq!(cluster[full].figure("lgif", "last_snapshot_idx").await, last_good);
    written.verify(&cluster[full].client().await).await;
}

#[tokio::test]
async fn a_leader_whose_snapshot_finds_no_room_keeps_its_last_one() {
    a_snapshot_finds_no_room(LEADER).await;
}

#[tokio::test]
async fn a_follower_whose_snapshot_finds_no_room_keeps_its_last_one() {
    a_snapshot_finds_no_room(FOLLOWER).await;
}

/// The truncation is among its first writes after the new vote, and the room ends at each in turn.
#[tokio::test]
async fn a_deposed_leader_with_no_room_to_truncate_its_log_ends_with_the_others_history() {
    for spare_sectors in 0..3 {
        let mut cluster = Cluster::new(3).await;
        let links = Links::insert(&mut cluster);
        let disks = start_on_small_disks(&mut cluster).await;
        let (leader, [follower, _]) = cluster.roles().await;
        let mut stranded = cluster[leader].raw_client().await;
        let client = cluster[follower].client().await;

        links.isolate(&[leader], Link::Cut);
        stranded.send([Request::create("/abandoned", b"")]).await;
        stranded.closed().await;
        // Only now, so that the log is still in its first segment, whose every write needs room.
        let writer = Writer::start(client, "/w").await;
        writer.advance(10).await;
        disks[leader].fill_but_for(spare_sectors * SECTOR_BYTES as u64);
        links.heal();
        steps_aside(&mut cluster[leader]).await;
        let written = writer.finish().await;

        disks[leader].free();
        cluster.roles().await;
        let (deposed, other) = (cluster[leader].client().await, cluster[follower].client().await);
        written.verify(&deposed).await;
        assert_eq!(read(&deposed, "/abandoned").await, read(&other, "/abandoned").await);
    }
}
