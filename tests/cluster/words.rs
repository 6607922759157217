//! The four-letter words that health checks and dashboards parse.

use crate::harness::{Cluster, EPHEMERAL, ask, assert_mentions, create, wait_until};

#[tokio::test]
async fn ruok_srvr_and_mntr_describe_a_lone_node() {
    let cluster = Cluster::start(1).await;
    let node = &cluster[0];
    assert_eq!(node.word("ruok").await, "imok");
    assert_eq!(node.word("isro").await, "rw");
    let nodes_before = node.figure("mntr", "zk_znode_count").await;

    let client = node.client().await;
    create(&client, "/a", b"").await;
    let (stat, _) = client.create("/b", b"", &EPHEMERAL).await.unwrap();
    let _watch = client.get_and_watch_data("/a").await.unwrap();

    for (key, expected) in [
        ("zk_znode_count", nodes_before + 2),
        ("zk_ephemerals_count", 1),
        ("zk_watch_count", 1),
        ("zk_global_sessions", 1),
    ] {
        wait_until(key, async || node.figure("mntr", key).await == expected).await;
    }
    assert_mentions(&node.word("mntr").await, &["zk_server_state\tstandalone\n"]);
    let srvr = node.word("srvr").await;
    assert!(srvr.starts_with("Zookeeper version: 3.9."), "{srvr}");
    let zxid = format!("\nZxid: {:#x}\n", stat.czxid);
    let count = format!("\nNode count: {}\n", nodes_before + 2);
    assert_mentions(&srvr, &[&zxid, "\nMode: standalone\n", &count]);
}

#[tokio::test]
async fn the_leader_counts_its_followers() {
    let mut cluster = Cluster::start(3).await;
    let (leader, [follower, _]) = cluster.roles().await;
    assert_mentions(&cluster[follower].word("mntr").await, &["zk_server_state\tfollower\n"]);
    for synced in [2, 1] {
        let expected = format!("zk_synced_followers\t{synced}\n");
        wait_until(&expected, async || cluster[leader].word("mntr").await.contains(&expected))
            .await;
        cluster[follower].kill();
    }
}

#[tokio::test]
async fn words_that_reveal_sessions_need_the_whitelist() {
    let cluster = Cluster::start_with(1, |config| config.clients.words = vec!["cons".into()]).await;
    let client = cluster[0].client().await;
    assert_mentions(
        &cluster[0].word("cons").await,
        &[&format!("sid={:#x}", client.session_id().0)],
    );
    for word in ["dump", "wchc", "csnp"] {
        let refusal = format!("{word} is not executed because it is not in the whitelist.\n");
        assert_eq!(cluster[0].word(word).await, refusal);
    }
}

#[tokio::test]
async fn a_node_that_waits_for_its_peers_is_alive_but_not_serving() {
    let mut cluster = Cluster::new(3).await;
    let node = &mut cluster[0];
    node.spawn();
    let answers = async || ask(&node.address(), "ruok").await.is_ok();
    wait_until("the client port", answers).await;
    assert_eq!(node.word("ruok").await, "imok");
    assert_eq!(
        node.word("srvr").await,
        "This ZooKeeper instance is not currently serving requests\n"
    );
}
