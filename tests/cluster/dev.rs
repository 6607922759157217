//! `ringkeeper dev`.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};
use std::{fs, process};

use ringkeeper::config::Address;

use crate::harness::{
    Process, Sandbox, assert_mentions, connect, create, read, ringkeeper, wait_for, wait_until,
};

const PORTS_PER_CLUSTER: u16 = 40;

/// `dev` listens on 127.0.0.1, which other programs share, so its ports must be looked for.
fn free_ports() -> u16 {
    static NEXT_BLOCK: AtomicU16 = AtomicU16::new(0);
    let own_start = 10_000 + (process::id() % 50) as u16 * 5 * PORTS_PER_CLUSTER;
    loop {
        let first = own_start + NEXT_BLOCK.fetch_add(1, Ordering::Relaxed) * PORTS_PER_CLUSTER;
        let is_free = |port| TcpListener::bind(Address::loopback(port)).is_ok();
        if (first..first + PORTS_PER_CLUSTER).all(is_free) {
            return first;
        }
    }
}

fn dev(sandbox: &Sandbox, nodes: &str, port: u16) -> Process {
    let mut command = ringkeeper(&["dev", "--nodes", nodes, "--port", &port.to_string()]);
    command.arg("--dir").arg(sandbox.path("cluster"));
    Process::spawn(command, &sandbox.path("dev"))
}

async fn connect_string(dev: &mut Process) -> String {
    wait_for("the connect string", async || {
        dev.assert_running();
        dev.output().strip_suffix('\n').map(str::to_owned)
    })
    .await
}

/// The ids of the nodes' processes, as the log gives them.
fn children(dev: &Process) -> Vec<i32> {
    let id = |line: &str| line.split_once(" is process ")?.1.split_once(':')?.0.parse().ok();
    dev.log().lines().filter_map(id).collect()
}

/// An orphan stays a zombie where nothing reaps it, as in a bare container.
fn has_ended(id: i32) -> bool {
    fs::read_to_string(format!("/proc/{id}/status")).map_or(true, |text| text.contains("(zombie)"))
}

#[tokio::test]
async fn a_cluster_outlives_one_node_stops_on_request_and_keeps_its_data() {
    let sandbox = Sandbox::new().await;
    let port = free_ports();
    let mut first_run = dev(&sandbox, "3", port);
    let addresses = [0, 1, 2].map(|place| format!("127.0.0.1:{}", port + place));
    assert_eq!(connect_string(&mut first_run).await, addresses.join(","));

    let nodes = children(&first_run);
    assert_eq!(nodes.len(), 3);
    let client = connect(&addresses[2]).await;
    // SAFETY: `kill` takes no pointer, and the process is a running child of our own child.
    assert_eq!(unsafe { libc::kill(nodes[0], libc::SIGKILL) }, 0);
    first_run.logs("node 1 ended (signal: 9").await;
    create(&client, "/kept", b"1").await;

    first_run.signal(libc::SIGINT);
    assert!(first_run.exit().await.success());
    assert!(nodes.into_iter().all(has_ended));
    drop(first_run);

    assert_mentions(&dev(&sandbox, "1", port).refusal().await, &["another --nodes or --port"]);
    let mut second_run = dev(&sandbox, "3", port);
    let client = connect(&connect_string(&mut second_run).await).await;
    assert_eq!(read(&client, "/kept").await.unwrap(), b"1");
    second_run.signal(libc::SIGTERM);
    assert!(second_run.exit().await.success());
}

#[tokio::test]
async fn the_nodes_die_with_a_killed_parent() {
    let sandbox = Sandbox::new().await;
    let mut parent = dev(&sandbox, "1", free_ports());
    connect_string(&mut parent).await;
    let node = children(&parent)[0];
    assert!(!has_ended(node));
    parent.signal(libc::SIGKILL);
    wait_until("the node to end", async || has_ended(node)).await;
}

#[tokio::test]
async fn a_start_that_fails_says_why_and_leaves_no_node_running() {
    let sandbox = Sandbox::new().await;
    let port = free_ports();
    let holder = TcpListener::bind(Address::loopback(port + 1)).unwrap();
    let message = dev(&sandbox, "3", port).refusal().await;
    assert_mentions(&message, &[&format!("127.0.0.1:{}", port + 1), "another --port"]);
    assert!(!sandbox.path("cluster").exists());
    drop(holder);

    fs::create_dir(sandbox.path("cluster")).unwrap();
    fs::write(sandbox.path("cluster/node-2"), "a file where the data should go").unwrap();
    let mut parent = dev(&sandbox, "3", free_ports());
    assert_mentions(&parent.refusal().await, &["node 2 ended"]);
    assert_mentions(&parent.log(), &["node 2 | error: "]);
    assert!(children(&parent).into_iter().all(has_ended));
}
