//! ZooKeeper's `reconfig` request.

use super::*;
use crate::harness::Writer;
use crate::harness::raw::{Connection, OK, Request, UNIMPLEMENTED, int, sized};

const BAD_ARGUMENTS: i32 = -8;
const NO_QUORUM: i32 = -13;
const NO_AUTH: i32 = -102;
const BAD_VERSION: i32 = -103;
const DISABLED: i32 = -123;
const SUPER_DIGEST: &str = "super:D/InIHSb7yEEbrWz8b9l71RjZJU=";
const CONFIG: &str = "/zookeeper/config";

/// Starts every node with `reconfig` on, and waits for the first `founders` to serve.
async fn start_enabled(cluster: &mut Cluster, founders: usize) {
    for node in cluster.iter_mut() {
        node.config.clients.reconfig = true;
        node.config.auth.super_digest = Some("".into());
        // A config hides its secrets when it is written.
        let file = node.config.data_dir.with_extension("toml");
        let reveal = |_: &mut _| {
            let text = fs::read_to_string(&file).unwrap();
            fs::write(&file, text.replace("(hidden)", SUPER_DIGEST)).unwrap();
        };
        node.spawn_with(reveal).logs("is starting").await;
    }
    for node in &mut cluster[..founders] {
        node.serving().await;
    }
}

async fn super_user(node: &Node) -> Connection {
    let mut connection = node.raw_client().await;
    connection
        .send([Request(100, [int(0), sized(b"digest"), sized(b"super:test")].concat())])
        .await;
    assert_eq!(connection.receive().await.unwrap().error, OK);
    connection
}

fn reconfig(joining: &str, leaving: &str, members: &str, version: i64) -> Request {
    let lists = [joining, leaving, members].map(|list| sized(list.as_bytes()));
    Request(16, [lists.concat(), version.to_be_bytes().to_vec()].concat())
}

fn line(node: &Node, kind: &str) -> String {
    format!("server.{}={}:0:{kind};{}", node.config.id, peer(node), node.address())
}

#[tokio::test]
async fn it_is_off_by_default_and_needs_a_peer_port() {
    let mut cluster = Cluster::start(1).await;
    let request = || reconfig("", "1", "", -1);
    assert_eq!(cluster[0].raw_client().await.call(request()).await.error, DISABLED);
    start_enabled(&mut cluster, 1).await;
    assert_eq!(super_user(&cluster[0]).await.call(request()).await.error, UNIMPLEMENTED);
}

#[tokio::test]
async fn the_checks_come_in_zookeepers_order() {
    let mut cluster = Cluster::new(3).await;
    start_enabled(&mut cluster, 3).await;
    cluster[2].kill();
    let before = await_topology(&cluster[0], "the loss", |it| it.nodes[2].reachable == Some(false));
    let before = before.await.config;
    let absent = format!("server.9={}:0;2181", cluster.sandbox.address());
    let twin = format!("server.9={}:0;2181", peer(&cluster[0]));

    let mut anyone = cluster[1].raw_client().await;
    for (request, expected) in [
        (reconfig("some thing", "2", "", 1 << 40), BAD_VERSION),
        (reconfig("some thing", "2", "", -1), BAD_ARGUMENTS),
        (reconfig(&"x".repeat(100_000), "", "", -1), BAD_ARGUMENTS),
        (reconfig(&twin, "", "", -1), BAD_ARGUMENTS),
        (reconfig("", "2,3", "", -1), BAD_ARGUMENTS),
        (reconfig("", "2", "", -1), NO_QUORUM),
        (reconfig("", "3", "", -1), NO_AUTH),
        (reconfig(&absent, "", "", -1), NO_AUTH),
    ] {
        assert_eq!(anyone.call(request).await.error, expected);
    }
    let mut root = super_user(&cluster[1]).await;
    assert_eq!(root.call(reconfig(&absent, "3", "", -1)).await.error, NO_QUORUM);
    assert_eq!(topology(&cluster[0]).await.config, before);

    let writable = [sized(CONFIG.as_bytes()), int(1), int(3), sized(b"world"), sized(b"anyone")];
    root.ok(Request(7, [writable.concat(), int(-1)].concat())).await;
    anyone.ok(reconfig("", "3", "", -1)).await;
}

#[tokio::test]
async fn it_adds_changes_and_replaces_members_in_its_place_in_the_session() {
    let mut cluster = with_spares(2, 4).await;
    start_enabled(&mut cluster, 2).await;
    let mut root = super_user(&cluster[1]).await;

    let keepers = format!("server.4={};learner;3", peer(&cluster[3]));
    let joining = format!("{},{keepers}", line(&cluster[2], "participant"));
    let pipeline = [
        Request::create("/before", b""),
        Request::get_and_watch(CONFIG),
        reconfig(&joining, "", "", -1),
        Request::create("/after", b""),
        Request::get(CONFIG),
    ];
    root.send(pipeline).await;
    let mut replies = Vec::new();
    for _ in 0..6 {
        replies.push(root.receive().await.unwrap());
    }
    let [before, old, event, changed, after, new] = &replies[..] else { unreachable!() };
    assert_eq!(event.event_path().unwrap(), CONFIG);
    assert_eq!(changed.data(), new.data());
    let (old, text) = (old.data(), String::from_utf8(new.data().into()).unwrap());
    assert_eq!(old.split(|byte| *byte == b'\n').count(), 3);
    assert_mentions(&text, &[&line(&cluster[2], "participant"), &line(&cluster[3], "observer")]);
    let version = i64::from_str_radix(text.rsplit_once("version=").unwrap().1, 16).unwrap();
    assert!(before.zxid < version && version <= changed.zxid && changed.zxid < after.zxid);
    assert_eq!(topology(&cluster[0]).await.nodes[3].priority, 3);

    // None of the voters that may lead stays, and the request comes through one of them.
    cluster[2].serving().await;
    act(&cluster[0], "PATCH /admin/cluster/node?id=3&priority=0").await;
    let writer = Writer::start(cluster[2].client().await, "/w").await;
    let members = [
        line(&cluster[1], "observer"),
        line(&cluster[2], "participant"),
        line(&cluster[3], "participant"),
    ];
    let client = cluster[1].client().await;
    client.auth("digest", b"super:test").await.unwrap();
    let update = zookeeper_client::EnsembleUpdate::New { ensemble: members.iter().map(|it| &**it) };
    let (data, stat) = client.update_ensemble(update, Some(version)).await.unwrap();
    assert!(data.starts_with(members.join("\n").as_bytes()));
    assert_eq!((data, stat), client.get_config().await.unwrap());
    assert_eq!(root.call(reconfig("", "2", "", version)).await.error, BAD_VERSION);
    await_leader(&cluster[2], 4).await;
    await_passive(&cluster[0]).await;
    writer.advance(100).await;
    writer.finish().await.verify(&client).await;
}
