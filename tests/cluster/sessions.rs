//! A session belongs to the cluster, and lives exactly as long as its client shows signs of life.

use std::time::{Duration, Instant};

use zookeeper_client::EventType;

use crate::harness::raw::{Connection, Hello, OK, Request};
use crate::harness::{Cluster, Node, read, wait_until, within_deadline};

const SHORT_SESSION: Duration = Duration::from_secs(2);

/// Opens a session that owns the ephemeral node `path`.
async fn holder(node: &Node, path: &str, hello: Hello) -> (Connection, Hello) {
    let (mut connection, session) = Connection::session(&node.address(), hello).await;
    connection.ok(Request::create_ephemeral(path)).await;
    (connection, session)
}

fn short() -> Hello {
    Hello { timeout: SHORT_SESSION, ..Hello::default() }
}

async fn assert_expired(node: &Node, session: Hello) {
    let (connection, answer) = Connection::handshake(&node.address(), session).await.unwrap();
    assert!(answer.says_expired(), "{answer:?}");
    connection.closed().await;
}

#[tokio::test]
async fn a_session_resumes_on_every_node_and_closes_on_any() {
    let cluster = Cluster::start(3).await;
    let (mut connection, session) = holder(&cluster[0], "/mine", Hello::default()).await;

    for place in [1, 2, 0, 1] {
        let written = [place as u8];
        let last_zxid_seen = connection.ok(Request::set("/mine", &written)).await.zxid;
        drop(connection);
        let hello = Hello { last_zxid_seen, ..session.clone() };
        let answer;
        (connection, answer) = Connection::session(&cluster[place].address(), hello).await;
        assert_eq!(answer, session);
        assert_eq!(connection.ok(Request::get("/mine")).await.data(), &written[..]);
    }

    connection.ok(Request::close()).await;
    connection.closed().await;
    assert_eq!(read(&cluster[2].client().await, "/mine").await, None);
    assert_expired(&cluster[0], session).await;
}

#[tokio::test]
async fn a_wrong_password_is_refused_and_does_not_disturb_the_owner() {
    let cluster = Cluster::start(3).await;
    let (mut owner, mut session) = holder(&cluster[0], "/mine", Hello::default()).await;
    session.password[0] ^= 1;
    for node in cluster.iter() {
        assert_expired(node, session.clone()).await;
    }
    owner.ok(Request::set("/mine", b"still")).await;
}

#[tokio::test]
async fn a_moved_session_cannot_write_through_its_old_connection() {
    let cluster = Cluster::start(3).await;
    let (mut old, session) = holder(&cluster[0], "/mine", Hello::default()).await;
    for place in [1, 1, 2] {
        let (mut new, _) = Connection::session(&cluster[place].address(), session.clone()).await;
        old.send([Request::set("/mine", b"stale")]).await;
        old.closed().await;
        new.ok(Request::sync()).await;
        assert_eq!(new.ok(Request::get("/mine")).await.data(), "");
        old = new;
    }
}

#[tokio::test]
async fn a_client_from_the_future_gets_no_answer() {
    let cluster = Cluster::start(1).await;
    let hello = Hello { last_zxid_seen: 1 << 40, ..Hello::default() };
    assert!(Connection::handshake(&cluster[0].address(), hello).await.is_none());
}

#[tokio::test]
async fn timeouts_are_clamped_to_the_configured_range() {
    let cluster = Cluster::start_with(1, |config| {
        config.clients.min_session_timeout_ms = 20_000;
        config.clients.max_session_timeout_ms = 30_000;
    })
    .await;
    for (asked, granted) in [(1, 20), (25, 25), (60, 30)] {
        let hello = Hello { timeout: Duration::from_secs(asked), ..Hello::default() };
        let (_, answer) = Connection::session(&cluster[0].address(), hello).await;
        assert_eq!(answer.timeout, Duration::from_secs(granted));
    }
}

#[tokio::test]
async fn a_silent_session_expires_and_one_that_pings_does_not() {
    let cluster = Cluster::start(3).await;
    let (leader, [first, second]) = cluster.roles().await;
    let observer = cluster[leader].client().await;
    // It is the older one, so it would be the first to go if pings did not count.
    let (mut pinging, _) = holder(&cluster[first], "/pinging", short()).await;
    let before_last_request = Instant::now();
    let (silent, session) = holder(&cluster[second], "/silent", short()).await;
    observer.sync("/").await.unwrap();
    let (_, _, watch) = observer.get_and_watch_data("/silent").await.unwrap();

    wait_until("the silent session to expire", async || {
        pinging.ok(Request::ping()).await;
        observer.check_stat("/silent").await.unwrap().is_none()
    })
    .await;

    assert!(before_last_request.elapsed() >= SHORT_SESSION, "it expired early");
    pinging.ok(Request::set("/pinging", b"alive")).await;
    let event = within_deadline("the event", watch.changed()).await;
    assert_eq!(event.event_type, EventType::NodeDeleted);
    silent.closed().await;
    assert_expired(&cluster[first], session).await;
}

#[tokio::test]
async fn a_new_leader_expires_abandoned_sessions_and_keeps_live_ones() {
    let mut cluster = Cluster::start(3).await;
    let (leader, [first, second]) = cluster.roles().await;
    let observer = cluster[first].client().await;
    let hello = Hello { timeout: 2 * SHORT_SESSION, ..Hello::default() };
    let (mut live, _) = holder(&cluster[second], "/live", hello.clone()).await;
    let _abandoned = holder(&cluster[leader], "/abandoned", hello).await;

    cluster[leader].kill();

    wait_until("the abandoned session to expire", async || {
        live.ok(Request::ping()).await;
        read(&observer, "/abandoned").await.is_none()
    })
    .await;
    live.ok(Request::set("/live", b"alive")).await;
}

#[tokio::test]
async fn a_session_survives_a_restart_of_the_whole_cluster() {
    let mut cluster = Cluster::start(3).await;
    let (_connection, session) = holder(&cluster[0], "/mine", Hello::default()).await;
    cluster.iter_mut().for_each(Node::kill);
    cluster.start_stopped().await;
    let (mut connection, _) = Connection::session(&cluster[1].address(), session).await;
    connection.ok(Request::set("/mine", b"still")).await;
}

#[tokio::test]
async fn reads_alone_keep_a_session_alive_through_an_election() {
    let mut cluster = Cluster::start(3).await;
    let (leader, [first, second]) = cluster.roles().await;
    let hello = Hello { timeout: 2 * SHORT_SESSION, ..Hello::default() };
    // It is the older one, so it would be the first to go if reads did not count.
    let (mut reading, _) = holder(&cluster[first], "/reading", hello.clone()).await;
    let _silent = holder(&cluster[second], "/silent", hello).await;
    reading.ok(Request::sync()).await;

    cluster[leader].kill();

    let expired = async || reading.call(Request::get("/silent")).await.error != OK;
    wait_until("the silent session to expire", expired).await;
    reading.ok(Request::set("/reading", b"alive")).await;
}

#[tokio::test]
async fn replay_judges_each_write_by_the_sessions_of_its_time() {
    let mut cluster = Cluster::start_with(1, |it| it.clients.words.push("hash".into())).await;
    let (mut connection, _) = holder(&cluster[0], "/mine", Hello::default()).await;
    connection.ok(Request::create("/kept", b"1")).await;
    connection.send([Request::close(), Request::create_ephemeral("/late")]).await;
    connection.drain().await;
    let digest = cluster[0].word("hash").await;

    cluster[0].start().await;
    assert_eq!(cluster[0].word("hash").await, digest);
    let client = cluster[0].client().await;
    assert_eq!(client.list_children("/").await.unwrap(), ["kept", "zookeeper"]);
}
