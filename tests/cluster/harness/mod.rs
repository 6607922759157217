//! Starts nodes, talks to them and waits for them.

mod cluster;
mod confine;
mod files;
mod links;
mod node;
mod process;
pub mod raw;
mod sandbox;
mod writer;

use std::time::Duration;

use zookeeper_client::{Acls, Client, CreateMode, CreateOptions};

pub use self::cluster::Cluster;
pub use self::confine::{EPOLL_VARIABLE, SmallDisk, forbid_io_uring, resolve_from};
pub use self::files::flip_byte;
pub use self::links::{Link, Links};
pub use self::node::{Node, ask};
pub use self::process::{Process, ringkeeper};
pub use self::sandbox::Sandbox;
pub use self::writer::Writer;

pub const PERSISTENT: CreateOptions = CreateMode::Persistent.with_acls(Acls::anyone_all());
pub const EPHEMERAL: CreateOptions = CreateMode::Ephemeral.with_acls(Acls::anyone_all());

/// Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Longer than any wait, so that only the sessions that ask for less can expire.
pub const LONG_SESSION: Duration = Duration::from_secs(90);

pub async fn within_deadline<T>(what: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(DEADLINE, future).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

pub async fn wait_for<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    within_deadline(what, async {
        loop {
            if let Some(value) = probe().await {
                return value;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    })
    .await
}

pub async fn wait_until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    wait_for(what, async || condition().await.then_some(())).await;
}

pub async fn connect(connect_string: &str) -> Client {
    let connector = Client::connector().with_session_timeout(LONG_SESSION);
    within_deadline("a session", connector.connect(connect_string)).await.unwrap()
}

pub async fn create(client: &Client, path: &str, data: &[u8]) {
    within_deadline("a create", client.create(path, data, &PERSISTENT)).await.unwrap();
}

/// The node's data after every write that any node has acknowledged, or `None` if it is absent.
pub async fn read(client: &Client, path: &str) -> Option<Vec<u8>> {
    within_deadline("a sync", client.sync("/")).await.unwrap();
    match client.get_data(path).await {
        Err(zookeeper_client::Error::NoNode) => None,
        result => Some(result.unwrap().0),
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, expected: &[&str]) {
    for part in expected {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}
