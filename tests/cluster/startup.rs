//! A start that cannot succeed ends with one message that gives the cause and the cure.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use ringkeeper::config::Config;

use crate::harness::{Cluster, Node, Process, Sandbox, assert_mentions, create, ringkeeper};

/// Runs `serve` in the sandbox with this text as its config.
fn serve(sandbox: &Sandbox, config: &str, options: &[&str]) -> Process {
    fs::write(sandbox.path("node.toml"), config).unwrap();
    let mut command = ringkeeper(&["serve", "--config", "node.toml"]);
    command.args(options).current_dir(sandbox.path(""));
    Process::spawn(command, &sandbox.path("node"))
}

#[tokio::test]
async fn a_wrong_config() {
    let sandbox = Sandbox::new().await;
    for (config, expected) in [
        ("\n[storage]\nsegment_mb = 1", "node.toml: line 3: unknown key `segment_mb`"),
        ("members = [{ id = 2, peer = 'localhost:1' }]", "id is 1, but the members are [2]"),
        ("cores.cpus = [100000]", "this process may use only"),
    ] {
        assert_mentions(&serve(&sandbox, config, &[]).refusal().await, &[expected]);
    }
    assert!(!sandbox.path("data").exists());
}

#[tokio::test]
async fn remote_peers_need_a_secret_and_the_message_makes_one() {
    let sandbox = Sandbox::new().await;
    let members = "members = [{ id = 1, peer = 'keeper.invalid:2888' }]";
    let message = serve(&sandbox, members, &["--check"]).refusal().await;
    assert_mentions(&message, &["keeper.invalid:2888", "RINGKEEPER_SECRET_FILE"]);

    let (_, cure) = message.split_once("To make one: ").unwrap();
    let made = Command::new("sh").args(["-c", cure]).current_dir(sandbox.path("")).status();
    assert!(made.unwrap().success());
    let cured = format!("{members}\ncluster.secret_file = 'ringkeeper.secret'");
    assert!(serve(&sandbox, &cured, &["--check"]).exit().await.success());
}

#[tokio::test]
async fn check_prints_the_effective_config_and_touches_nothing() {
    let sandbox = Sandbox::new().await;
    let mut process = serve(&sandbox, "id = 7\nauth.sasl_users.bob = 'hunter2'", &["--check"]);
    assert!(process.exit().await.success());
    let printed = process.output();
    assert_mentions(&printed, &["client = \"127.0.0.1:2181\"", "segment_mib = 64", ": Raft"]);
    assert!(!printed.contains("hunter2"));
    let config: Config = printed.parse().unwrap();
    assert_eq!(config.id, 7);
    assert!(config.data_dir.is_absolute() && !config.data_dir.exists());
}

#[tokio::test]
async fn a_port_that_another_program_holds() {
    let mut cluster = Cluster::new(3).await;
    let mut holders = Vec::new();
    let mut addresses = Vec::new();
    let (client, peer) = (cluster[0].address(), cluster[1].config.peer_address().unwrap());
    for address in [client, peer, cluster[2].config.admin_address().address] {
        holders.push(TcpListener::bind(&address).unwrap());
        addresses.push(address.to_string());
    }
    // Together, since each first waits a while for its port.
    for node in cluster.iter_mut() {
        node.spawn();
    }
    for (node, address) in cluster.iter_mut().zip(addresses) {
        assert_mentions(&node.process().refusal().await, &[&address, "in use", "choose another"]);
    }
}

#[tokio::test]
async fn a_port_or_folder_that_another_ringkeeper_holds() {
    let mut cluster = Cluster::new(1).await;
    let peer = cluster.sandbox.address();
    cluster[0].config.listen.peer = Some(peer.clone());
    cluster.start_stopped().await;
    let (client, folder) = (cluster[0].address(), cluster[0].config.data_dir.clone());

    let mut rivals = [2, 3, 4].map(|id| Node::new(&cluster.sandbox, id));
    rivals[0].config.listen.client = Some(client.clone());
    rivals[1].config.listen.peer = Some(peer.clone());
    rivals[2].config.data_dir = folder.clone();
    for rival in &mut rivals {
        rival.spawn();
    }

    assert_mentions(&rivals[0].process().refusal().await, &[&client.to_string(), "in use"]);
    assert_mentions(&rivals[1].process().refusal().await, &[&peer.to_string(), "in use"]);
    assert_mentions(&rivals[2].process().refusal().await, &[folder.to_str().unwrap(), "another"]);
    create(&cluster[0].client().await, "/undisturbed", b"").await;
}

#[tokio::test]
async fn an_unwritable_data_directory() {
    let mut cluster = Cluster::new(1).await;
    let folder = cluster[0].config.data_dir.clone();
    fs::create_dir(&folder).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o555)).unwrap();
    let message = cluster[0].spawn_with(obey_file_modes).refusal().await;
    assert_mentions(&message, &[folder.to_str().unwrap(), "Permission denied"]);
}

#[tokio::test]
async fn a_data_directory_that_is_a_file() {
    let mut cluster = Cluster::new(1).await;
    let file = cluster[0].config.data_dir.clone();
    fs::write(&file, "precious").unwrap();
    assert_mentions(&cluster[0].spawn().refusal().await, &[file.to_str().unwrap()]);
    assert_eq!(fs::read_to_string(file).unwrap(), "precious");
}

/// Root ignores file modes, unless it gives that capability up.
fn obey_file_modes(command: &mut Command) {
    const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
    // SAFETY: the closure makes one system call, which takes no pointer, and does not allocate.
    unsafe {
        command.pre_exec(|| {
            // This fails for other users, who have nothing to give up.
            libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE);
            Ok(())
        })
    };
}
