//! Bad bytes cost at most the connection that sent them.

use crate::harness::raw::{
    Connection, Hello, MARSHALLING_ERROR, OK, Request, UNIMPLEMENTED, int, sized,
};
use crate::harness::{Cluster, create, read};

#[tokio::test]
async fn a_bad_handshake_closes_only_its_connection() {
    let cluster = Cluster::start(1).await;
    let mut bystander = cluster[0].raw_client().await;
    let endless_password = [vec![0; 24], int(i32::MAX)].concat();
    let http = b"GET / HTTP/1.1\r\n\r\n".to_vec();
    for bytes in
        [int(i32::MAX), int(-1), sized(b""), sized(b"short"), sized(&endless_password), http]
    {
        let mut connection = Connection::open(&cluster[0].address()).await;
        // The server may look a little way past the length before it judges.
        connection.send_bytes(&[bytes, vec![0xff; 8]].concat()).await;
        connection.closed().await;
        bystander.ok(Request::ping()).await;
    }
}

#[tokio::test]
async fn an_impossible_frame_closes_the_connection_and_spares_the_session() {
    let cluster = Cluster::start(1).await;
    let address = cluster[0].address();
    let mut bystander = cluster[0].raw_client().await;
    let (mut connection, session) = Connection::session(&address, Hello::default()).await;
    connection.ok(Request::create_ephemeral("/mine")).await;
    for length in [i32::MAX, i32::MIN, -1, 0, 3] {
        connection.send_bytes(&[int(length), int(1), int(1)].concat()).await;
        connection.drain().await;
        bystander.ok(Request::get("/mine")).await;
        connection = Connection::session(&address, session.clone()).await.0;
    }
}

#[tokio::test]
async fn a_body_that_does_not_parse_gets_an_error_and_changes_nothing() {
    let cluster = Cluster::start(1).await;
    let mut connection = cluster[0].raw_client().await;
    let Request(create, body) = Request::create("/a", b"data");
    let endless_path = int(i32::MAX);
    let endless_acl = [sized(b"/a"), sized(b""), int(i32::MAX)].concat();
    let cut_short = (0..body.len()).map(|length| body[..length].to_vec());
    for body in cut_short.chain([endless_path, endless_acl]) {
        assert_eq!(connection.call(Request(create, body)).await.error, MARSHALLING_ERROR);
    }
    connection.ok(Request::create("/a", b"data")).await;

    assert_eq!(connection.call(Request(9_999, Vec::new())).await.error, UNIMPLEMENTED);
    connection.closed().await;
}

#[tokio::test]
async fn a_request_over_the_limit_is_refused_and_logged() {
    let mut cluster = Cluster::start(1).await;
    let node = &mut cluster[0];
    let limit = node.config.clients.request_bytes_max;
    let client = node.client().await;
    let fitting = vec![7; limit - 100];
    create(&client, "/fits", &fitting).await;

    let mut connection = node.raw_client().await;
    connection.send([Request::create("/too-large", &vec![7; limit])]).await;
    assert!(connection.receive().await.is_none_or(|reply| reply.error != OK));

    node.process().logs(&limit.to_string()).await;
    assert_eq!(read(&client, "/too-large").await, None);
    assert!(read(&client, "/fits").await == Some(fitting));
}

#[tokio::test]
async fn a_frame_may_arrive_byte_by_byte_while_others_are_served() {
    let cluster = Cluster::start(1).await;
    let mut slow = cluster[0].raw_client().await;
    let mut bystander = cluster[0].raw_client().await;
    let Request(opcode, body) = Request::create("/slow", b"data");
    for byte in sized(&[int(1), int(opcode), body].concat()) {
        slow.send_bytes(&[byte]).await;
        bystander.ok(Request::ping()).await;
    }
    assert_eq!(slow.receive().await.unwrap().error, OK);
}
