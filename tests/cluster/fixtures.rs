//! Files that a release has written open in every later one.
//!
//! Each folder in `tests/fixtures` holds a release's data directory, a backup of it, and what both
//! must contain. They never change. `WRITE_FIXTURE=1 cargo test --test cluster fixtures` adds the
//! present release's.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use ringkeeper::cluster::offline::{self, Source};
use ringkeeper::runtime::fs::SECTOR_BYTES;
use tokio::task::spawn_blocking;
use zookeeper_client::{Acl, Acls, AuthId, Client, CreateMode, Permission};

use crate::harness::raw::{Connection, Hello, Request};
use crate::harness::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const CREDENTIALS: &[u8] = b"fixture:fixture";

#[tokio::test]
async fn the_files_of_every_release_open_whole() {
    if env::var_os("WRITE_FIXTURE").is_some() {
        write_fixture(&Path::new(FIXTURES).join(env!("CARGO_PKG_VERSION"))).await;
    }
    let releases = entries(Path::new(FIXTURES));
    assert!(!releases.is_empty());
    for release in releases {
        let expected = fs::read_to_string(release.join("contents.txt")).unwrap();
        let (summary, tree) = expected.split_once('\n').unwrap();
        for source in [release.join("data"), release.join("backup")] {
            assert!(ringkeeper(&["inspect"]).arg(&source).output().unwrap().status.success());
            assert_eq!(summarize(source).await, summary);
        }

        let sandbox = Sandbox::new().await;
        let mut node = Node::new(&sandbox, 1);
        copy(&release.join("data"), &node.config.data_dir);
        node.start().await;
        assert_eq!(describe(&authenticated(&node).await).await, tree);
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-r").args([from, to]).status().unwrap().success());
}

async fn authenticated(node: &Node) -> Client {
    let client = node.client().await;
    client.auth("digest", CREDENTIALS).await.unwrap();
    client
}

/// The digest covers what no client can see, such as sessions and the kinds of nodes.
async fn summarize(source: PathBuf) -> String {
    let state = spawn_blocking(|| offline::load(&Source::at(source, None))).await.unwrap().unwrap();
    let (zxid, digest, sessions) = (state.zxid(), state.digest(), state.counts().sessions);
    format!("zxid {zxid}, digest {digest:016x}, {sessions} sessions")
}

/// A line for each node, with all that a client can see of it.
async fn describe(client: &Client) -> String {
    let (mut text, mut waiting) = (String::new(), vec!["/".to_owned()]);
    while let Some(path) = waiting.pop() {
        let (data, stat) = client.get_data(&path).await.unwrap();
        let acl = client.get_acl(&path).await.unwrap().0.into_iter();
        let acl = acl.map(|acl| format!("{}:{}:{}", acl.scheme(), acl.id(), acl.permission()));
        writeln!(text, "{path} \"{}\" {:?} {stat:?}", data.escape_ascii(), Vec::from_iter(acl))
            .unwrap();
        let mut names = client.list_children(&path).await.unwrap();
        names.sort_by(|a, b| b.cmp(a));
        waiting.extend(names.iter().map(|name| format!("{}/{name}", path.trim_end_matches('/'))));
    }
    text
}

async fn write_fixture(folder: &Path) {
    fs::create_dir(folder).expect("a release's fixture is written once");
    let mut cluster = Cluster::start_with(1, |config| {
        config.storage.snapshots_kept = 1;
        config.storage.compress = true;
    })
    .await;
    let node = &mut cluster[0];
    let client = authenticated(node).await;
    // The log is trimmed, so the first half is only in the snapshot and the second only in the log.
    write_one_of_everything(node, &client, "/snapshot").await;
    node.word("csnp").await;
    wait_until("a trimmed log", async || node.figure("lgif", "first_log_idx").await > 1).await;
    write_one_of_everything(node, &client, "/log").await;

    let (tree, data) = (describe(&client).await, node.config.data_dir.clone());
    let mut backup = ringkeeper(&["backup", "--config"]);
    backup.arg(data.with_extension("toml")).arg("--to").arg(folder.join("backup"));
    assert!(backup.status().unwrap().success());
    node.process().signal(libc::SIGTERM);
    assert!(node.process().exit().await.success());

    for file in [data.join("lock"), data.join("log/lock"), node.config.admin_token_file()] {
        fs::remove_file(file).unwrap();
    }
    // Zeros ahead of the log's end only make writes faster.
    for segment in entries(&data.join("log")) {
        let bytes = fs::read(&segment).unwrap();
        let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        fs::write(segment, &bytes[..used.next_multiple_of(SECTOR_BYTES)]).unwrap();
    }
    copy(&data, &folder.join("data"));
    let summary = summarize(folder.join("backup")).await;
    fs::write(folder.join("contents.txt"), format!("{summary}\n{tree}")).unwrap();
}

async fn write_one_of_everything(node: &Node, client: &Client, top: &str) {
    let at = |name: &str| format!("{top}/{name}");
    let open = |mode: CreateMode| mode.with_acls(Acls::anyone_all());
    let thirty_years = Duration::from_secs(30 * 365 * 24 * 60 * 60);
    create(client, top, &b"compressible ".repeat(20)).await;
    for (name, options) in [
        ("sequential-", open(CreateMode::PersistentSequential)),
        ("private", CreateMode::Persistent.with_acls(Acls::creator_all())),
        ("ttl", PERSISTENT.with_ttl(thirty_years)),
        ("container", open(CreateMode::Container)),
        ("container/ephemeral", EPHEMERAL),
        ("reaped", open(CreateMode::Container)),
        ("reaped/child", PERSISTENT),
        ("ünï", PERSISTENT),
    ] {
        client.create(&at(name), b"\0\xff", &options).await.unwrap();
    }
    let readable = [Acl::new(Permission::READ, AuthId::anyone())];
    client.set_acl(&at("ünï"), &readable, None).await.unwrap();
    client.delete(top, None).await.unwrap_err();
    let mut multi = client.new_multi_writer();
    multi.add_check_version(top, 0).unwrap();
    multi.add_set_data(&at("private"), b"changed", Some(0)).unwrap();
    multi.add_delete(&at("reaped/child"), None).unwrap();
    multi.commit().await.unwrap();

    let short = Hello { timeout: Duration::from_secs(2), ..Hello::default() };
    let (_, session) = Connection::session(&node.address(), short).await;
    let (mut resumed, _) = Connection::session(&node.address(), session).await;
    resumed.ok(Request::create_ephemeral(&at("expired"))).await;
    node.raw_client().await.ok(Request::close()).await;
    for name in ["reaped", "expired"] {
        wait_until(name, async || client.check_stat(&at(name)).await.unwrap().is_none()).await;
    }
}
