//! Tokens, refusals and the command line.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;
use crate::harness::{Process, create, ringkeeper};

#[tokio::test]
async fn each_token_may_do_what_its_level_allows() {
    let mut cluster = Cluster::new(1).await;
    let files = ["viewer", "operator"].map(|level| cluster.sandbox.path(level));
    fs::write(&files[0], "may-only-look\n").unwrap();
    fs::write(&files[1], "short").unwrap();
    let (node, [viewer, operator]) = (&mut cluster[0], files);
    node.config.admin.viewer_token_file = Some(viewer);
    node.config.admin.operator_token_file = Some(operator.clone());
    assert_mentions(&node.spawn().refusal().await, &["operator", "at least 8", "To make one"]);
    fs::write(&operator, "may-also-steer").unwrap();
    node.start().await;

    let (port, admin) = (node.config.admin_address().address, token(node));
    let tokens =
        [None, Some("may-only"), Some("may-only-look"), Some("may-also-steer"), Some(&*admin)];
    for (line, expected) in [
        ("GET /health/live", [200, 200, 200, 200, 200]),
        ("GET /cluster/topology", [401, 401, 200, 200, 200]),
        ("POST /admin/cluster/reelect?id=1", [401, 401, 403, 200, 200]),
        ("POST /admin/snapshot", [401, 401, 403, 202, 202]),
        ("PUT /admin/cluster/node", [401, 401, 403, 403, 400]),
        ("PATCH /admin/cluster/node?id=A&zone=a", [401, 401, 403, 403, 200]),
        ("DELETE /admin/cluster/node?id=7", [401, 401, 403, 403, 404]),
        ("POST /admin/cluster/promote?id=7", [401, 401, 403, 403, 404]),
        ("POST /admin/cluster/demote?id=7", [401, 401, 403, 403, 404]),
        ("PUT /admin/cluster/preferred-zone?zone=a", [401, 401, 403, 403, 200]),
        ("DELETE /admin/cluster/preferred-zone", [401, 401, 403, 403, 200]),
        ("PUT /admin/cluster/quorums?election=1&commit=1", [401, 401, 403, 403, 400]),
        ("DELETE /admin/cluster/quorums", [401, 401, 403, 403, 200]),
    ] {
        for (token, expected) in tokens.into_iter().zip(expected) {
            let (status, body) = http(&port, token, line).await;
            assert_eq!(status, expected, "{line} with {token:?}: {body}");
            assert_eq!(body["error"].is_string(), status >= 400);
        }
    }
    wait_until("the snapshot", async || node.figure("lgif", "last_snapshot_idx").await > 0).await;
    let metrics = node.config.metrics_address().address;
    assert_eq!(http(&metrics, Some(&admin), "GET /cluster/topology").await.0, 404);

    let mode = fs::metadata(node.config.admin_token_file()).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    assert!(!node.process().log().contains(&admin));
    node.config.admin.token_file = Some(operator);
    node.start().await;
    assert_eq!(http(&port, Some(&admin), "GET /cluster/topology").await.0, 401);
    act(node, "DELETE /admin/cluster/quorums").await;
    node.config.admin.token_file = None;
    node.start().await;
    assert_eq!(token(node), admin);
}

#[tokio::test]
async fn an_endless_request_is_cut_short() {
    let cluster = Cluster::start(1).await;
    let port = cluster[0].config.admin_address().address;
    let mut stream = TcpStream::connect(port.to_string()).await.unwrap();
    stream.write_all(b"GET /health/live HTTP/1.1\r\nPadding: ").await.unwrap();
    stream.write_all(&[b'x'; 1 << 20]).await.ok();
    let mut status = [0; 12];
    stream.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 431");
    assert_eq!(http(&port, None, "GET /health/live").await.0, 200);
}

#[tokio::test]
async fn what_makes_no_sense_or_would_lose_the_quorum_is_refused_with_the_reason() {
    let mut cluster = with_spares(3, 4).await;
    found(&mut cluster, 3).await;
    let (nobody, member, spare) = (cluster.sandbox.address(), peer(&cluster[1]), peer(&cluster[3]));
    let before = await_voters(&cluster[0], &[1, 2, 3]).await;
    for (line, status, reason) in [
        ("GET /cluster/topology?verbose", 400, "unknown field `verbose`"),
        ("POST /admin/cluster/reelect?node=2", 400, "unknown field `node`"),
        ("GET /admin/cluster/reelect", 405, "does not take GET"),
        ("GET /admin/cluster", 404, "nothing at"),
        ("DELETE /admin/cluster/node", 400, "missing field `id`"),
        ("DELETE /admin/cluster/node?id=b", 400, "neither an id nor a tag"),
        ("DELETE /admin/cluster/node?id=Z", 404, "no node Z"),
        ("PATCH /admin/cluster/node?id=1&tag=B", 409, "node 2 has the tag B"),
        ("PATCH /admin/cluster/node?id=1&priority=-1", 400, "priority"),
        ("PATCH /admin/cluster/node?id=1&zone=a%0Ab", 400, "printable"),
        ("PATCH /admin/cluster/node?id=1&client=a%0Ab:1", 400, "not an address"),
        ("PATCH /admin/cluster/node?id=1&watcher=true", 400, "promote or demote"),
        ("PUT /admin/cluster/node?url=nonsense", 400, "not an address"),
        (&format!("PUT /admin/cluster/node?url={nobody}"), 409, "cannot be added"),
        (&format!("PUT /admin/cluster/node?url={member}"), 409, "in the cluster already"),
        (&format!("PUT /admin/cluster/node?url={spare}&tag=DELTA"), 400, "1 to 4 capitals"),
        (&format!("PUT /admin/cluster/node?url={spare}&watcher=maybe"), 400, "true or false"),
        (&format!("PUT /admin/cluster/node?url={spare}&id=5"), 409, "it is node 4"),
        ("PUT /admin/cluster/preferred-zone?zone=moon", 409, "no node is in the zone"),
        ("PUT /admin/cluster/quorums?election=3&commit=1", 400, "at least 2 nodes"),
        ("PUT /admin/cluster/quorums?election=1&commit=2", 400, "must overlap"),
    ] {
        refused(&cluster[2], line, status, reason).await;
    }
    await_passive(&cluster[3]).await;
    refused(&cluster[3], "POST /admin/cluster/reelect", 409, "in no cluster").await;

    cluster[2].kill();
    for line in [
        "DELETE /admin/cluster/node?id=2",
        "POST /admin/cluster/demote?id=1",
        "PUT /admin/cluster/quorums?election=2&commit=3",
    ] {
        refused(&cluster[1], line, 409, "would lose its quorum").await;
    }
    refused(&cluster[1], "POST /admin/cluster/reelect?id=C", 409, "cannot be reached").await;
    assert_eq!(topology(&cluster[1]).await.config, before.config);

    let notes = act(&cluster[1], "DELETE /admin/cluster/node?id=C").await.notes;
    assert_mentions(&notes.concat(), &["even number of voters"]);
    create(&cluster[1].client().await, "/still-serving", b"").await;
}

fn command(cluster: &Cluster, line: &str, adjust: impl FnOnce(&mut Command)) -> Process {
    let mut command = ringkeeper(&["cluster"]);
    command.args(line.split(' ')).env_remove("RINGKEEPER_TOKEN");
    adjust(command.current_dir(cluster.sandbox.path("")));
    Process::spawn(command, &cluster.sandbox.path("command"))
}

/// Its output, with the table's padding taken out.
async fn printed(mut process: Process) -> String {
    assert!(process.exit().await.success());
    Vec::from_iter(process.output().split(' ').filter(|word| !word.is_empty())).join(" ")
}

#[tokio::test]
async fn the_command_line_has_every_action() {
    let mut cluster = with_spares(3, 4).await;
    found(&mut cluster, 3).await;
    let add = format!("add {} --watcher --tag W --zone b&c --priority 0", peer(&cluster[3]));
    for (line, expected) in [
        ("status", "Survives: 1 node failure"),
        (&add, "4 W watcher follower b&c 0"),
        ("promote W", "4 W "),
        ("set 2 --zone a --tag BEE", "2 BEE member follower a 1"),
        ("reelect BEE", "Leader: node 2"),
        ("prefer-zone a", "preferred zone: a"),
        ("prefer-zone --none --json", "\"preferred_zone\": null"),
        ("quorums --election 3 --commit 2", "3 to elect, 2 to commit"),
        ("demote 4", "4 W watcher"),
        ("quorums --majorities", "2 to elect, 2 to commit"),
        ("remove W", "the loss of zone a\n"),
    ] {
        let process = command(&cluster, &format!("{line} --config node-3.toml"), |_| {});
        assert_mentions(&printed(process).await, &[expected]);
    }

    let status = format!("status --admin {}", cluster[0].config.admin_address().address);
    let with_token = |node: usize| {
        command(&cluster, &status, |command| {
            command.env("RINGKEEPER_TOKEN", token(&cluster[node]));
        })
    };
    assert_mentions(&printed(with_token(0)).await, &["ID TAG TYPE STATE", "3 C member"]);
    assert_mentions(&with_token(1).refusal().await, &["does not know that token"]);
    let nobody = cluster.sandbox.address();
    for (line, reason) in [
        (&*status, "RINGKEEPER_TOKEN"),
        (&format!("status --admin {nobody} --token-file node-1/admin.token"), "no answer from"),
        ("remove 9 -c node-1.toml", "no node 9"),
    ] {
        assert_mentions(&command(&cluster, line, |_| {}).refusal().await, &[reason]);
    }
}
