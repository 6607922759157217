//! Changes of membership under load lose no write, no connection and no session.

use std::collections::BTreeSet;

use super::*;
use crate::harness::{Writer, create, read};

#[tokio::test]
async fn one_node_grows_to_three_and_five_and_shrinks_to_three_without_its_leader() {
    let mut cluster = with_spares(1, 5).await;
    found(&mut cluster, 1).await;
    let lodger = Lodger::arrive(&cluster).await;
    let first = Writer::start(cluster[0].client().await, "/first").await;
    first.advance(100).await;
    cluster[0].word("csnp").await;

    for place in [1, 2] {
        add(&cluster[0], &cluster[place], "").await;
    }
    await_voters(&cluster[0], &[1, 2, 3]).await;
    first.advance(100).await;
    let first = first.finish().await;
    cluster[2].serving().await;
    let second = Writer::start(cluster[2].client().await, "/second").await;
    for place in [3, 4] {
        add(&cluster[2], &cluster[place], "").await;
    }
    let grown = await_voters(&cluster[2], &[1, 2, 3, 4, 5]).await;
    assert_eq!(String::from_iter(grown.nodes.iter().map(|node| &*node.tag)), "ABCDE");
    assert_eq!((grown.survives_failures, grown.commit_quorum), (2, 3));
    second.advance(100).await;

    act(&cluster[2], "DELETE /admin/cluster/node?id=B").await;
    act(&cluster[2], "POST /admin/cluster/reelect?id=1").await;
    let shrunk = act(&cluster[0], "DELETE /admin/cluster/node?id=1").await;
    assert_eq!(ids_of(&shrunk, Kind::Member), [3, 4, 5]);
    for place in [0, 1] {
        await_passive(&cluster[place]).await;
    }
    second.advance(100).await;

    // The log that an empty node 1 is sent may begin with a cluster of node 1 alone.
    replace_disk(&mut cluster[0]);
    cluster[0].config.passive = true;
    launch(&mut cluster[0]).await;
    add(&cluster[2], &cluster[0], "").await;
    assert_eq!(cluster[0].serving().await, "follower");
    second.advance(100).await;

    let second = second.finish().await;
    lodger.verify().await;
    for place in [0, 4] {
        let client = cluster[place].client().await;
        first.verify(&client).await;
        second.verify(&client).await;
    }
}

#[tokio::test]
async fn a_rolling_restart_keeps_every_change_whatever_the_configs_say() {
    let mut cluster = with_spares(3, 4).await;
    found(&mut cluster, 3).await;
    add(&cluster[0], &cluster[3], "&watcher=true&tag=W&zone=far").await;
    act(&cluster[0], "PATCH /admin/cluster/node?id=2&zone=near&tag=TWO&priority=0").await;
    act(&cluster[0], "PUT /admin/cluster/preferred-zone?zone=near").await;
    act(&cluster[0], "POST /admin/cluster/promote?id=W").await;
    await_voters(&cluster[0], &[1, 2, 3, 4]).await;
    let before = act(&cluster[0], "POST /admin/cluster/demote?id=3").await;
    let lodger = Lodger::arrive(&cluster).await;

    let mut written = Vec::new();
    for (places, host) in [([0, 1], 3), ([2, 3], 0)] {
        cluster[host].serving().await;
        let writer = Writer::start(cluster[host].client().await, &format!("/via-{host}")).await;
        for place in places {
            cluster[place].process().signal(libc::SIGTERM);
            assert!(cluster[place].process().exit().await.success());
            writer.advance(100).await;
            cluster[place].start().await;
        }
        written.push(writer.finish().await);
    }

    let shape = |topology: Topology| {
        let nodes = topology.nodes.into_iter().map(|it| (it.kind, it.tag, it.zone, it.priority));
        (Vec::from_iter(nodes), topology.preferred_zone, topology.config)
    };
    assert_eq!(shape(await_voters(&cluster[2], &[1, 2, 4]).await), shape(before));
    assert_eq!(cluster[2].mode().await.unwrap(), "observer");
    lodger.verify().await;
    for written in written {
        written.verify(&cluster[2].client().await).await;
    }
}

#[tokio::test]
async fn a_node_keeps_its_clients_while_it_is_demoted_and_promoted() {
    let cluster = Cluster::start(3).await;
    let (leader, _) = cluster.roles().await;
    let (node, id) = (&cluster[leader], leader + 1);
    let writer = Writer::start(node.client().await, "/w").await;
    for (action, mode) in [("demote", "observer"), ("promote", "follower")] {
        act(node, &format!("POST /admin/cluster/{action}?id={id}")).await;
        wait_until(mode, async || node.mode().await.unwrap() == mode).await;
        writer.advance(100).await;
    }
    writer.finish().await.verify(&node.client().await).await;
}

#[tokio::test]
async fn a_removed_node_stays_out_until_it_is_added_again() {
    let mut cluster = with_spares(3, 4).await;
    found(&mut cluster, 3).await;
    add(&cluster[0], &cluster[3], "").await;
    await_voters(&cluster[0], &[1, 2, 3, 4]).await;
    cluster[3].serving().await;

    // One is in the others' configs. The other is away, and its leader has changed on its return.
    cluster[3].kill();
    act(&cluster[0], "DELETE /admin/cluster/node?id=4").await;
    act(&cluster[0], "DELETE /admin/cluster/node?id=3").await;
    act(&cluster[0], "POST /admin/cluster/reelect").await;
    create(&cluster[0].client().await, "/meanwhile", b"1").await;
    await_passive(&cluster[2]).await;
    for place in [2, 3] {
        launch(&mut cluster[place]).await;
        cluster[place].process().logs("was removed").await;
        await_passive(&cluster[place]).await;
    }
    replace_disk(&mut cluster[2]);
    cluster[2].spawn().logs("was removed").await;
    assert_eq!(topology(&cluster[0]).await.nodes.len(), 2);

    for place in [2, 3] {
        add(&cluster[1], &cluster[place], "").await;
        assert_eq!(cluster[place].serving().await, "follower");
        assert_eq!(read(&cluster[place].client().await, "/meanwhile").await.unwrap(), b"1");
    }
    await_voters(&cluster[3], &[1, 2, 3, 4]).await;
}

#[tokio::test]
async fn a_limit_on_cores_changes_the_number_of_core_threads() {
    let mut cluster = with_spares(2, 3).await;
    found(&mut cluster, 2).await;
    let all = cluster[2].config.core_plan().unwrap().len();
    assert_eq!(core_threads(&mut cluster[2]), all);

    add(&cluster[0], &cluster[2], "&maxUtilizedCores=1").await;
    wait_until("one core", async || core_threads(&mut cluster[2]) == 1).await;
    cluster[2].serving().await;
    launch(&mut cluster[2]).await;
    wait_until("one core after a restart", async || core_threads(&mut cluster[2]) == 1).await;
    cluster[2].serving().await;

    act(&cluster[0], "PATCH /admin/cluster/node?id=3&maxUtilizedCores=0").await;
    wait_until("every core", async || core_threads(&mut cluster[2]) == all).await;
    cluster[2].serving().await;
}

/// Helper threads inherit their core's name, so each name counts once.
fn core_threads(node: &mut Node) -> usize {
    let threads = fs::read_dir(format!("/proc/{}/task", node.process().id())).unwrap().flatten();
    let names = threads.filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok());
    BTreeSet::from_iter(names.filter(|name| name.starts_with("core-"))).len()
}
