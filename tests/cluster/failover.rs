//! The loss of a leader, and of a quorum.

use zookeeper_client::EventType;

use crate::harness::raw::{Connection, Hello};
use crate::harness::{Cluster, EPHEMERAL, Writer, create, read, wait_until, within_deadline};

/// Takes the leader away with `signal` while both followers' clients have writes in flight.
async fn clients_of_the_survivors_notice_nothing(signal: i32) {
    let mut cluster = Cluster::start(3).await;
    let (leader, followers) = cluster.roles().await;
    let mut writers = Vec::new();
    for follower in followers {
        let client = cluster[follower].client().await;
        let writer = Writer::start(client, &format!("/from-{follower}")).await;
        writer.advance(200).await;
        writers.push(writer);
    }

    cluster[leader].process().signal(signal);

    let mut results = Vec::new();
    for writer in writers {
        writer.advance(200).await;
        results.push(writer.finish().await);
    }
    if signal == libc::SIGSTOP {
        cluster[leader].process().signal(libc::SIGCONT);
    } else {
        cluster[leader].process().exit().await;
        cluster[leader].spawn();
    }
    cluster.roles().await;
    for node in cluster.iter() {
        let client = node.client().await;
        for written in &results {
            written.verify(&client).await;
        }
    }
}

#[tokio::test]
async fn writes_apply_once_and_in_order_when_the_leader_is_killed() {
    clients_of_the_survivors_notice_nothing(libc::SIGKILL).await;
}

#[tokio::test]
async fn writes_apply_once_and_in_order_when_the_leader_is_stopped() {
    clients_of_the_survivors_notice_nothing(libc::SIGTERM).await;
}

/// Its sockets stay open, so only timeouts tell; and it wakes believing that it still leads.
#[tokio::test]
async fn writes_apply_once_and_in_order_when_the_leader_freezes() {
    clients_of_the_survivors_notice_nothing(libc::SIGSTOP).await;
}

#[tokio::test]
async fn a_client_keeps_its_session_and_watch_while_each_node_dies_in_turn() {
    let mut cluster = Cluster::start(3).await;
    let client = cluster.client().await;
    client.create("/lock", b"", &EPHEMERAL).await.unwrap();
    let (_, watch) = client.check_and_watch_stat("/news").await.unwrap();

    for place in 0..3 {
        cluster[place].kill();
        wait_until("the client to find a node", async || client.sync("/").await.is_ok()).await;
        cluster.start_stopped().await;
    }

    let other = cluster.client().await;
    assert_eq!(other.get_data("/lock").await.unwrap().1.ephemeral_owner, client.session_id().0);
    create(&other, "/news", b"").await;
    let event = within_deadline("the event", watch.changed()).await;
    assert_eq!(event.event_type, EventType::NodeCreated);
}

#[tokio::test]
async fn a_leader_without_a_quorum_stops_serving_until_it_has_one() {
    let mut cluster = Cluster::start(3).await;
    let (leader, followers) = cluster.roles().await;
    let address = cluster[leader].address();
    create(&cluster[leader].client().await, "/kept", b"1").await;
    let (connection, session) = Connection::session(&address, Hello::default()).await;

    followers.iter().for_each(|&follower| cluster[follower].kill());

    connection.closed().await;
    wait_until("the leader to give up", async || cluster[leader].mode().await.is_none()).await;
    assert_eq!(cluster[leader].word("ruok").await, "imok");
    // An answer would tell the client that its session is gone for good.
    assert!(Connection::handshake(&address, session.clone()).await.is_none());

    cluster[followers[0]].start().await;
    cluster[leader].serving().await;
    Connection::session(&address, session).await;
    assert_eq!(read(&cluster[leader].client().await, "/kept").await.unwrap(), b"1");
}
