//! Clients that ask for more than a node has.

use super::requests::*;
use super::rig::{Client, Rig};
use crate::limits::*;
use crate::state::{Caller, Identities, ServerFacts};
use crate::wire::features::FLAGS_PATH;
use crate::wire::{Dialect, ErrorCode, OpCode, Put, Reader, Request};

const LARGE_BYTES: usize = 1_000_000;
const NAME_BYTES: usize = 100;

fn buffered_bytes(rig: &Rig) -> usize {
    rig.shared.desks.iter().map(|desk| desk.buffered_bytes.get() as usize).sum()
}

/// Makes `/wide`, every third child of which is ephemeral, and `/large`.
fn fill(rig: &mut Rig, owner: Client, children: usize) {
    let child =
        |n| create_as(&format!("/wide/{n:0NAME_BYTES$}"), (n % 3 == 0).into(), "world", "anyone");
    let mut calls = vec![create("/wide"), create("/large"), set("/large", vec![7; LARGE_BYTES])];
    calls.extend((0..children).map(child));
    assert!(rig.ask(owner, &calls).iter().all(|reply| reply.starts_with("Ok")));
}

fn list(path: &str) -> Call {
    read(OpCode::GetChildren2, path, false)
}

/// Connects so many clients to the first shard, which send `calls` and read nothing.
fn deaf_crowd(rig: &mut Rig, count: usize, calls: &[Call]) -> Vec<Client> {
    let ask = |_| {
        let client = rig.connect(0);
        rig.socket(client).client_reads = false;
        rig.send(client, calls);
        client
    };
    (0..count).map(ask).collect()
}

#[test]
fn a_reply_in_slices_is_the_reply_that_is_built_at_once() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    rig.ask(client, &[get(FLAGS_PATH)]);
    fill(&mut rig, client, 9000);
    let nested = (1..9000).step_by(3).map(|n| create(&format!("/wide/{n:0NAME_BYTES$}/inner")));
    rig.ask(client, &Vec::from_iter(nested));
    rig.ask(client, &[set(&format!("/wide/{:0NAME_BYTES$}", 4001), vec![9; LARGE_BYTES])]);
    let detailed = |flags: [u8; 3]| {
        call(OpCode::FilteredListWithStatsAndData, |out| {
            out.put_str("/wide");
            out.put_bool(false);
            out.put_raw(&flags);
        })
    };
    let mut calls = vec![get("/large"), list("/wide"), get("/missing"), list("/large"), get("/")];
    calls.extend([[0, 1, 1], [1, 0, 1], [2, 1, 0]].map(detailed));
    calls.extend([i32::MAX, 10_000].map(|limit| with_number(OpCode::ListRecursive, "/", limit)));
    calls.push(multi(OpCode::MultiRead, &calls));
    calls.push(call(OpCode::GetEphemerals, |out| out.put_str("/wide")));

    let (identities, server) = (&Identities::default(), ServerFacts::default());
    let session = rig.socket(client).hello.session;
    let caller = Caller { session, identities, dialect: Dialect::ClickHouse, server };
    // Behind a write, they are all answered in one go and most are put off.
    for first in [bare(OpCode::Ping), set("/", "")] {
        rig.send(client, &[&[first], &calls[..]].concat());
        rig.commit();
        let frames = rig.frames(client);
        assert_eq!(frames.len(), 1 + calls.len());
        for (frame, call) in frames[1..].iter().zip(&calls) {
            let Ok(Request::Read(read)) = Request::parse(call.opcode, &call.body, caller.dialect)
            else {
                panic!("{} is a read", call.opcode);
            };
            let mut whole = Vec::new();
            assert_eq!(frame.error, rig.state.read(&read, caller, &mut whole, |_, _| ()));
            assert!(frame.body == whole, "opcode {}", call.opcode);
        }
    }
    assert_eq!(buffered_bytes(&rig), 0);
}

#[test]
fn a_long_listing_waits_for_its_reader_and_keeps_its_version_and_its_watch() {
    const CHILDREN: usize = 20_000;
    let mut rig = Rig::new();
    let (lister, writer) = (rig.connect(0), rig.connect(0));
    fill(&mut rig, writer, CHILDREN);
    rig.socket(lister).client_reads = false;
    rig.send(lister, &[read(OpCode::GetChildren, "/wide", true), list("/wide")]);
    let key = rig.socket(lister).key.unwrap();
    let built = rig.shards[0].connections.live(key).unwrap().output.frames.len();
    assert!((1..2 * CONNECTION_UNSENT_BYTES_PAUSE).contains(&built));
    assert_eq!(rig.ask(writer, &[create("/wide/z"), get("/wide/z")]), ["Ok /wide/z", "Ok"]);

    rig.let_read(lister);
    let [before, event, after] = &rig.frames(lister)[..] else { panic!("three frames") };
    assert_eq!(before.body.len(), 4 + CHILDREN * (4 + NAME_BYTES));
    assert_eq!(Reader::new(&before.body).i32(), Ok(CHILDREN as i32));
    assert_eq!(event.describe(), "ChildrenChanged /wide");
    assert_eq!(Reader::new(&after.body).i32(), Ok(CHILDREN as i32 + 1));
}

#[test]
fn a_reply_beyond_the_limit_is_refused_without_being_built() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    fill(&mut rig, client, 0);
    let steps = vec![get("/large"); REPLY_BYTES_MAX / LARGE_BYTES + 1];
    let calls = [multi(OpCode::MultiRead, &steps), get("/")];
    assert_eq!(rig.ask(client, &calls), ["BadArguments", "Ok"]);
}

#[test]
fn clients_that_do_not_read_are_paused_and_then_closed_while_others_are_served() {
    let mut rig = Rig::new();
    let healthy = rig.connect(0);
    fill(&mut rig, healthy, 3000);
    let mut deaf = Vec::new();
    for call in [get("/large"), list("/wide"), multi(OpCode::MultiRead, &vec![get("/large"); 50])] {
        deaf.extend(deaf_crowd(&mut rig, 400, &vec![call; 20]));
    }
    assert!(buffered_bytes(&rig) <= BUFFERED_BYTES_MAX);
    assert!(deaf.iter().all(|client| rig.is_open(*client)));
    rig.send(healthy, &[get("/large")]);
    assert_eq!(Reader::new(&rig.frames(healthy)[0].body).bytes(), Ok(&[7; LARGE_BYTES][..]));
    rig.let_read(deaf[0]);
    assert_eq!(rig.frames(deaf[0]).len(), 20);

    (0..20).for_each(|_| rig.advance(LAG_TIMEOUT_MS / 8));
    let open = deaf[1..].iter().filter(|client| rig.is_open(**client)).count();
    assert_eq!(open, SHARD_LAGGARDS_TOLERATED);
    assert!(rig.is_open(healthy) && rig.is_open(deaf[0]));
}

#[test]
fn unread_events_have_a_total_and_none_is_skipped_for_those_who_stay() {
    const EVENTS: usize = 100;
    let mut rig = Rig::new();
    let (keen, writer) = (rig.connect(0), rig.connect(1));
    let path = format!("/{}", "x".repeat(50_000));
    rig.ask(writer, &[create(&path)]);
    let add_watch = [with_number(OpCode::AddWatch, "/", 1)];
    rig.ask(keen, &add_watch);
    let deaf = deaf_crowd(&mut rig, 40, &add_watch);
    for _ in 0..EVENTS {
        rig.ask(writer, &[set(&path, "")]);
        assert_eq!(rig.frames(keen).len(), 1);
        assert!(buffered_bytes(&rig) <= BUFFERED_BYTES_MAX);
    }
    let spared: Vec<_> = deaf.iter().copied().filter(|client| rig.is_open(*client)).collect();
    assert!((1..deaf.len()).contains(&spared.len()));
    rig.let_read(spared[0]);
    assert_eq!(rig.frames(spared[0]).len(), 1 + EVENTS);
}

#[test]
fn large_requests_wait_for_space_which_those_that_stop_halfway_lose() {
    let mut rig = Rig::new();
    let large = [set("/", vec![7; LARGE_BYTES])];
    let fit = LARGE_REQUESTS_BYTES_MAX / rig.shards.len() / LARGE_BYTES;
    let begin = |_| {
        let client = rig.connect(0);
        let bytes = rig.encode(client, &large);
        rig.send_bytes(client, &bytes[..100]);
        client
    };
    let stuck: Vec<_> = (0..fit).map(begin).collect();
    let (patient, modest) = (rig.connect(0), rig.connect(0));
    assert!(rig.ask(patient, &large).is_empty());
    assert!(rig.socket(patient).to_server.len() > LARGE_BYTES / 2);
    assert_eq!(rig.ask(modest, &[create("/a")]), ["Ok /a"]);

    rig.advance(LAG_TIMEOUT_MS);
    assert_eq!(rig.ask(patient, &[]), ["Ok"]);
    assert!(!rig.is_open(stuck[0]));
}

#[test]
fn a_full_node_refuses_only_growth_and_recovers() {
    let mut rig = Rig::with(|config| config.clients.memory_mib = Some(1));
    let (java, clickhouse) = (rig.connect(0), rig.connect(1));
    rig.ask(clickhouse, &[get(FLAGS_PATH)]);
    rig.ask(java, &[create("/a"), set("/a", "12"), create("/b"), set("/b", vec![0; LARGE_BYTES])]);
    // Names count as well as data.
    assert_eq!(rig.ask(java, &[create(&format!("/{}", "x".repeat(60_000)))]), ["Ok"]);

    let in_multi = multi(OpCode::Multi, &[delete("/a"), create("/c")]);
    assert_eq!(rig.ask(java, &[create("/c"), set("/a", "123"), in_multi]), ["QuotaExceeded"; 3]);
    assert_eq!(rig.ask(clickhouse, &[create("/c")]), ["SystemError"]);
    let late = rig.connect(0);
    let calls = [create("/a"), set("/a", "21"), watch("/a"), delete("/b")];
    assert_eq!(rig.ask(late, &calls), ["NodeExists", "Ok", "Ok 21", "Ok"]);
    assert_eq!(rig.ask(java, &[create("/c")]), ["Ok /c"]);
}

#[test]
fn the_watches_of_all_shards_count_against_the_budget() {
    let mut rig = Rig::with(|config| config.clients.memory_mib = Some(1));
    let (greedy, other) = (rig.connect(0), rig.connect(1));
    let await_node = |n: usize| read(OpCode::Exists, &format!("/{n:060000}"), true);
    let replies = rig.ask(greedy, &Vec::from_iter((0..20).map(await_node)));
    assert_eq!([&replies[0], &replies[19]], ["NoNode", "QuotaExceeded"]);
    assert_eq!(rig.ask(greedy, &[get("/")]), ["Ok"]);
    assert_eq!(rig.ask(other, &[create("/a")]), ["QuotaExceeded"]);
    rig.hang_up(greedy);
    assert_eq!(rig.ask(other, &[create("/a"), watch("/a")]), ["Ok /a", "Ok"]);
}

#[test]
fn paths_and_multis_beyond_their_limits_are_refused_before_the_log() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    rig.ask(client, &[get(FLAGS_PATH)]);
    let deep = |depth| create(&"/d".repeat(depth));
    let long = |bytes: usize| create(&format!("/missing/{}", "x".repeat(bytes - 9)));
    assert_eq!(rig.ask(client, &[deep(PATH_DEPTH_MAX), long(PATH_BYTES_MAX)]), ["NoNode"; 2]);

    let zxid = rig.state.zxid();
    let calls = [
        deep(PATH_DEPTH_MAX + 1),
        multi(OpCode::Multi, &[long(PATH_BYTES_MAX + 1)]),
        multi(OpCode::Multi, &vec![delete("/"); MULTI_STEPS_MAX + 1]),
    ];
    assert_eq!(rig.ask(client, &calls), [ErrorCode::BadArguments.name(); 3]);
    assert_eq!(rig.state.zxid(), zxid);
}

#[test]
fn a_full_node_turns_clients_away_and_frees_the_places_of_silent_sockets() {
    let mut rig = Rig::with(|config| config.clients.connections_max = Some(3));
    let (settled, silent) = ([rig.connect(0), rig.connect(1)], rig.dial(0, false));
    assert_eq!(rig.shake_hands(0, &Hello::default()).1, None);
    assert!(!rig.is_open(silent));
    rig.connect(0);
    assert_eq!(rig.shake_hands(0, &Hello::default()).1, None);
    assert!(settled.iter().all(|client| rig.is_open(*client)));
}

#[test]
fn too_many_unfinished_handshakes_cost_the_oldest_its_place() {
    let mut rig = Rig::new();
    let settled = rig.connect(0);
    let silent: Vec<_> = (0..=SHARD_HANDSHAKES_MAX).map(|_| rig.dial(0, false)).collect();
    rig.connect(0);
    assert!(rig.is_open(settled) && !rig.is_open(silent[0]) && rig.is_open(silent[2]));
}
