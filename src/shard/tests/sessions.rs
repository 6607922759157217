use super::requests::*;
use super::rig::Rig;
use crate::limits::{EXPIRY_GRACE_MS, HANDSHAKE_TIMEOUT_MS, REPORT_INTERVAL_MS};
use crate::shard::link::{Role, ToShard};
use crate::state::{Command, State};
use crate::wire::OpCode;

const LEASE_MS: u64 = TIMEOUT_MS / 3 + EXPIRY_GRACE_MS;
const NOTHING: [&str; 0] = [];

#[test]
fn a_client_that_pings_on_time_never_waits() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    let session = rig.socket(client).hello.session;
    for _ in 0..10 {
        rig.advance(TIMEOUT_MS / 3 - REPORT_INTERVAL_MS);
        assert_eq!(rig.ask(client, &[bare(OpCode::Ping), get("/")]), ["Ok", "Ok"]);
        assert_eq!(rig.report(), None);
        rig.advance(REPORT_INTERVAL_MS);
        assert_eq!(rig.report(), Some(vec![session]));
        rig.renew();
    }
    rig.hang_up(client);
    assert_eq!(rig.shards[0].poll_deadline(), None);
}

#[test]
fn replies_wait_for_a_lease_that_counts_from_the_report() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    rig.advance(LEASE_MS);
    assert_eq!(rig.ask(client, &[get("/")]), NOTHING);
    assert!(rig.report().is_some());

    // An answer that is this late proves nothing any more.
    rig.advance(LEASE_MS);
    assert_eq!(rig.report(), None);
    rig.renew();
    assert_eq!(rig.heard(client), NOTHING);

    assert!(rig.report().is_some());
    rig.advance(LEASE_MS - 1);
    rig.renew();
    assert_eq!(rig.heard(client), ["Ok"]);
}

#[test]
fn events_are_not_held_and_are_no_sign_of_life() {
    let mut rig = Rig::new();
    let watcher = rig.connect(0);
    rig.ask(watcher, &[watch("/")]);
    rig.advance(REPORT_INTERVAL_MS);
    rig.report().unwrap();
    rig.renew();
    rig.advance(2 * LEASE_MS);
    let writer = rig.connect(1);
    rig.ask(writer, &[set("/", "")]);
    assert_eq!(rig.heard(watcher), ["DataChanged /"]);
    rig.advance(REPORT_INTERVAL_MS);
    assert_eq!(rig.report(), None);
}

#[test]
fn a_session_stays_alive_while_its_write_is_in_the_log() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    rig.send(client, &[create("/a")]);
    for _ in 0..100 {
        rig.advance(REPORT_INTERVAL_MS);
        assert_eq!(rig.report().map(|sessions| sessions.len()), Some(1));
        rig.renew();
    }
    assert_eq!(rig.ask(client, &[]), ["Ok /a"]);
}

#[test]
fn a_refused_session_is_closed_without_its_held_reply() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    rig.advance(LEASE_MS);
    rig.send(client, &[get("/")]);
    let refused = rig.report().unwrap();
    rig.tell(0, ToShard::Renewed { refused });
    assert!(!rig.is_open(client) && rig.heard(client).is_empty());
}

#[test]
fn resuming_closes_the_older_connection_and_fences_its_writes() {
    for shard in [0, 1] {
        let mut rig = Rig::new();
        let old = rig.connect(1);
        let (hello, new) = (rig.socket(old).hello.encode(), rig.dial(shard, false));
        rig.send_bytes(new, &hello);
        rig.send(old, &[create("/old")]);
        rig.commit();
        assert!(!rig.is_open(old) && rig.heard(old).is_empty());
        rig.socket(new).to_client.clear();
        assert_eq!(rig.ask(new, &[get("/old"), create("/new")]), ["NoNode", "Ok /new"]);
    }
}

#[test]
fn a_wrong_password_is_told_expired_and_harms_nobody() {
    let mut rig = Rig::new();
    let owner = rig.connect(0);
    let hello = Hello { password: [1; 16], ..rig.socket(owner).hello.clone() };
    let (other, timeout_ms) = rig.shake_hands(0, &hello);
    assert_eq!((timeout_ms, rig.socket(other).hello.session), (Some(0), 0));
    assert!(!rig.is_open(other) && rig.is_open(owner));
}

#[test]
fn a_client_that_is_ahead_is_closed_without_a_reply() {
    let mut rig = Rig::new();
    let (client, timeout_ms) = rig.shake_hands(0, &Hello { last_zxid_seen: 9, ..Hello::default() });
    assert!(timeout_ms.is_none() && !rig.is_open(client));
}

#[test]
fn closing_a_session_sends_its_events_and_then_the_reply() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    let ephemeral = create_as("/e", 1, "world", "anyone");
    let calls = [ephemeral, watch("/e"), bare(OpCode::CloseSession), get("/")];
    rig.send(client, &calls);
    rig.advance(2 * LEASE_MS);
    assert_eq!(rig.ask(client, &[]), ["Ok /e", "Ok", "Deleted /e", "Ok"]);
    assert!(!rig.is_open(client));
}

#[test]
fn expiry_and_lost_outcomes_close_only_whom_they_concern() {
    let mut rig = Rig::new();
    let [expired, lost, bystander] = [0; 3].map(|shard| rig.connect(shard));
    let session = rig.socket(expired).hello.session;
    let generation = rig.state.session(session).unwrap().generation;
    rig.commit_after(&[Command::Expire { session, generation }]);
    rig.send(lost, &[create("/a")]);
    rig.shards[0].poll_proposal().unwrap();
    rig.tell(0, ToShard::Lost { count: 1 });
    assert_eq!([expired, lost].map(|client| rig.is_open(client)), [false; 2]);
    assert_eq!(rig.ask(bystander, &[create("/b")]), ["Ok /b"]);
}

#[test]
fn a_new_role_keeps_clients_but_a_snapshot_or_a_lost_quorum_drops_them() {
    for message in [ToShard::Reset(State::new()), ToShard::Serving(None)] {
        let mut rig = Rig::new();
        let clients: Vec<_> = (0..200).map(|_| rig.connect(0)).collect();
        rig.tell(0, ToShard::Serving(Some(Role::Follower)));
        assert!(clients.iter().all(|client| rig.is_open(*client)));
        rig.send(clients[0], &[create("/a")]);
        rig.tell(0, message);
        assert!(clients.iter().all(|client| !rig.is_open(*client)));
        rig.commit();
    }
}

#[test]
fn read_only_service_is_for_local_sessions_that_ask_for_it() {
    let willing = Hello { read_only: true, ..Hello::default() };
    let mut rig = Rig::starting(|config| config.clients.read_only = true);
    assert_eq!(rig.shake_hands(0, &willing).1, None);
    rig.tell_all(|| ToShard::Reset(State::new()));
    rig.tell_all(|| ToShard::Serving(Some(Role::Follower)));
    let replicated = rig.connect(0);
    rig.ask(replicated, &[create("/a"), set("/a", "x")]);
    let replicated = Hello { read_only: true, ..rig.socket(replicated).hello.clone() };

    rig.tell_all(|| ToShard::Serving(None));
    assert_eq!(rig.shake_hands(0, &Hello::default()).1, None);
    assert_eq!(rig.shake_hands(0, &replicated).1, None);
    let [local, silent] = [0, 1].map(|shard| rig.shake_hands(shard, &willing).0);
    assert!(rig.socket(local).hello.read_only);
    for _ in 0..10 {
        rig.advance(TIMEOUT_MS / 3);
        assert_eq!(rig.ask(local, &[set("/a", "y"), get("/a")]), ["NotReadOnly", "Ok x"]);
    }
    assert!(!rig.is_open(silent));
    assert_eq!(rig.report(), Some(vec![replicated.session]));
    rig.tell_all(|| ToShard::Serving(Some(Role::Follower)));
    assert!(!rig.is_open(local));
}

#[test]
fn only_a_connection_without_a_handshake_times_out() {
    let mut rig = Rig::new();
    let (client, mute) = (rig.connect(0), rig.dial(0, false));
    rig.advance(HANDSHAKE_TIMEOUT_MS - 1);
    rig.send_bytes(mute, &[0]);
    assert!(rig.is_open(mute));
    rig.advance(1);
    assert!(!rig.is_open(mute) && rig.is_open(client));
}

#[test]
fn the_limit_per_address_spans_shards() {
    let mut rig = Rig::with(|config| config.clients.connections_per_address = 2);
    let [first, _, third] = [0, 1, 1].map(|shard| rig.dial(shard, false));
    assert!(!rig.is_open(third));
    rig.hang_up(first);
    rig.connect(1);
}
