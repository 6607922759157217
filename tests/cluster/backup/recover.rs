//! A cluster of one from a survivor.

use ringkeeper::cluster::offline::{self, Directories, Source};
use tokio::task::spawn_blocking;

use super::*;

#[tokio::test]
async fn a_survivor_serves_alone_and_emptied_nodes_join_it() {
    let mut cluster = Cluster::start(3).await;
    let (leader, [survivor, third]) = cluster.roles().await;
    let client = cluster[survivor].client().await;
    let (lock, _) = client.create("/lock", b"", &EPHEMERAL).await.unwrap();
    // With one node down, every write that is acknowledged is on the survivor's disk.
    cluster[third].kill();
    let writer = Writer::start(cluster[leader].client().await, "/work").await;
    writer.advance(100).await;
    take_snapshot(&cluster[survivor]).await;
    writer.advance(100).await;
    cluster[leader].kill();
    let written = writer.fail().await;
    cluster[survivor].kill();

    let id = survivor + 1;
    let told = run(&cluster.sandbox, &format!("recover --config node-{id}.toml")).await;
    let kept = told.split('"').nth(1).unwrap();
    assert_mentions(&run(&cluster.sandbox, &format!("inspect {kept} --tree /")).await, &["/lock"]);
    cluster[survivor].spawn();
    assert_eq!(cluster[survivor].serving().await, "standalone");
    let client = cluster[survivor].client().await;
    written.verify(&client).await;
    let (again, _) = client.create("/lock", b"", &EPHEMERAL).await.unwrap();
    assert!(again.czxid >> 32 > lock.czxid >> 32);

    cluster[leader].spawn().logs("another cluster").await;
    cluster[leader].kill();
    for place in [leader, third] {
        fs::remove_dir_all(&cluster[place].config.data_dir).unwrap();
    }
    cluster.start_stopped().await;
    cluster.roles().await;
    written.verify(&cluster[third].client().await).await;
}

#[tokio::test]
async fn an_interrupted_recovery_serves_nothing_and_can_be_repeated() {
    // What a run has moved aside when it is cut short, at one step after another.
    let moved = ["identity", "log", "log.key", "snapshots"];
    for count in 0..=moved.len() {
        let mut cluster = Cluster::start(1).await;
        create(&cluster.client().await, "/early", b"").await;
        take_snapshot(&cluster[0]).await;
        create(&cluster.client().await, "/late", b"").await;
        run(&cluster.sandbox, "backup -c node-1.toml --to node-1/recovering.backup").await;
        cluster[0].kill();
        for name in &moved[..count] {
            fs::rename(cluster[0].config.data_dir.join(name), cluster.sandbox.path(name)).unwrap();
        }
        if count == 1 {
            assert_mentions(&cluster[0].spawn().refusal().await, &["identity"]);
        }

        run(&cluster.sandbox, "recover -c node-1.toml --era 3").await;
        let source = Source::Node(Directories::of(&cluster[0].config));
        let state = spawn_blocking(move || offline::load(&source)).await.unwrap().unwrap();
        assert!(state.view("/late").is_some(), "after {count} moves");
        assert!(!cluster[0].config.data_dir.join("recovering.backup").exists());
    }
}
