//! The order of replies and events on a connection.

use futures_util::future::{join, join_all};

use crate::harness::Cluster;
use crate::harness::raw::{Connection, OK, Request};

#[tokio::test]
async fn a_pipelined_read_sees_the_write_before_it_and_not_the_one_after() {
    const PAIRS: i32 = 500;
    let cluster = Cluster::start(3).await;
    let (leader, [follower, _]) = cluster.roles().await;
    for place in [follower, leader] {
        let path = format!("/counter-{place}");
        let mut connection = cluster[place].raw_client().await;
        let mut last = connection.ok(Request::create(&path, b"")).await;
        let pair = |n: i32| [Request::set(&path, n.to_string().as_bytes()), Request::get(&path)];
        connection.send((0..PAIRS).flat_map(pair)).await;

        for n in 0..PAIRS {
            let write = connection.receive().await.unwrap();
            let read = connection.receive().await.unwrap();
            assert_eq!((write.xid, write.error, read.xid), (last.xid + 1, OK, last.xid + 2));
            assert_eq!(read.data(), n.to_string());
            assert!(
                last.zxid < write.zxid && write.zxid <= read.zxid,
                "{last:?} {write:?} {read:?}"
            );
            last = read;
        }
    }
}

#[tokio::test]
async fn a_watch_set_between_two_pipelined_writes_fires_for_the_second() {
    let cluster = Cluster::start(3).await;
    let (_, [follower, _]) = cluster.roles().await;
    let mut connection = cluster[follower].raw_client().await;
    let requests = [
        Request::create("/a", b"1"),
        Request::get_and_watch("/a"),
        Request::set("/a", b"2"),
        Request::set("/a", b"3"),
    ];
    connection.send(requests).await;
    let mut xids = Vec::new();
    while xids.last() != Some(&4) {
        xids.push(connection.receive().await.unwrap().xid);
    }
    assert_eq!(xids, [1, 2, -1, 3, 4]);
}

#[tokio::test]
async fn a_read_after_sync_sees_what_another_node_acknowledged() {
    let cluster = Cluster::start(3).await;
    let (leader, [follower, _]) = cluster.roles().await;
    let mut writer = cluster[leader].raw_client().await;
    let mut reader = cluster[follower].raw_client().await;
    writer.ok(Request::create("/a", b"")).await;
    for n in 0..100 {
        writer.ok(Request::set("/a", n.to_string().as_bytes())).await;
        reader.send([Request::sync(), Request::get("/a")]).await;
        assert_eq!(reader.receive().await.unwrap().error, OK);
        assert_eq!(reader.receive().await.unwrap().data(), n.to_string());
    }
}

const WATCHED: [&str; 3] = ["/a", "/b", "/c"];

/// Reads the last watched node until it holds `value`. By then each watch must have fired, once.
async fn read_until(connection: &mut Connection, value: &str) -> Vec<i64> {
    let (mut paths, mut event_zxids, mut last_zxid) = (Vec::new(), Vec::new(), 0);
    connection.send([Request::get("/c")]).await;
    loop {
        let frame = connection.receive().await.unwrap();
        assert!(frame.zxid >= last_zxid, "{frame:?} came after zxid {last_zxid}");
        last_zxid = frame.zxid;
        if let Some(path) = frame.event_path() {
            paths.push(path);
            event_zxids.push(frame.zxid);
        } else if frame.data() == value {
            assert_eq!(paths, WATCHED);
            return event_zxids;
        } else {
            assert!(paths.len() < WATCHED.len(), "a read after the event gave the old data");
            connection.send([Request::get("/c")]).await;
        }
    }
}

/// The kernel spreads connections over a node's cores, so a dozen each reach several.
#[tokio::test]
async fn every_core_sends_events_in_one_order_and_before_the_data() {
    let cluster = Cluster::start_with(3, |config| config.cores.dedicated_raft = Some(false)).await;
    let mut writer = cluster[0].raw_client().await;
    for path in WATCHED {
        writer.ok(Request::create(path, b"")).await;
    }
    // Opening a session is a write, so each of these already sees the nodes.
    let nodes = cluster.iter().cycle().take(36);
    let mut watchers = join_all(nodes.map(|node| node.raw_client())).await;

    for round in 0..10 {
        let value = round.to_string();
        for watcher in &mut watchers {
            for path in WATCHED {
                watcher.ok(Request::get_and_watch(path)).await;
            }
        }
        let readers = join_all(watchers.iter_mut().map(|watcher| read_until(watcher, &value)));
        let writes = async {
            writer.send(WATCHED.map(|path| Request::set(path, value.as_bytes()))).await;
            let mut zxids = Vec::new();
            for _ in WATCHED {
                zxids.push(writer.receive().await.unwrap().zxid);
            }
            zxids
        };
        let (seen, written) = join(readers, writes).await;
        assert!(seen.iter().all(|zxids| *zxids == written), "{written:?} were seen as {seen:?}");
    }
}
