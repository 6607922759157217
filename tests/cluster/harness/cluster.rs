//! Nodes that know each other.

use std::ops::{Deref, DerefMut};

use ringkeeper::config::{Config, Member};
use zookeeper_client::Client;

use super::{Node, Sandbox, connect, wait_for};

/// Derefs to its nodes; node `n` of the slice has id `n + 1`.
pub struct Cluster {
    // Dropped first, while their logs still exist.
    nodes: Vec<Node>,
    pub sandbox: Sandbox,
}

impl Cluster {
    /// Not yet started. One node gets no member list, as with no config at all.
    pub async fn new(size: u32) -> Self {
        let sandbox = Sandbox::new().await;
        let mut nodes: Vec<Node> = (1..=size).map(|id| Node::new(&sandbox, id)).collect();
        if size > 1 {
            let member = |node: &Node| Member {
                client: Some(node.address()),
                ..Member::voter(node.config.id, sandbox.address())
            };
            let members: Vec<Member> = nodes.iter().map(member).collect();
            nodes.iter_mut().for_each(|node| node.config.members = members.clone());
        }
        Self { nodes, sandbox }
    }

    pub async fn start(size: u32) -> Self {
        Self::start_with(size, |_| {}).await
    }

    pub async fn start_with(size: u32, configure: impl Fn(&mut Config)) -> Self {
        let mut cluster = Self::new(size).await;
        cluster.iter_mut().for_each(|node| configure(&mut node.config));
        cluster.start_stopped().await;
        cluster
    }

    /// Starts the nodes that are not running, and waits until all serve.
    pub async fn start_stopped(&mut self) {
        for node in self.iter_mut().filter(|node| !node.is_started()) {
            node.spawn();
        }
        for node in self.iter_mut() {
            node.serving().await;
        }
    }

    /// The places of the leader and of its two followers, once three nodes agree on them.
    pub async fn roles(&self) -> (usize, [usize; 2]) {
        wait_for("one leader and two followers", async || {
            let (mut leader, mut followers) = (None, Vec::new());
            for (place, node) in self.iter().enumerate() {
                match node.mode().await?.as_str() {
                    "leader" => leader = Some(place),
                    "follower" => followers.push(place),
                    _ => {}
                }
            }
            Some((leader?, followers.try_into().ok()?))
        })
        .await
    }

    /// A client that may use any node.
    pub async fn client(&self) -> Client {
        connect(&Vec::from_iter(self.iter().map(|node| node.address().to_string())).join(",")).await
    }
}

impl Deref for Cluster {
    type Target = [Node];

    fn deref(&self) -> &[Node] {
        &self.nodes
    }
}

impl DerefMut for Cluster {
    fn deref_mut(&mut self) -> &mut [Node] {
        &mut self.nodes
    }
}
