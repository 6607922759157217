use super::requests::*;
use super::rig::{Client, Rig};
use crate::limits::*;
use crate::shard::connection::Connection;
use crate::wire::{OpCode, Reader};

const VALUE_BYTES: usize = 100_000;
const EVENT_HEADER_BYTES: usize = 32;

fn connection(rig: &mut Rig, client: Client) -> &mut Connection {
    let key = rig.socket(client).key.unwrap();
    rig.shards[0].connections.live(key).unwrap()
}

#[test]
fn a_client_that_does_not_read_is_not_read() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    rig.ask(client, &[set("/", [7; VALUE_BYTES])]);
    rig.socket(client).client_reads = false;
    rig.send(client, &vec![get("/"); 200]);
    let unsent = connection(&mut rig, client).output.frames.len();
    assert!(unsent < CONNECTION_UNSENT_BYTES_PAUSE + 2 * VALUE_BYTES);
    rig.let_read(client);
    assert_eq!(rig.frames(client).len(), 200);
}

#[test]
fn large_reads_between_writes_are_put_off_and_keep_their_version_and_watches() {
    let mut rig = Rig::new();
    let (client, writer) = (rig.connect(0), rig.connect(1));
    rig.ask(client, &[create("/big"), set("/big", [7; VALUE_BYTES])]);
    rig.socket(client).client_reads = false;
    let round =
        [create_as("/n", 2, "world", "anyone"), read(OpCode::GetChildren, "/", true), get("/big")];
    rig.ask(client, &vec![round; 200].concat());
    let unsent = connection(&mut rig, client).output.frames.len();
    assert!(unsent < CONNECTION_UNSENT_BYTES_PAUSE + 2 * VALUE_BYTES);
    rig.ask(writer, &[delete("/big")]);

    rig.let_read(client);
    let frames = rig.frames(client);
    assert_eq!(frames.len(), 200 * 4);
    for (round, [created, listed, got, event]) in (0..).zip(frames.as_chunks().0) {
        assert_eq!([created.xid, listed.xid, got.xid], [3, 4, 5].map(|xid| xid + 3 * round));
        assert_eq!(Reader::new(&listed.body).i32(), Ok(round as i32 + 3));
        assert_eq!(
            (got.zxid, Reader::new(&got.body).bytes().unwrap().len()),
            (created.zxid, VALUE_BYTES)
        );
        assert_eq!(event.describe(), "ChildrenChanged /");
    }
}

#[test]
fn one_connection_has_a_bounded_number_of_requests_in_flight() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    let count = CONNECTION_IN_FLIGHT_REQUESTS_MAX + 100;
    rig.send(client, &vec![set("/", ""); count]);
    assert_eq!(connection(&mut rig, client).pending.len(), CONNECTION_IN_FLIGHT_REQUESTS_MAX);
    assert_eq!(rig.ask(client, &[]).len(), count);
    assert_eq!(connection(&mut rig, client).pending.capacity(), 0);
}

#[test]
fn without_credit_writers_wait_in_turn_and_count_as_alive_while_readers_go_on() {
    let mut rig = Rig::new();
    const LARGE_BYTES: usize = 1_000_000;
    let [modest, reader] = [0; 2].map(|shard| rig.connect(shard));
    let greedy =
        [0; SHARD_IN_FLIGHT_BYTES_MAX / CONNECTION_IN_FLIGHT_BYTES_MAX].map(|at| rig.connect(at));
    greedy.iter().for_each(|client| rig.send(*client, &vec![set("/", vec![7; LARGE_BYTES]); 6]));
    rig.send(modest, &[create("/a")]);
    let admitted = greedy.map(|client| connection(&mut rig, client).pending.len());
    assert_eq!(admitted.iter().sum::<usize>(), SHARD_IN_FLIGHT_BYTES_MAX / LARGE_BYTES + 1);
    assert!(connection(&mut rig, modest).pending.is_empty());
    for _ in 0..2 {
        rig.advance(REPORT_INTERVAL_MS);
        assert_eq!(rig.report().unwrap().len(), greedy.len() + 1);
        rig.renew();
    }
    rig.send(reader, &[get("/")]);
    assert_eq!(rig.heard(reader), ["Ok"]);

    rig.commit();
    rig.commit();
    assert_eq!(rig.heard(modest), ["Ok /a"]);
    assert!(greedy.iter().all(|client| rig.ask(*client, &[]).len() == 6));
}

#[test]
fn one_connection_puts_only_so_many_bytes_ahead_of_other_writers() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    let write = set("/", [7; VALUE_BYTES]);
    for (write, weight) in
        [(multi(OpCode::Multi, std::slice::from_ref(&write)), MULTI_BYTES_WEIGHT), (write, 1)]
    {
        rig.send(client, &vec![write; 60]);
        let admitted = connection(&mut rig, client).pending.len();
        assert_eq!(admitted, CONNECTION_IN_FLIGHT_BYTES_MAX / (weight * VALUE_BYTES) + 1);
        assert_eq!(rig.ask(client, &[]).len(), 60);
        assert_eq!(connection(&mut rig, client).writing_bytes, 0);
    }
}

#[test]
fn a_watcher_that_does_not_read_is_closed_rather_than_skipped() {
    let mut rig = Rig::new();
    let [deaf, keen, writer] = [0, 0, 1].map(|shard| rig.connect(shard));
    let path = format!("/{}", "x".repeat(VALUE_BYTES - EVENT_HEADER_BYTES - 1));
    rig.ask(writer, &[create(&path)]);
    for watcher in [deaf, keen] {
        rig.ask(watcher, &[with_number(OpCode::AddWatch, "/", 1)]);
    }
    rig.socket(deaf).client_reads = false;
    for _ in 0..=CONNECTION_UNSENT_EVENT_BYTES_MAX / VALUE_BYTES {
        assert!(rig.is_open(deaf));
        rig.ask(writer, &[set(&path, "")]);
        assert_eq!(rig.frames(keen).len(), 1);
    }
    assert!(!rig.is_open(deaf));
    assert_eq!(rig.shared.desks[0].buffered_bytes.get(), 0);
}
