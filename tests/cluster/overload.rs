//! More than a node has room for, and a stop in the middle of it.

use std::fs;

use crate::harness::raw::{Connection, OK, Request, int, sized};
use crate::harness::{Cluster, Node, read, wait_until};

const LARGE_BYTES: usize = 1_000_000;
const QUOTA_EXCEEDED: i32 = -125;

fn status_bytes(node: &mut Node, key: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", node.process().id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

fn list(path: &str) -> Request {
    Request(8, [sized(path.as_bytes()), vec![0]].concat())
}

fn delete(path: &str) -> Request {
    Request(2, [sized(path.as_bytes()), int(-1)].concat())
}

fn multi_read(steps: impl Iterator<Item = Request>) -> Request {
    let step = |Request(opcode, body)| [int(opcode), vec![0], int(-1), body].concat();
    Request(22, steps.flat_map(step).chain([int(-1), vec![1], int(-1)].concat()).collect())
}

#[tokio::test]
async fn clients_that_never_read_large_replies_cost_little_and_starve_nobody() {
    // Within the usual soft limit on this process's open files.
    const DEAF: usize = 600;
    let mut cluster = Cluster::start(1).await;
    let node = &mut cluster[0];
    let mut healthy = node.raw_client().await;
    healthy.ok(Request::create("/large", &vec![7; LARGE_BYTES])).await;
    for child in 0..100 {
        healthy.ok(Request::create(&format!("/large/{child:010000}"), b"")).await;
    }
    let mut deaf = Vec::new();
    for _ in 0..DEAF {
        deaf.push(node.raw_client().await);
    }
    let before = status_bytes(node, "VmRSS:");
    let received = node.figure("mntr", "zk_packets_received").await;

    let request = |kind| match kind % 3 {
        0 => Request::get("/large"),
        1 => list("/large"),
        _ => multi_read((0..100).map(|_| Request::get("/large"))),
    };
    for (kind, client) in deaf.iter_mut().enumerate() {
        client.send((0..20).map(|_| request(kind))).await;
    }
    // The more this reads, the longer it takes its turn after the others.
    healthy.ok(multi_read((0..120).map(|_| Request::get("/large")))).await;
    assert!(node.figure("mntr", "zk_packets_received").await > received + DEAF as u64);
    assert_eq!(healthy.ok(Request::get("/large")).await.data(), vec![7; LARGE_BYTES]);
    healthy.ok(Request::create("/small", b"")).await;

    node.process().logs("it has read none of a large reply").await;
    let growth = status_bytes(node, "VmHWM:") - before;
    assert!(growth < 200_000_000, "the node grew by {growth} bytes");
}

#[tokio::test]
async fn a_full_node_goes_on_with_snapshots_and_takes_writes_again_after_deletes() {
    let mut cluster = Cluster::start_with(1, |config| config.clients.memory_mib = Some(2)).await;
    let node = &mut cluster[0];
    let mut client = node.raw_client().await;
    let large = |path| Request::create(path, &vec![7; LARGE_BYTES]);
    for path in ["/a", "/b", "/c"] {
        client.ok(large(path)).await;
    }
    assert_eq!(client.call(large("/d")).await.error, QUOTA_EXCEEDED);
    node.process().logs("used up clients.memory_mib (2)").await;

    node.word("csnp").await;
    wait_until("a snapshot", async || node.figure("lgif", "last_snapshot_idx").await > 0).await;
    assert_eq!(client.ok(Request::get("/a")).await.data().len(), LARGE_BYTES);
    client.ok(delete("/a")).await;
    client.ok(large("/d")).await;
}

/// Such a close is applied on another thread, in the middle of an entry.
#[tokio::test]
async fn a_session_with_very_many_ephemerals_ends_in_its_place_on_every_node() {
    const EPHEMERALS: usize = 5000;
    let cluster = Cluster::start(3).await;
    let (leader, [follower, _]) = cluster.roles().await;
    let mut owner = cluster[follower].raw_client().await;
    owner.send((0..EPHEMERALS).map(|n| Request::create_ephemeral(&format!("/{n}")))).await;
    for _ in 0..EPHEMERALS {
        assert_eq!(owner.receive().await.unwrap().error, OK);
    }
    let mut watcher = cluster[leader].raw_client().await;
    watcher.ok(Request::sync()).await;
    watcher.ok(Request::get_and_watch("/4999")).await;

    owner.send([Request::create("/kept", b"1"), Request::get("/0"), Request::close()]).await;
    for _ in 0..3 {
        assert_eq!(owner.receive().await.unwrap().error, OK);
    }
    assert_eq!(watcher.receive().await.unwrap().event_path().unwrap(), "/4999");
    for node in cluster.iter() {
        assert_eq!(read(&node.client().await, "/kept").await.unwrap(), b"1");
        assert_eq!(node.figure("mntr", "zk_ephemerals_count").await, 0);
    }
}

/// Keeps creating numbered nodes until the connection ends, and counts those that were answered.
async fn create_until_closed(client: &mut Connection, after_some: impl FnOnce()) -> usize {
    const IN_FLIGHT: usize = 200;
    let create = |number| Request::create(&format!("/{number}"), b"");
    let mut after_some = Some(after_some);
    client.send((0..IN_FLIGHT).map(create)).await;
    let mut answered = 0;
    while let Some(reply) = client.receive().await {
        assert_eq!(reply.error, OK);
        client.send([create(IN_FLIGHT + answered)]).await;
        answered += 1;
        if let Some(act) = after_some.take_if(|_| answered > IN_FLIGHT) {
            act();
        }
    }
    answered
}

#[tokio::test]
async fn a_stopping_leader_answers_every_write_that_it_has_begun() {
    let mut cluster = Cluster::start(3).await;
    let (leader, [follower, _]) = cluster.roles().await;
    let mut client = cluster[leader].raw_client().await;
    let process = cluster[leader].process();
    let answered = create_until_closed(&mut client, || process.signal(libc::SIGTERM)).await;
    assert!(process.exit().await.success());

    let witness = cluster[follower].client().await;
    assert!(read(&witness, &format!("/{}", answered - 1)).await.is_some());
    assert_eq!(read(&witness, &format!("/{answered}")).await, None);
}
