//! The files in `configs/` start real nodes, changed only in their addresses and paths.

use std::fs;
use std::path::Path;

use ringkeeper::config::Config;

use crate::harness::{Cluster, create, read};

async fn start_example(name: &str, size: u32) -> Cluster {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("configs").join(name);
    let example = Config::load(&file).unwrap();
    let mut cluster = Cluster::new(size).await;
    let secret_file = cluster.sandbox.path("secret");
    fs::write(&secret_file, "a secret for the example").unwrap();
    for node in cluster.iter_mut() {
        let Config { id, data_dir, listen, members, .. } = node.config.clone();
        node.config = Config { id, data_dir, listen, ..example.clone() };
        assert_eq!(node.config.members.len(), members.len());
        for (member, local) in node.config.members.iter_mut().zip(members) {
            (member.peer, member.client) = (local.peer, local.client);
        }
        if let Some(path) = &mut node.config.cluster.secret_file {
            path.clone_from(&secret_file);
        }
    }
    cluster.start_stopped().await;
    cluster
}

#[tokio::test]
async fn single_node() {
    let mut cluster = start_example("single-node.toml", 1).await;
    assert_eq!(cluster[0].serving().await, "standalone");
    create(&cluster[0].client().await, "/a", b"1").await;
}

#[tokio::test]
async fn three_nodes() {
    let cluster = start_example("three-nodes.toml", 3).await;
    assert!(cluster[0].config.cluster.secret_file.is_some());
    let (_, [first, second]) = cluster.roles().await;
    create(&cluster[first].client().await, "/a", b"1").await;
    assert_eq!(read(&cluster[second].client().await, "/a").await.unwrap(), b"1");
}
