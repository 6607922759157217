//! `import`, `export` and a start from `zoo.cfg`. The ZooKeeper files here are our own exports.

use std::fs;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use ringkeeper::config::Address;
use ringkeeper::migrate;
use ringkeeper::state::{AclList, Draft, StoredStat, Znode};

use crate::harness::{
    Process, Sandbox, ask, assert_mentions, connect, create, read, ringkeeper, wait_until,
};

/// A ZooKeeper server's folder, with its `zoo.cfg`.
struct Member {
    folder: PathBuf,
    client: Address,
}

impl Member {
    fn ensemble(sandbox: &Sandbox, size: u32) -> Vec<Self> {
        let line = |id| format!("server.{id}={}:1\n", sandbox.address());
        let servers: String = (1..=size).map(line).collect();
        let member = |id: u32| {
            let (folder, client) = (sandbox.path(&format!("zk-{id}")), sandbox.address());
            let (path, host, port) = (folder.display(), client.host(), client.port());
            let text = format!(
                "dataDir={path}\ndataLogDir={path}/logs\nclientPortAddress={host}\n\
                 clientPort={port}\nadmin.serverAddress={host}\nsyncLimit=5\n\
                 metricsProvider.className=a.PrometheusMetricsProvider\n\
                 metricsProvider.httpHost={host}\n{servers}"
            );
            fs::create_dir_all(folder.join("logs/version-2")).unwrap();
            fs::write(folder.join("zoo.cfg"), text).unwrap();
            fs::write(folder.join("myid"), id.to_string()).unwrap();
            Self { folder, client }
        };
        (1..=size).map(member).collect()
    }

    /// A snapshot with `/kept`, and a log with no records.
    fn fill(&self, data: &[u8]) {
        let stat = StoredStat { czxid: 5, mzxid: 6, pzxid: 5, version: 1, ..StoredStat::default() };
        let mut draft = Draft::default();
        draft.create(
            Znode { path: "/kept", data: Some(data), acl: &AclList::default(), stat },
            None,
        );
        migrate::export(&draft.finish(6), &self.folder, &ProgressBar::hidden()).unwrap();
        let log = self.folder.join("logs/version-2/log.100000001");
        fs::write(log, b"ZKLG\0\0\0\x02\0\0\0\0\0\0\0\0").unwrap();
    }

    fn run(&self, arguments: &[&str]) -> Process {
        let mut command = ringkeeper(arguments);
        command.args(["--config", "zoo.cfg"]).current_dir(&self.folder);
        Process::spawn(command, &self.folder.join(arguments[0]))
    }

    async fn succeed(&self, arguments: &[&str]) -> String {
        let mut process = self.run(arguments);
        assert!(process.exit().await.success());
        process.output()
    }

    async fn serving(&self) {
        let serves = async || ask(&self.client, "srvr").await.is_ok_and(|it| it.contains("Mode: "));
        wait_until("a member to serve", serves).await;
    }
}

fn contents(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    files.sort();
    files
}

#[tokio::test]
async fn a_lone_server_moves_in_and_out() {
    let sandbox = Sandbox::new().await;
    let member = Member::ensemble(&sandbox, 1).remove(0);
    member.fill(b"old");
    let theirs = contents(&member.folder.join("version-2"));

    let advice = member.run(&["serve"]).refusal().await;
    assert_mentions(&advice, &["not imported", "ringkeeper import --from", "--config zoo.cfg"]);
    let wrong_folder = member.run(&["import", "--from", "logs"]).refusal().await;
    assert_mentions(&wrong_folder, &["logs", "--from"]);
    let zookeeper = std::net::TcpListener::bind(&member.client).unwrap();
    assert_mentions(&member.run(&["import"]).refusal().await, &["stop ZooKeeper"]);
    drop(zookeeper);
    assert!(!member.folder.join("ringkeeper").exists());

    assert_mentions(&member.succeed(&["import", "--from", "."]).await, &["znodes        5,"]);
    assert_mentions(&member.run(&["import"]).refusal().await, &["holds Ringkeeper data already"]);
    let server = member.run(&["serve"]);
    member.serving().await;
    assert_eq!(server.log().matches("syncLimit").count(), 1);
    let client = connect(&member.client.to_string()).await;
    let (data, stat) = client.get_data("/kept").await.unwrap();
    assert_eq!((&data[..], stat.czxid, stat.mzxid, stat.version), (&b"old"[..], 5, 6, 1));
    create(&client, "/added", b"new").await;
    assert!(client.get_data("/added").await.unwrap().1.czxid > 1 << 32);
    drop(server);

    assert_mentions(&member.run(&["export", "--to", "."]).refusal().await, &["already holds"]);
    assert_eq!(contents(&member.folder.join("version-2")), theirs);
    assert_mentions(&member.succeed(&["export", "--to", "back"]).await, &["znodes     6"]);
    let back = member.folder.join("back");
    let folders = migrate::Folders { data: back.clone(), logs: back };
    let back = migrate::import(&folders, &[migrate::Risk::NoLogs], &ProgressBar::hidden()).unwrap();
    assert_eq!(back.state.view("/added").unwrap().data, Some(&b"new"[..]));
}

#[tokio::test]
async fn members_that_have_not_imported_wait_for_one_that_has() {
    let sandbox = Sandbox::new().await;
    let members = Member::ensemble(&sandbox, 3);
    members.iter().for_each(|member| member.fill(b"old"));
    let mut servers = Vec::new();
    for member in &members[..2] {
        servers.push(member.run(&["serve"]));
        servers.last().unwrap().logs("ringkeeper import --from").await;
    }
    members[2].succeed(&["import"]).await;
    servers.push(members[2].run(&["serve"]));
    for member in &members {
        member.serving().await;
        let client = connect(&member.client.to_string()).await;
        assert_eq!(read(&client, "/kept").await.unwrap(), b"old");
    }
}

#[tokio::test]
async fn equal_imports_form_a_cluster_and_different_ones_do_not() {
    let sandbox = Sandbox::new().await;
    let members = Member::ensemble(&sandbox, 2);
    for (member, data) in members.iter().zip([b"one", b"two"]) {
        member.fill(data);
        member.succeed(&["import"]).await;
    }
    let (first, second) = (members[0].run(&["serve"]), members[1].run(&["serve"]));
    first.logs("no cluster can form").await;
    drop(second);

    for ours in ["ringkeeper", "logs/ringkeeper"] {
        fs::remove_dir_all(members[1].folder.join(ours)).unwrap();
    }
    members[1].succeed(&["import", "--from", "../zk-1", "--log-dir", "../zk-1/logs"]).await;
    let _second = members[1].run(&["serve"]);
    members[1].serving().await;
    let client = connect(&members[1].client.to_string()).await;
    assert_eq!(read(&client, "/kept").await.unwrap(), b"one");
}
