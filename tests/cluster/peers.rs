//! Who may join the traffic between nodes.

use std::fs;
use std::net::{IpAddr, Ipv4Addr};

use ringkeeper::config::SECRET_FILE_VARIABLE;

use crate::harness::raw::Connection;
use crate::harness::{Cluster, create, read, resolve_from};

const SECRET: &str = "what all three nodes know";

async fn start_with_secret() -> Cluster {
    let mut cluster = Cluster::new(3).await;
    let (plain, edited) = (cluster.sandbox.path("plain"), cluster.sandbox.path("edited"));
    fs::write(&plain, SECRET).unwrap();
    fs::write(&edited, format!("{SECRET}\r\n")).unwrap();
    cluster[0].config.cluster.secret_file = Some(plain.clone());
    cluster[1].config.cluster.secret_file = Some(edited);
    cluster[2].spawn_with(|command| {
        command.env(SECRET_FILE_VARIABLE, plain);
    });
    cluster.start_stopped().await;
    cluster
}

#[tokio::test]
async fn only_a_node_with_the_secret_takes_part() {
    let mut cluster = start_with_secret().await;
    cluster[2].kill();
    let client = cluster[0].client().await;
    create(&client, "/private", b"1").await;

    let wrong = cluster.sandbox.path("wrong");
    fs::write(&wrong, "what only the third node knows").unwrap();
    for secret_file in [Some(wrong), None] {
        cluster[2].config.cluster.secret_file = secret_file;
        cluster[2].spawn().logs("secret").await;
        client.set_data("/private", b"2", None).await.unwrap();
        assert_eq!(cluster[2].mode().await, None);
    }

    cluster[2].config.cluster.secret_file = cluster[0].config.cluster.secret_file.clone();
    cluster[2].start().await;
    assert_eq!(read(&cluster[2].client().await, "/private").await.unwrap(), b"2");
    assert!(cluster.iter_mut().all(|node| !node.process().log().contains(SECRET)));
}

#[tokio::test]
async fn a_stranger_on_the_peer_port_is_dropped() {
    let cluster = start_with_secret().await;
    let request = "GET / HTTP/1.1\r\n".repeat(16);
    for node in cluster.iter() {
        for bytes in [request.as_bytes(), &[0xff; 256], &[0; 256]] {
            let mut stranger = Connection::open(&node.config.peer_address().unwrap()).await;
            stranger.send_bytes(bytes).await;
            stranger.drain().await;
        }
        create(&node.client().await, &format!("/after-{}", node.config.id), b"").await;
    }
}

#[tokio::test]
async fn names_may_resolve_only_after_the_start_and_may_change() {
    let mut cluster = Cluster::new(3).await;
    let (hosts, secret) = (cluster.sandbox.path("hosts"), cluster.sandbox.path("secret"));
    fs::write(&hosts, "").unwrap();
    fs::write(&secret, SECRET).unwrap();
    let ip = cluster.sandbox.address().socket_addr().unwrap().ip();
    for node in cluster.iter_mut() {
        node.config.cluster.secret_file = Some(secret.clone());
        for member in &mut node.config.members {
            member.peer =
                format!("node-{}.invalid:{}", member.id, member.peer.port()).parse().unwrap();
        }
        node.spawn_with(|command| resolve_from(&hosts, command)).logs("resolves").await;
    }
    let known = format!("{ip} node-1.invalid node-2.invalid\n");
    fs::write(&hosts, &known).unwrap();
    cluster[0].process().logs("waiting for nodes [3]").await;
    fs::write(&hosts, format!("{known}{ip} node-3.invalid\n")).unwrap();
    cluster.start_stopped().await;

    // The same process id, in a range that no sandbox uses.
    let IpAddr::V4(moved) = ip else { panic!("sandboxes use IPv4") };
    let moved = moved | Ipv4Addr::new(0, 128, 0, 0);
    cluster[2].kill();
    fs::write(&hosts, format!("{known}{moved} node-3.invalid\n")).unwrap();
    cluster[2].spawn_with(|command| resolve_from(&hosts, command));
    cluster[2].serving().await;
    cluster[0].kill();
    create(&cluster[1].client().await, "/with-the-moved-node", b"").await;
}
