//! Growing, shrinking and steering a running cluster, through each of its fronts.

mod api;
mod membership;
mod placement;
mod reconfig;
mod rejoining;

use std::fs;
use std::time::Duration;

use ringkeeper::config::Address;
use ringkeeper::topology::{Kind, Standing, Topology};
use serde_json::Value;
use ureq::Agent;
use ureq::http::Request;
use zookeeper_client::Client;

use crate::harness::{Cluster, EPHEMERAL, Node, assert_mentions, wait_for, wait_until};

/// Sends `METHOD /path?query`, and returns the status and the body, if that is JSON.
async fn http(address: &Address, token: Option<&str>, line: &str) -> (u16, Value) {
    let (method, path) = line.split_once(' ').unwrap();
    let mut request = Request::builder().method(method).uri(format!("http://{address}{path}"));
    if let Some(token) = token {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let call = move || {
        let agent = Agent::config_builder().proxy(None).http_status_as_error(false).build();
        let mut response = agent.new_agent().run(request.body(()).unwrap()).unwrap();
        let body = response.body_mut().read_to_vec().unwrap();
        (response.status().as_u16(), serde_json::from_slice(&body).unwrap_or_default())
    };
    tokio::task::spawn_blocking(call).await.unwrap()
}

fn token(node: &Node) -> String {
    fs::read_to_string(node.config.admin_token_file()).unwrap().trim().to_owned()
}

async fn as_admin(node: &Node, line: &str) -> (u16, Value) {
    http(&node.config.admin_address().address, Some(&token(node)), line).await
}

/// An action that must succeed.
async fn act(node: &Node, line: &str) -> Topology {
    let (status, body) = as_admin(node, line).await;
    assert_eq!(status, 200, "{line}: {body}");
    serde_json::from_value(body).unwrap()
}

async fn refused(node: &Node, line: &str, expected_status: u16, reason: &str) {
    let (status, body) = as_admin(node, line).await;
    assert_eq!(status, expected_status, "{line}: {body}");
    assert_mentions(body["error"].as_str().unwrap(), &[reason]);
}

async fn topology(node: &Node) -> Topology {
    act(node, "GET /cluster/topology").await
}

async fn await_topology(node: &Node, what: &str, holds: impl Fn(&Topology) -> bool) -> Topology {
    wait_for(what, async || Some(topology(node).await).filter(&holds)).await
}

fn ids_of(topology: &Topology, kind: Kind) -> Vec<u32> {
    topology.nodes.iter().filter(|node| node.kind == kind).map(|node| node.id).collect()
}

/// Waits until exactly these nodes vote, and all of them answer a leader.
async fn await_voters(node: &Node, ids: &[u32]) -> Topology {
    await_topology(node, &format!("the voters {ids:?}"), |topology| {
        let mut voters = topology.nodes.iter().filter(|node| node.kind == Kind::Member);
        ids_of(topology, Kind::Member) == ids && voters.all(|node| node.reachable == Some(true))
    })
    .await
}

async fn await_leader(node: &Node, id: u32) -> Topology {
    await_topology(node, &format!("node {id} to lead"), |it| it.leader == Some(id)).await
}

async fn await_passive(node: &Node) {
    let is_passive = |it: &Topology| it.nodes.iter().map(|node| node.state).eq([Standing::Passive]);
    await_topology(node, "a node to turn passive", is_passive).await;
    wait_until("a passive node to stop serving", async || node.mode().await.is_none()).await;
}

fn peer(node: &Node) -> Address {
    node.config.peer_address().unwrap()
}

/// `size` nodes, not yet started. The first `founders` list each other, or one is a lone node. The
/// rest are passive.
async fn with_spares(founders: usize, size: u32) -> Cluster {
    let mut cluster = Cluster::new(size).await;
    for (place, node) in cluster.iter_mut().enumerate() {
        node.config.listen.peer = Some(peer(node));
        node.config.passive = place >= founders;
        node.config.members.truncate(if place < founders && founders > 1 { founders } else { 0 });
    }
    cluster
}

/// Starts a node that is not expected to serve, and waits for its ports.
async fn launch(node: &mut Node) {
    node.spawn().logs("is starting").await;
}

/// Starts all the nodes, and waits for the first `founders` to serve.
async fn found(cluster: &mut Cluster, founders: usize) {
    for node in cluster.iter_mut() {
        launch(node).await;
    }
    for node in &mut cluster[..founders] {
        node.serving().await;
    }
}

async fn add(asked: &Node, newcomer: &Node, options: &str) -> Topology {
    act(asked, &format!("PUT /admin/cluster/node?url={}{options}", peer(newcomer))).await
}

fn replace_disk(node: &mut Node) {
    node.kill();
    fs::remove_dir_all(&node.config.data_dir).unwrap();
}

/// A session that is short enough to expire, and that moves to any node that serves.
struct Lodger(Client);

impl Lodger {
    async fn arrive(cluster: &Cluster) -> Self {
        let addresses = Vec::from_iter(cluster.iter().map(|node| node.address().to_string()));
        let connector = Client::connector().with_session_timeout(Duration::from_secs(6));
        let client = connector.connect(&addresses.join(",")).await.unwrap();
        client.create("/lodger", b"", &EPHEMERAL).await.unwrap();
        Self(client)
    }

    async fn verify(&self) {
        let stat = wait_for("the session to be connected", async || {
            assert!(!self.0.state().is_terminated(), "the session ended");
            self.0.sync("/").await.ok()?;
            self.0.check_stat("/lodger").await.ok()
        });
        assert_eq!(stat.await.expect("its node is there").ephemeral_owner, self.0.session_id().0);
    }
}
