//! Faults of processes and links under recording clients, whose history is then checked.

use std::thread;
use std::time::Duration;

use ringkeeper::runtime;
use tokio::sync::oneshot;

use crate::harness::{Cluster, Link, Links, Node, SmallDisk, ask, wait_for, wait_until};
use crate::history::{self, Plan};

/// What the clients get done before a test goes on.
const WRITES_PER_STEP: i64 = 30;
const PATIENCE: Duration = Duration::from_secs(30);

async fn prepare() -> Cluster {
    let mut cluster = Cluster::new(3).await;
    cluster.iter_mut().for_each(|node| node.config.clients.words.push("hash".into()));
    cluster
}

/// Runs `faults` while clients use all the nodes, and checks what they saw.
async fn check_history(cluster: &mut Cluster, faults: impl AsyncFnOnce(&mut Cluster)) {
    cluster.start_stopped().await;
    let addresses = Vec::from_iter(cluster.iter().map(|node| node.address().to_string()));
    let plan = Plan {
        addresses: addresses.clone(),
        clients: 6,
        pace: Duration::from_millis(30),
        session_timeout: Duration::from_secs(1),
        patience: PATIENCE,
        seed: rand::random(),
    };
    let ((faults_over, faults_end), (report, verdict)) =
        (oneshot::channel::<()>(), oneshot::channel());
    thread::spawn(move || {
        report.send(runtime::block_on(async {
            let recorded = history::record(plan, async { _ = faults_end.await }).await?;
            history::await_agreement(&addresses, PATIENCE).await?;
            history::check(&recorded)
        }))
    });

    progress(&cluster[0]).await;
    faults(cluster).await;
    drop(faults_over);
    let summary = verdict.await.unwrap().unwrap_or_else(|violation| panic!("{violation}"));
    assert!(summary["writes that took effect"] > 0 && summary["watch events"] > 0, "{summary:?}");
}

/// Waits until the node has applied some more of the clients' writes.
async fn progress(node: &Node) {
    let zxid = async || {
        let status = ask(&node.address(), "srvr").await.ok()?;
        i64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("Zxid: 0x"))?, 16).ok()
    };
    let goal = wait_for("a node to serve", zxid).await + WRITES_PER_STEP;
    wait_until("the clients' writes", async || zxid().await >= Some(goal)).await;
}

#[tokio::test]
async fn nodes_are_killed_alone_and_together_while_they_take_snapshots() {
    check_history(&mut prepare().await, async |cluster| {
        let (leader, [follower, other]) = cluster.roles().await;
        for victims in [&[leader][..], &[follower], &[leader, follower, other]] {
            for node in cluster.iter() {
                node.word("csnp").await;
            }
            victims.iter().for_each(|&victim| cluster[victim].kill());
            if cluster[other].is_started() {
                progress(&cluster[other]).await;
            }
            cluster.start_stopped().await;
            progress(&cluster[leader]).await;
        }
    })
    .await;
}

#[tokio::test]
async fn leaders_freeze_and_thaw() {
    check_history(&mut prepare().await, async |cluster| {
        for _ in 0..2 {
            let (leader, [follower, _]) = cluster.roles().await;
            cluster[leader].process().signal(libc::SIGSTOP);
            progress(&cluster[follower]).await;
            cluster[leader].process().signal(libc::SIGCONT);
            progress(&cluster[leader]).await;
        }
    })
    .await;
}

#[tokio::test]
async fn links_are_cut_and_fall_silent() {
    let mut cluster = prepare().await;
    let links = Links::insert(&mut cluster);
    check_history(&mut cluster, async |cluster| {
        for link in [Link::Cut, Link::BlackHole] {
            let (leader, [follower, _]) = cluster.roles().await;
            links.isolate(&[leader], link);
            progress(&cluster[follower]).await;
            links.heal();
            progress(&cluster[leader]).await;
        }
        let (leader, [unheard, other]) = cluster.roles().await;
        links.set(unheard, leader, Link::BlackHole);
        progress(&cluster[other]).await;
        links.heal();
    })
    .await;
}

#[tokio::test]
async fn the_leaders_disk_fills_up() {
    let mut cluster = prepare().await;
    let disks = Vec::from_iter(cluster.iter_mut().map(SmallDisk::spawn));
    check_history(&mut cluster, async |cluster| {
        let (leader, [follower, _]) = cluster.roles().await;
        disks[leader].fill();
        cluster[leader].process().logs("starts again when its disks have room").await;
        progress(&cluster[follower]).await;
        disks[leader].free();
        progress(&cluster[leader]).await;
    })
    .await;
}
