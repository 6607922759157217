//! Things that happen to many clients at once.

use std::time::Duration;

use tokio::sync::mpsc::{self, error::TryRecvError};

use super::requests::*;
use super::rig::{Client, Rig};
use crate::limits::REPORT_INTERVAL_MS;
use crate::shard::link::ToShard;
use crate::state::Command;
use crate::wire::OpCode;

const SESSIONS: usize = 20_000;

/// Sends all the handshakes before any is committed.
fn storm(rig: &mut Rig, hellos: &[Hello]) -> Vec<Client> {
    let clients: Vec<_> = hellos.iter().map(|hello| rig.say_hello(0, hello)).collect();
    rig.commit();
    for (client, hello) in clients.iter().zip(hellos) {
        assert_eq!(rig.take_welcome(*client, hello), Some(TIMEOUT_MS as i32));
    }
    clients
}

#[test]
fn tens_of_thousands_of_sessions_reconnect_and_expire_beside_a_healthy_one() {
    let mut rig = Rig::new();
    let healthy = rig.connect(0);
    let first = storm(&mut rig, &vec![Hello::default(); SESSIONS]);
    let hellos: Vec<_> = first.iter().map(|client| rig.socket(*client).hello.clone()).collect();
    let second = storm(&mut rig, &hellos);
    assert!(first.iter().all(|client| !rig.is_open(*client)));
    assert!(second.iter().all(|client| rig.is_open(*client)));

    let expire = |hello: &Hello| {
        let generation = rig.state.session(hello.session).unwrap().generation;
        Command::Expire { session: hello.session, generation }
    };
    let expiries: Vec<_> = hellos.iter().map(expire).collect();
    rig.begin_commit(&expiries);
    let mut open = SESSIONS + 1;
    while rig.shards[0].has_chores() {
        assert_eq!(rig.ask_between_chores(healthy, &[get("/")]), ["Ok"]);
        rig.step(0);
        let closed = open - rig.shards[0].connections.len();
        assert!(closed <= 100, "{closed} sockets were closed in one go");
        open -= closed;
    }
    assert_eq!((open, rig.state.counts().sessions), (1, 1));
    assert_eq!(rig.ask(healthy, &[create("/a")]), ["Ok /a"]);
}

#[test]
fn a_crowd_with_bulky_input_is_served_a_few_at_a_time_and_lighter_clients_pass_it() {
    let mut rig = Rig::new();
    let [light, medium] = [0; 2].map(|shard| rig.connect(shard));
    let crowd = storm(&mut rig, &vec![Hello::default(); 500]);
    let mut heard: Vec<_> = (crowd.iter())
        .map(|client| rig.ask_between_chores(*client, &vec![get("/"); 200]).len())
        .collect();
    let served = |heard: &[usize]| heard.iter().filter(|replies| **replies > 0).count();
    assert!((1..50).contains(&served(&heard)), "{} were served at once", served(&heard));

    assert_eq!(rig.ask_between_chores(light, &[get("/")]), ["Ok"]);
    assert!(rig.ask_between_chores(medium, &vec![get("/"); 50]).is_empty());
    rig.step(0);
    assert_eq!(rig.heard(medium).len(), 50);
    crowd.iter().zip(&mut heard).for_each(|(client, heard)| *heard += rig.heard(*client).len());
    assert!(served(&heard) < 70, "{} were served after one round", served(&heard));

    rig.settle();
    crowd.iter().zip(&mut heard).for_each(|(client, heard)| *heard += rig.heard(*client).len());
    assert_eq!(heard, [200; 500]);
}

#[test]
fn large_replies_shorten_the_slices_of_the_line_and_sessions_live_on_in_it() {
    let mut rig = Rig::new();
    let crowd = storm(&mut rig, &vec![Hello::default(); 100]);
    rig.ask(crowd[0], &[create("/value"), set("/value", vec![0; 16 << 10])]);
    let (first, rest) = crowd.split_at(10);
    for client in first {
        rig.ask_between_chores(*client, &vec![get("/"); 1000]);
    }
    for client in rest {
        assert!(rig.ask_between_chores(*client, &vec![get("/value"); 25]).is_empty());
    }

    // Nothing comes from them between the two reports, since they are not read.
    for _ in 0..2 {
        rig.now += Duration::from_millis(REPORT_INTERVAL_MS);
        rig.shards[0].handle_time(rig.now);
        assert!(rig.report().unwrap().len() >= rest.len());
        rig.shards[0].handle_message(rig.now, ToShard::Renewed { refused: Vec::new() });
    }
    rig.shards[0].do_chores();
    assert_eq!(rig.shards[0].poll_woken().count(), 1);
}

#[test]
fn in_the_middle_of_an_update_only_what_the_old_version_can_answer_is_answered() {
    let mut rig = Rig::new();
    let [early, reader, newcomer, writer] = [0; 4].map(|shard| rig.connect(shard));
    rig.ask(writer, &[create("/first"), create("/a"), set("/a", "old")]);
    rig.ask(early, &[watch("/first")]);
    let watchers = storm(&mut rig, &vec![Hello::default(); 1000]);
    watchers.iter().for_each(|watcher| drop(rig.ask(*watcher, &[watch("/a")])));

    rig.send(writer, &[set("/first", ""), set("/a", "new")]);
    rig.begin_commit(&[]);
    assert!(rig.shards[0].is_updating());
    assert_eq!(rig.ask_between_chores(reader, &[get("/a")]), ["Ok old"]);
    assert_eq!(rig.ask_between_chores(early, &[get("/a")]), ["DataChanged /first"]);
    assert_eq!(rig.ask_between_chores(writer, &[get("/a")]), ["Ok"]);
    assert!(rig.ask_between_chores(newcomer, &[watch("/a")]).is_empty());

    rig.settle();
    assert_eq!(rig.heard(early), ["Ok new"]);
    assert_eq!(rig.heard(writer), ["Ok", "Ok new"]);
    assert_eq!(rig.heard(newcomer), ["Ok new"]);
    assert!(watchers.iter().all(|watcher| rig.heard(*watcher) == ["DataChanged /a"]));
}

#[test]
fn a_stopping_shard_answers_what_it_has_begun_and_begins_nothing() {
    let mut rig = Rig::new();
    let (busy, idle, silent) = (rig.connect(0), rig.connect(0), rig.dial(0, false));
    rig.send(busy, &[create("/begun"), get("/begun")]);
    let (draining, mut drained) = mpsc::channel(1);
    rig.tell_all(move || ToShard::Stop(draining.clone()));
    let late = rig.dial(0, false);
    assert!([idle, silent, late].iter().all(|client| !rig.is_open(*client)));

    // Its lease runs out meanwhile, and is renewed as at any other time.
    rig.advance(TIMEOUT_MS / 2);
    assert!(rig.ask(busy, &[create("/late"), bare(OpCode::Ping)]).is_empty());
    assert_eq!(drained.try_recv(), Err(TryRecvError::Empty));
    assert_eq!(rig.report().unwrap().len(), 1);
    rig.renew();
    assert_eq!(rig.heard(busy), ["Ok /begun", "Ok"]);
    assert_eq!(drained.try_recv(), Err(TryRecvError::Disconnected));
    assert!(rig.state.inspect("/late").is_none());
}

#[test]
fn a_read_behind_a_write_is_sent_when_its_update_ends_in_a_later_slice() {
    let mut rig = Rig::new();
    let (reader, writer) = (rig.connect(0), rig.connect(0));
    rig.send(writer, &[create("/mine"), create("/watched")]);
    rig.commit();
    for _ in 0..1000 {
        let watcher = rig.connect(0);
        rig.ask(watcher, &[watch("/watched")]);
    }
    rig.send(reader, &[set("/mine", "new"), get("/mine")]);
    rig.send(writer, &[set("/watched", "new")]);
    rig.commit();
    assert_eq!(rig.heard(reader).len(), 2);
}
