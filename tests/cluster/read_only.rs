//! A node without a quorum serves reads, if both its config and the client allow that.

use crate::harness::raw::{Connection, Hello, NOT_READ_ONLY, Request};
use crate::harness::{Cluster, create, read, wait_until};

fn read_only() -> Hello {
    Hello { read_only: true, ..Hello::default() }
}

/// Leaves the first node alone with `/a`, and waits until it is in `mode`.
async fn lose_quorum(allow_read_only: bool, mode: Option<&str>) -> Cluster {
    let mut cluster =
        Cluster::start_with(3, |config| config.clients.read_only = allow_read_only).await;
    create(&cluster[0].client().await, "/a", b"last known").await;
    let (_, answer) = Connection::session(&cluster[0].address(), read_only()).await;
    assert!(!answer.read_only, "with a quorum, every client may write");
    cluster[1].kill();
    cluster[2].kill();
    wait_until("the node to notice", async || cluster[0].mode().await.as_deref() == mode).await;
    cluster
}

#[tokio::test]
async fn reads_go_on_without_a_quorum_until_it_is_back() {
    let mut cluster = lose_quorum(true, Some("read-only")).await;
    let address = cluster[0].address();
    assert_eq!(cluster[0].word("isro").await, "ro");
    assert!(Connection::handshake(&address, Hello::default()).await.is_none());

    let (mut connection, answer) = Connection::session(&address, read_only()).await;
    assert!(answer.read_only);
    assert_eq!(connection.call(Request::set("/a", b"changed")).await.error, NOT_READ_ONLY);
    assert_eq!(connection.call(Request::sync()).await.error, NOT_READ_ONLY);
    assert_eq!(connection.ok(Request::get("/a")).await.data(), "last known");

    cluster[1].spawn();
    connection.closed().await;
    wait_until("the quorum", async || cluster[0].word("isro").await == "rw").await;
    assert_eq!(read(&cluster[0].client().await, "/a").await.unwrap(), b"last known");
}

#[tokio::test]
async fn by_default_nobody_is_served_without_a_quorum() {
    let cluster = lose_quorum(false, None).await;
    assert!(Connection::handshake(&cluster[0].address(), read_only()).await.is_none());
}
