//! The leader removes containers and TTL nodes that are due, and no others.

use std::time::Duration;

use zookeeper_client::{Acls, CreateMode, CreateOptions, EventType};

use crate::harness::{Cluster, PERSISTENT, create, read, wait_until, within_deadline};

const CONTAINER: CreateOptions = CreateMode::Container.with_acls(Acls::anyone_all());
const BRIEF: CreateOptions = PERSISTENT.with_ttl(Duration::from_millis(300));
const LASTING: CreateOptions = PERSISTENT.with_ttl(Duration::from_secs(3_600));

#[tokio::test]
async fn only_what_is_due_is_reaped() {
    let cluster = Cluster::start(1).await;
    let client = cluster[0].client().await;
    let mut setup = client.new_multi_writer();
    for (path, options) in [
        ("/never-used", CONTAINER),
        ("/in-use", CONTAINER),
        ("/in-use/child", PERSISTENT),
        ("/lasting", LASTING),
        ("/due-with-child", BRIEF),
        ("/due-with-child/child", PERSISTENT),
        ("/outer", CONTAINER),
        ("/outer/inner", CONTAINER),
        ("/outer/inner/due", BRIEF),
    ] {
        setup.add_create(path, b"", &options).unwrap();
    }
    setup.commit().await.unwrap();

    wait_until("the reaper", async || read(&client, "/outer").await.is_none()).await;

    let mut left = client.list_children("/").await.unwrap();
    left.sort();
    assert_eq!(left, ["due-with-child", "in-use", "lasting", "never-used", "zookeeper"]);
}

#[tokio::test]
async fn a_new_leader_reaps_and_watches_fire() {
    let mut cluster = Cluster::start(3).await;
    let (leader, [follower, _]) = cluster.roles().await;
    let client = cluster[follower].client().await;
    client.create("/container", b"", &CONTAINER).await.unwrap();
    create(&client, "/container/child", b"").await;
    let (_, _, watch) = client.get_and_watch_data("/container").await.unwrap();

    cluster[leader].kill();
    client.delete("/container/child", None).await.unwrap();

    let event = within_deadline("the reaper", watch.changed()).await;
    assert_eq!(event.event_type, EventType::NodeDeleted);
}
