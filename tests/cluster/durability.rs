//! No acknowledged write is lost, however the processes end.

use ringkeeper::config::Config;

use crate::harness::{Cluster, Node, Writer, create, read, wait_until};

/// Kills every node under load, several times over, so that recovered logs are recovered again.
async fn survives_kills(size: u32, configure: impl Fn(&mut Config)) -> Cluster {
    let mut cluster = Cluster::start_with(size, configure).await;
    let mut results = Vec::new();
    for round in 0..3 {
        let mut writers = Vec::new();
        for node in cluster.iter() {
            let parent = format!("/round-{round}-node-{}", node.config.id);
            writers.push(Writer::start(node.client().await, &parent).await);
        }
        for writer in &writers {
            writer.advance(1_200 / writers.len()).await;
        }

        cluster.iter_mut().for_each(|node| node.process().signal(libc::SIGKILL));
        cluster.iter_mut().for_each(Node::kill);
        for writer in writers {
            results.push(writer.fail().await);
        }
        cluster.start_stopped().await;
    }
    for node in cluster.iter() {
        let client = node.client().await;
        for written in &results {
            written.verify(&client).await;
        }
    }
    cluster
}

#[tokio::test]
async fn a_lone_node_survives_kill_9_under_load() {
    survives_kills(1, |_| {}).await;
}

#[tokio::test]
async fn three_nodes_survive_kill_9_of_all_under_load() {
    survives_kills(3, |_| {}).await;
}

#[tokio::test]
async fn a_node_survives_kill_9_while_it_takes_snapshots() {
    let cluster = survives_kills(1, |config| config.storage.snapshot_log_mib = 1).await;
    let taken = async || cluster[0].figure("lgif", "last_snapshot_idx").await > 0;
    wait_until("a snapshot that nobody asked for", taken).await;
}

#[tokio::test]
async fn a_compressed_log_in_its_own_folder_survives_kill_9() {
    let cluster = survives_kills(1, |config| {
        config.storage.compress = true;
        config.log_dir = Some("log-disk".into());
    })
    .await;
    assert!(cluster.sandbox.path("log-disk").read_dir().unwrap().count() > 0);
}

#[tokio::test]
async fn sigterm_and_sigint_end_a_node_cleanly() {
    let mut cluster = Cluster::start(1).await;
    let node = &mut cluster[0];
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let path = format!("/before-{signal}");
        create(&node.client().await, &path, b"kept").await;
        node.process().signal(signal);
        assert!(node.process().exit().await.success());
        node.start().await;
        assert_eq!(read(&node.client().await, &path).await.unwrap(), b"kept");
    }
}
