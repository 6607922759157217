use super::requests::*;
use super::rig::Rig;
use crate::shard::Appetite;
use crate::shard::link::ToShard;
use crate::state::State;
use crate::wire::{OpCode, Put};

#[test]
fn a_read_between_two_writes_of_one_batch_sees_only_the_first() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    let calls = [get("/a"), create("/a"), set("/a", "1"), get("/a"), set("/a", "2"), get("/a")];
    rig.send(client, &calls);
    assert_eq!(rig.heard(client), ["NoNode"]);
    rig.commit();
    let frames = rig.frames(client);
    let seen: Vec<_> =
        frames.iter().map(|frame| (frame.xid, frame.zxid, frame.describe())).collect();
    let expected = [(2, 2, "Ok /a"), (3, 3, "Ok"), (4, 3, "Ok 1"), (5, 4, "Ok"), (6, 4, "Ok 2")];
    assert_eq!(seen, expected.map(|(xid, zxid, text)| (xid, zxid, text.to_owned())));
}

#[test]
fn writes_of_several_connections_leave_as_one_proposal() {
    let mut rig = Rig::new();
    let (one, other) = (rig.connect(0), rig.connect(0));
    rig.send(one, &[create("/a"), get("/a"), get("/a"), create("/b"), create("/c")]);
    rig.send(other, &[create("/d")]);
    let proposal = rig.shards[0].poll_proposal().unwrap();
    assert_eq!((proposal.count, proposal.reads_before), (4, vec![1]));
    assert!(!rig.shards[0].has_proposal());
}

#[test]
fn a_read_behind_a_sync_sees_what_was_committed_before_it() {
    let mut rig = Rig::new();
    let (writer, reader) = (rig.connect(0), rig.connect(1));
    rig.send(writer, &[create("/a"), set("/a", "new")]);
    let sync = call(OpCode::Sync, |out| out.put_str("/"));
    assert_eq!(rig.ask(reader, &[sync, get("/a")]), ["Ok /", "Ok new"]);
}

#[test]
fn a_malformed_write_is_refused_in_its_turn_and_stays_out_of_the_log() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    let calls = [create("/a"), bare(OpCode::Create), bare(OpCode::Ping), create("/b")];
    assert_eq!(rig.ask(client, &calls), ["Ok /a", "MarshallingError", "Ok", "Ok /b"]);
    assert_eq!(rig.state.zxid(), 3);
}

#[test]
fn an_unknown_opcode_ends_the_connection_after_earlier_replies() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    let calls = [create("/a"), Call { opcode: 77, body: Vec::new() }, create("/b")];
    assert_eq!(rig.ask(client, &calls), ["Ok /a", "Unimplemented"]);
    assert!(!rig.is_open(client) && rig.state.inspect("/b").is_none());
}

#[test]
fn requests_may_arrive_a_byte_at_a_time() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    rig.socket(client).read_bytes = 1;
    assert_eq!(
        rig.ask(client, &[create("/a"), set("/a", "x"), get("/a")]),
        ["Ok /a", "Ok", "Ok x"]
    );
}

#[test]
fn a_greedy_client_gives_up_its_turn() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    let bytes = rig.encode(client, &vec![bare(OpCode::Ping); 5000]);
    let key = rig.socket(client).key.unwrap();
    rig.shards[0].handle_bytes(key, rig.now, &bytes);
    assert_eq!(rig.shards[0].appetite(key), Appetite::Resume);
    assert_eq!(rig.ask(client, &[]).len(), 5000);
}

#[test]
fn zxids_run_past_32_bits_and_xids_may_begin_again() {
    let mut rig = Rig::new();
    let state = State::at_zxid((1 << 32) - 4);
    rig.tell_all(|| ToShard::Reset(state.clone()));
    rig.state = state;
    let client = rig.connect(0);
    for first_xid in [i64::from(i32::MAX) - 1, 1] {
        rig.socket(client).next_xid = first_xid;
        rig.send(client, &[set("/", "1"), set("/", "2")]);
    }
    rig.commit();
    let (xids, zxids): (Vec<_>, Vec<_>) =
        rig.frames(client).iter().map(|it| (it.xid, it.zxid)).unzip();
    assert_eq!(xids, [i32::MAX - 1, i32::MAX, 1, 2].map(i64::from));
    assert_eq!(zxids, [-2, -1, 0, 1].map(|offset| (1 << 32) + offset));

    let hello = Hello { last_zxid_seen: zxids[3], ..rig.socket(client).hello.clone() };
    assert_eq!(rig.shake_hands(1, &hello).1, Some(TIMEOUT_MS as i32));
}
