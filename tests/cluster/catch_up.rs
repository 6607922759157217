//! A node that missed writes gets them back.

use std::fs;

use crate::harness::{Cluster, Writer, create, read};

/// Stops a follower, changes the tree, and checks the follower once it serves again. Returns the
/// index of its snapshot before and after.
async fn catch_up(trim_logs: bool) -> (u64, u64) {
    let mut cluster = Cluster::start(3).await;
    let (leader, [absent, _]) = cluster.roles().await;
    create(&cluster[absent].client().await, "/deleted", b"").await;
    let snapshot_before = cluster[absent].figure("lgif", "last_snapshot_idx").await;
    cluster[absent].kill();

    let client = cluster[leader].client().await;
    client.delete("/deleted", None).await.unwrap();
    let writer = Writer::start(client, "/missed").await;
    writer.advance(1_500).await;
    let written = writer.finish().await;
    if trim_logs {
        for node in cluster.iter().filter(|node| node.is_started()) {
            node.trim_log().await;
        }
    }

    // The second start is from what the first one stored.
    for _ in 0..2 {
        cluster[absent].start().await;
        let client = cluster[absent].client().await;
        assert_eq!(client.check_stat("/deleted").await.unwrap(), None);
        written.verify(&client).await;
    }
    (snapshot_before, cluster[absent].figure("lgif", "last_snapshot_idx").await)
}

#[tokio::test]
async fn a_follower_catches_up_from_the_log() {
    let (before, after) = catch_up(false).await;
    assert_eq!(before, after, "a snapshot was sent though the log was there");
}

#[tokio::test]
async fn a_follower_catches_up_from_a_snapshot() {
    let (before, after) = catch_up(true).await;
    assert!(after > before);
}

/// The lowest id is the one that founds a new cluster, which it must not do here.
#[tokio::test]
async fn an_emptied_node_rejoins_and_votes_again() {
    let mut cluster = Cluster::start(3).await;
    create(&cluster.client().await, "/old", b"old").await;

    for emptied in [0, 2] {
        cluster[emptied].kill();
        fs::remove_dir_all(&cluster[emptied].config.data_dir).unwrap();
        cluster[emptied].start().await;
        cluster.roles().await;
        let client = cluster[emptied].client().await;
        assert_eq!(read(&client, "/old").await.unwrap(), b"old");
    }

    // Only the two that were emptied remain to make a quorum.
    let client = cluster[0].client().await;
    cluster[1].kill();
    create(&client, "/new", b"new").await;
    assert_eq!(read(&cluster[2].client().await, "/new").await.unwrap(), b"new");
}

#[tokio::test]
async fn a_watcher_serves_clients_but_is_not_needed_for_a_quorum() {
    let mut cluster = Cluster::start_with(2, |config| config.members[1].watcher = true).await;
    assert_eq!(cluster[1].serving().await, "observer");
    create(&cluster[1].client().await, "/through-watcher", b"").await;

    cluster[1].kill();
    create(&cluster[0].client().await, "/alone", b"1").await;

    cluster[1].start().await;
    assert_eq!(read(&cluster[1].client().await, "/alone").await.unwrap(), b"1");
}
