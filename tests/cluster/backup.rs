//! Backups, and the tools that work on a stopped node's files.

mod inspect;
mod recover;
mod restore;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ringkeeper::cluster::Image;
use ringkeeper::cluster::offline::Backup;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::harness::raw::{Connection, Hello, Request};
use crate::harness::*;

/// Runs the program in the sandbox's folder, where node N has `node-N.toml` and `node-N`.
fn launch(sandbox: &Sandbox, line: &str) -> Process {
    let mut command = ringkeeper(&Vec::from_iter(line.split(' ')));
    command.current_dir(sandbox.path(""));
    Process::spawn(command, &sandbox.path("tool"))
}

async fn run(sandbox: &Sandbox, line: &str) -> String {
    let mut process = launch(sandbox, line);
    assert!(process.exit().await.success(), "`{line}` failed");
    process.output()
}

async fn refusal(sandbox: &Sandbox, line: &str) -> String {
    launch(sandbox, line).refusal().await
}

/// A lone node that is not started, but has its config on disk.
fn target(sandbox: &Sandbox, id: u32) -> Node {
    let node = Node::new(sandbox, id);
    save_config(&node);
    node
}

fn save_config(node: &Node) {
    let text = toml::to_string(&node.config).unwrap();
    fs::write(node.config.data_dir.with_extension("toml"), text).unwrap();
}

async fn take_snapshot(node: &Node) {
    let before = node.figure("lgif", "last_snapshot_idx").await;
    node.word("csnp").await;
    wait_until("a snapshot", async || node.figure("lgif", "last_snapshot_idx").await > before)
        .await;
}

/// Every file below `folder`, with its content and its time of change.
fn files(folder: &Path) -> BTreeMap<PathBuf, (Vec<u8>, SystemTime)> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, metadata) = (entry.path(), entry.metadata().unwrap());
        if metadata.is_dir() {
            found.extend(files(&path));
        }
        let content = if metadata.is_dir() { Vec::new() } else { fs::read(&path).unwrap() };
        found.insert(path, (content, metadata.modified().unwrap()));
    }
    found
}

#[tokio::test]
async fn a_backup_from_a_follower_under_load_founds_a_new_cluster() {
    let mut cluster = Cluster::start(3).await;
    let (leader, [follower, _]) = cluster.roles().await;
    let client = cluster[leader].client().await;
    let (mut holder, held) = Connection::session(&cluster[0].address(), Hello::default()).await;
    holder.ok(Request::create_ephemeral("/lock")).await;
    let before = Writer::start(cluster[leader].client().await, "/before").await;
    let during = Writer::start(cluster[leader].client().await, "/during").await;
    before.advance(300).await;
    let before = before.finish().await;
    run(&cluster.sandbox, &format!("backup -c node-{}.toml --to copy", follower + 1)).await;
    during.finish().await;
    let (seen, _) = client.create("/after", b"", &PERSISTENT).await.unwrap();
    let mode = fs::metadata(cluster.sandbox.path("copy")).unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0, "a backup holds secrets");

    for node in cluster.iter_mut() {
        node.kill();
        fs::remove_dir_all(&node.config.data_dir).unwrap();
    }
    run(&cluster.sandbox, "restore --from copy --config node-2.toml").await;
    cluster.start_stopped().await;
    let returning = Hello { last_zxid_seen: seen.czxid, ..held };
    let (_, answer) = Connection::handshake(&cluster[2].address(), returning).await.unwrap();
    assert!(answer.says_expired(), "a client that is told so opens a new session");
    let client = cluster[0].client().await;
    before.verify(&client).await;
    assert_eq!((read(&client, "/lock").await, read(&client, "/after").await), (None, None));
    let mut names = client.list_children("/during").await.unwrap();
    names.sort();
    assert_eq!(names, Vec::from_iter((0..names.len()).map(|number| format!("n{number:010}"))));
    let (next, _) = client.create("/after", b"", &PERSISTENT).await.unwrap();
    assert!(next.czxid >> 32 > seen.czxid >> 32);
}

#[tokio::test]
async fn a_backup_goes_through_a_pipe_and_each_restore_has_a_later_era() {
    let cluster = Cluster::start(1).await;
    let sandbox = &cluster.sandbox;
    create(&cluster.client().await, "/kept", b"value").await;
    let mut backup = launch(sandbox, "backup --config node-1.toml");
    assert!(backup.exit().await.success());
    fs::rename(sandbox.path("tool.out"), sandbox.path("copy")).unwrap();

    let mut eras = Vec::new();
    for id in [2, 3] {
        let mut node = target(sandbox, id);
        let mut restore = ringkeeper(&["restore", "--from", "-", "-c", &format!("node-{id}.toml")]);
        restore.current_dir(sandbox.path("")).stdin(File::open(sandbox.path("copy")).unwrap());
        assert!(restore.output().unwrap().status.success());
        node.start().await;
        let client = node.client().await;
        assert_eq!(read(&client, "/kept").await.unwrap(), b"value");
        eras.push(client.set_data("/kept", b"", None).await.unwrap().mzxid >> 32);
    }
    assert!(0 < eras[0] && eras[0] < eras[1], "{eras:?}");
}

#[tokio::test]
async fn a_backup_that_fails_leaves_and_overwrites_nothing() {
    let mut cluster = Cluster::start(3).await;
    let vault = cluster.sandbox.path("vault");
    fs::create_dir(&vault).unwrap();
    fs::write(vault.join("taken"), "precious").unwrap();
    let before = files(&vault);
    cluster[1].kill();
    cluster[2].kill();

    let sandbox = &cluster.sandbox;
    for (options, cause) in [
        ("-c node-1.toml --to vault/taken", "never overwritten"),
        ("-c node-1.toml --to nowhere/new", "No such file"),
        ("-c node-1.toml --token-file node-2/admin.token --to vault/new", "token"),
        ("-c node-2.toml --to vault/new", "no answer"),
        ("-c node-1.toml --to vault/new", "--stale"),
    ] {
        assert_mentions(&refusal(sandbox, &format!("backup {options}")).await, &[cause]);
    }
    assert_eq!(files(&vault), before);
    run(sandbox, "backup -c node-1.toml --stale --to vault/new").await;
    assert_mentions(&run(sandbox, "inspect vault/new").await, &["are sound"]);
}

#[tokio::test]
async fn a_transfer_that_is_cut_or_killed_leaves_no_file() {
    let sandbox = &Sandbox::new().await;
    let (vault, address) = (sandbox.path("vault"), sandbox.address());
    fs::create_dir(&vault).unwrap();
    fs::write(sandbox.path("token"), "a".repeat(64)).unwrap();
    let whole = Vec::from_iter(Backup::new(Image::default(), 0).into_pieces().flatten());
    let admin = TcpListener::bind(address.to_string()).await.unwrap();

    for is_killed in [false, true] {
        let line = format!("backup --admin {address} --token-file token --to vault/new");
        let mut backup = launch(sandbox, &line);
        let (stream, _) = within_deadline("a request", admin.accept()).await.unwrap();
        let mut request = BufReader::new(stream).lines();
        while !request.next_line().await.unwrap().unwrap().is_empty() {}
        // With no length given, HTTP cannot tell that the answer is short.
        let answer = [b"HTTP/1.1 200 OK\r\n\r\n", &whole[..whole.len() - 1]].concat();
        request.get_mut().write_all(&answer).await.unwrap();
        if !is_killed {
            drop(request);
            assert_mentions(&backup.refusal().await, &["cut short"]);
        }
        drop(backup);
        assert!(files(&vault).is_empty());
    }
}
