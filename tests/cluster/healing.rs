//! A node with damaged files refills from its peers. Without peers it refuses to guess.

use std::fs;
use std::path::{Path, PathBuf};

use ringkeeper::cluster::decoders::ImageLoader;
use ringkeeper::runtime;
use ringkeeper::state::Changes;
use ringkeeper::storage::{DataDir, Snapshots};

use crate::harness::{Cluster, Node, assert_mentions, create, flip_byte, read};

const VALUE: &[u8] = b"what the damage hits";

async fn with_data(mut cluster: Cluster) -> Cluster {
    cluster.start_stopped().await;
    write_value(&cluster[0]).await;
    cluster
}

async fn write_value(node: &Node) {
    let client = node.client().await;
    create(&client, "/kept", VALUE).await;
    // Damage to the last write could pass for a torn one.
    create(&client, "/later", b"").await;
}

async fn assert_holds_value(node: &Node) {
    assert_eq!(read(&node.client().await, "/kept").await.as_deref(), Some(VALUE));
}

/// Flips a byte of the entry that holds [`VALUE`], and returns its file.
fn damage_log(node: &Node) -> PathBuf {
    let find = |path: PathBuf| {
        let at = fs::read(&path).unwrap().windows(VALUE.len()).position(|bytes| bytes == VALUE)?;
        Some((path, at as u64))
    };
    let (path, offset) = node.segments().into_iter().find_map(find).expect("the value is logged");
    flip_byte(&path, offset);
    path
}

/// Returns the folder in which node 1, the founder, has kept its old files.
async fn heals(cluster: &mut Cluster, damage: impl FnOnce(&Node)) -> Option<PathBuf> {
    assert_holds_value(&cluster[0]).await;
    let before = cluster[0].incarnation();
    cluster[0].kill();
    damage(&cluster[0]);

    cluster[0].start().await;
    assert_ne!(cluster[0].incarnation(), before);
    assert_holds_value(&cluster[0]).await;
    // No write succeeds now without its vote.
    cluster[1].kill();
    create(&cluster[0].client().await, "/healed", b"").await;
    cluster[0].folders_set_aside().pop()
}

fn kept_in(aside: &Path, folder: &str, file: &Path) -> bool {
    aside.join(folder).join(file.file_name().unwrap()).exists()
}

#[tokio::test]
async fn a_damaged_log() {
    let mut cluster = with_data(Cluster::new(3).await).await;
    let mut segment = PathBuf::new();
    let aside = heals(&mut cluster, |node| segment = damage_log(node)).await.unwrap();
    assert!(kept_in(&aside, "log", &segment));
    let named = [segment.to_str().unwrap(), "damaged at offset", aside.to_str().unwrap()];
    assert_mentions(&cluster[0].process().log(), &named);
}

#[tokio::test]
async fn damaged_snapshots() {
    let mut cluster = with_data(Cluster::new(3).await).await;
    cluster[0].trim_log().await;
    let snapshots = cluster[0].snapshots();
    let damage = |_: &Node| snapshots.iter().for_each(|path| flip_byte(path, 60));
    let aside = heals(&mut cluster, damage).await.unwrap();
    assert!(snapshots.iter().all(|path| kept_in(&aside, "snapshots", path)));
}

#[tokio::test]
async fn missing_snapshots() {
    let mut cluster = with_data(Cluster::new(3).await).await;
    cluster[0].trim_log().await;
    let damage = |node: &Node| node.snapshots().iter().for_each(|it| fs::remove_file(it).unwrap());
    assert!(heals(&mut cluster, damage).await.unwrap().join("identity").exists());
    assert_mentions(&cluster[0].process().log(), &["entries 0 to ", "no snapshot holds them"]);
}

#[tokio::test]
async fn a_damaged_identity() {
    let mut cluster = with_data(Cluster::new(3).await).await;
    let aside = heals(&mut cluster, |node| flip_byte(&node.identity_file(), 45)).await;
    assert!(aside.unwrap().join("identity").exists());
}

#[tokio::test]
async fn a_lost_log_directory() {
    let mut cluster = Cluster::new(3).await;
    let log_dir = cluster.sandbox.path("log-disk");
    cluster[0].config.log_dir = Some(log_dir.clone());
    let mut cluster = with_data(cluster).await;
    let aside = heals(&mut cluster, |_| fs::remove_dir_all(log_dir).unwrap()).await;
    assert!(aside.unwrap().join("log.key").exists());
}

#[tokio::test]
async fn an_emptied_data_directory_whose_log_directory_remains() {
    let mut cluster = Cluster::new(3).await;
    cluster[0].config.log_dir = Some(cluster.sandbox.path("log-disk"));
    let mut cluster = with_data(cluster).await;
    heals(&mut cluster, |node| fs::remove_dir_all(&node.config.data_dir).unwrap()).await;
}

#[tokio::test]
async fn an_emptied_data_directory() {
    let mut cluster = with_data(Cluster::new(3).await).await;
    let empty = |node: &Node| fs::remove_dir_all(&node.config.data_dir).unwrap();
    assert_eq!(heals(&mut cluster, empty).await, None);
}

#[tokio::test]
async fn a_lone_node_falls_back_on_its_older_snapshot() {
    let mut cluster = with_data(Cluster::new(1).await).await;
    let node = &mut cluster[0];
    node.trim_log().await;
    node.kill();
    let newest = node.snapshots().pop().unwrap();
    fs::File::options().write(true).open(&newest).unwrap().set_len(100).unwrap();

    node.start().await;
    assert_holds_value(node).await;
    assert!(newest.with_extension("damaged").exists());
}

#[tokio::test]
async fn a_lone_node_names_the_damage_and_changes_nothing() {
    let mut cluster = with_data(Cluster::new(1).await).await;
    let node = &mut cluster[0];
    node.kill();
    let sound = node.segments().into_iter().map(|path| (fs::read(&path).unwrap(), path));
    let sound: Vec<_> = sound.collect();
    let segment = damage_log(node);

    let message = node.spawn().refusal().await;
    assert_mentions(&message, &[segment.to_str().unwrap(), "damaged at offset", "backup"]);

    sound.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    node.start().await;
    assert_holds_value(node).await;
}

async fn waits(node: &mut Node) {
    node.process().logs("waiting to join the cluster").await;
    assert_eq!(node.mode().await, None);
}

/// Also follows the cure in `docs/failures.md` for log disks that were only not mounted.
#[tokio::test]
async fn nodes_that_are_all_damaged_form_no_empty_cluster() {
    let mut cluster = Cluster::new(3).await;
    for node in cluster.iter_mut() {
        node.config.log_dir = Some(node.config.data_dir.with_extension("disk"));
    }
    let mut cluster = with_data(cluster).await;
    cluster.iter_mut().for_each(Node::kill);
    let mounted = Vec::from_iter(cluster.iter().map(|node| node.config.log_dir.clone()));
    for node in cluster.iter_mut() {
        node.config.log_dir = Some(node.config.data_dir.with_extension("empty"));
    }
    cluster.iter_mut().for_each(|node| _ = node.spawn());
    for node in cluster.iter_mut() {
        waits(node).await;
    }

    cluster.iter_mut().for_each(Node::kill);
    for (node, log_dir) in cluster.iter_mut().zip(mounted) {
        let aside = node.folders_set_aside().pop().unwrap();
        for name in ["identity", "log.key", "snapshots"] {
            fs::rename(aside.join(name), node.config.data_dir.join(name)).unwrap();
        }
        node.config.log_dir = log_dir;
    }
    cluster.start_stopped().await;
    assert_holds_value(&cluster[0]).await;
}

#[tokio::test]
async fn a_damaged_node_does_not_help_elect_one_that_lacks_an_entry() {
    let mut cluster = Cluster::start(3).await;
    let (holder, [damaged, lagging]) = cluster.roles().await;
    cluster[lagging].kill();
    write_value(&cluster[holder]).await;
    cluster.iter_mut().for_each(Node::kill);
    damage_log(&cluster[damaged]);

    cluster[lagging].spawn();
    cluster[damaged].spawn();
    waits(&mut cluster[damaged]).await;
    assert_eq!(cluster[lagging].mode().await, None);

    cluster.start_stopped().await;
    for node in cluster.iter() {
        assert_holds_value(node).await;
    }
}

#[tokio::test]
async fn a_leader_that_cannot_read_an_entry_for_a_follower_gives_way() {
    let mut cluster = Cluster::start(3).await;
    let (first, [second, lagging]) = cluster.roles().await;
    cluster[lagging].kill();
    write_value(&cluster[first]).await;
    // A restart leaves the entry on disk only.
    cluster[first].spawn();
    cluster[second].start().await;
    let leads = cluster[first].serving().await == "leader";
    let leader = if leads { first } else { second };
    let segment = damage_log(&cluster[leader]);

    cluster[lagging].spawn();
    cluster[leader].process().logs("refills from its peers").await;
    assert_mentions(&cluster[leader].process().log(), &[segment.to_str().unwrap()]);
    cluster.roles().await;
    for node in cluster.iter() {
        assert_holds_value(node).await;
    }
}

/// Changes the newest snapshot as bad memory could have: with checksums and a digest that fit.
fn falsify_snapshot(data_dir: &Path) {
    runtime::block_on(async {
        let dir = DataDir::open(data_dir, None).await.unwrap();
        let snapshots = Snapshots::open(&dir, 1).await.unwrap();
        let index = snapshots.list()[0].index;
        let (mut reader, mut loader) =
            (snapshots.read(index).await.unwrap(), ImageLoader::default());
        while let Some(block) = reader.next_block().await.unwrap() {
            loader.push(&block).unwrap();
        }
        let mut image = loader.finish().unwrap();
        image.state.set_config(0, "wrong", &mut Changes::default());
        let mut writer = snapshots.create(index).await.unwrap();
        for block in image.into_blocks() {
            writer.write_block(&block).await.unwrap();
        }
        writer.commit().await.unwrap();
    });
}

#[tokio::test]
async fn a_replica_whose_state_differs_stops_and_says_so() {
    let mut cluster = with_data(Cluster::new(3).await).await;
    let (leader, [odd, other]) = cluster.roles().await;
    cluster[odd].snapshot().await;
    cluster[odd].kill();
    let data_dir = cluster[odd].config.data_dir.clone();
    std::thread::spawn(move || falsify_snapshot(&data_dir)).join().unwrap();

    cluster[odd].spawn();
    create(&cluster[leader].client().await, "/next", b"").await;
    let message = cluster[odd].process().refusal().await;
    assert_mentions(&message, &["differs from that of a majority", "empty its data directory"]);
    assert_holds_value(&cluster[other]).await;
}
