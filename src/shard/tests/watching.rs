use super::requests::*;
use super::rig::Rig;
use crate::state::digest_id;
use crate::wire::{OpCode, Put};

const NOTHING: [&str; 0] = [];

fn add_watch(path: &str, recursive: bool) -> Call {
    with_number(OpCode::AddWatch, path, recursive.into())
}

#[test]
fn an_event_follows_the_read_that_asked_and_precedes_the_reply_that_shows_it() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    let calls = [create("/a"), set("/a", "1"), watch("/a"), set("/a", "2"), set("/a", "3")];
    assert_eq!(rig.ask(client, &calls), ["Ok /a", "Ok", "Ok 1", "DataChanged /a", "Ok", "Ok"]);
}

#[test]
fn a_watch_set_in_the_middle_of_a_batch_sees_only_later_changes() {
    let mut rig = Rig::new();
    let (early, watcher, late) = (rig.connect(0), rig.connect(0), rig.connect(1));
    rig.send(early, &[create("/a"), set("/a", "early")]);
    rig.send(watcher, &[create("/b"), watch("/a"), create("/c"), get("/a")]);
    rig.send(late, &[set("/a", "late")]);
    rig.commit();
    let frames = rig.frames(watcher);
    assert!(frames.is_sorted_by_key(|frame| frame.zxid));
    let heard: Vec<_> = frames.iter().map(|frame| frame.describe()).collect();
    assert_eq!(heard, ["Ok /b", "Ok early", "Ok /c", "DataChanged /a", "Ok late"]);
}

#[test]
fn a_change_is_one_event_however_many_watches_match() {
    let mut rig = Rig::new();
    let (watcher, writer) = (rig.connect(0), rig.connect(1));
    rig.ask(writer, &[create("/a"), create("/a/b")]);
    let children = |path| read(OpCode::GetChildren, path, true);
    let one_shot = [watch("/a/b"), children("/a/b"), children("/a")];
    rig.ask(watcher, &one_shot);
    rig.ask(watcher, &[add_watch("/a/b", false), add_watch("/a", true), add_watch("/", true)]);
    rig.ask(writer, &[delete("/a/b"), create("/a/b"), create("/a/b/c"), set("/", "")]);
    let expected = [
        "Deleted /a/b",
        "ChildrenChanged /a",
        "Created /a/b",
        "Created /a/b/c",
        "ChildrenChanged /a/b",
        "DataChanged /",
    ];
    assert_eq!(rig.heard(watcher), expected);
}

#[test]
fn a_failed_multi_fires_nothing_and_leaves_the_watch() {
    let mut rig = Rig::new();
    let (watcher, writer) = (rig.connect(0), rig.connect(0));
    rig.ask(watcher, &[create("/a"), watch("/a")]);
    rig.ask(writer, &[multi(OpCode::Multi, &[set("/a", "x"), delete("/missing")])]);
    assert_eq!(rig.heard(watcher), NOTHING);
    rig.ask(writer, &[multi(OpCode::Multi, &[set("/a", "x"), set("/a", "y")])]);
    assert_eq!(rig.heard(watcher), ["DataChanged /a"]);
}

#[test]
fn watches_are_checked_and_removed_by_type() {
    let mut rig = Rig::new();
    let (client, other) = (rig.connect(0), rig.connect(0));
    rig.ask(client, &[create("/a"), watch("/a"), add_watch("/a", false)]);
    rig.ask(other, &[watch("/a")]);
    let check = |watcher| with_number(OpCode::CheckWatches, "/a", watcher);
    let remove = |watcher| with_number(OpCode::RemoveWatches, "/a", watcher);
    let calls = [check(1), check(2), remove(2), check(2), check(4), remove(5), remove(3), check(3)];
    let expected = ["NoWatcher", "Ok", "Ok", "NoWatcher", "Ok", "NoWatcher", "Ok", "NoWatcher"];
    assert_eq!(rig.ask(client, &calls), expected);
    assert_eq!(rig.ask(client, &[set("/a", "")]), ["Ok"]);
    assert_eq!(rig.heard(other), ["DataChanged /a"]);
}

#[test]
fn events_need_the_right_to_read() {
    let mut rig = Rig::new();
    let (stranger, owner) = (rig.connect(0), rig.connect(0));
    rig.ask(stranger, &[add_watch("/", true)]);
    rig.ask(owner, &[auth("digest", "a:b"), add_watch("/", true)]);
    let secret = create_as("/secret", 0, "digest", &digest_id(b"a:b"));
    assert_eq!(rig.ask(owner, &[secret]), ["Created /secret", "Ok /secret"]);
    rig.ask(owner, &[create("/open")]);
    assert_eq!(rig.heard(stranger), ["Created /open"]);
}

#[test]
fn restored_watches_fire_for_exactly_what_was_missed_and_may_be_seen() {
    let mut rig = Rig::new();
    let writer = rig.connect(0);
    rig.ask(writer, &["/same", "/changed", "/gone", "/parent"].map(create));
    let seen = rig.state.zxid();
    let secret = create_as("/secret", 0, "digest", "a:b");
    rig.ask(writer, &[set("/changed", ""), delete("/gone"), create("/parent/new"), secret]);

    let lists: [&[&str]; 5] = [
        &["/same", "/changed", "/gone"],
        &["/parent/new", "/later", "/secret"],
        &["/same", "/parent"],
        &["/changed"],
        &["/parent"],
    ];
    let restore = call(OpCode::SetWatches2, |out| {
        out.put_i64(seen);
        for list in lists {
            out.put_len(list.len());
            list.iter().for_each(|path| out.put_str(path));
        }
    });
    let client = rig.connect(1);
    let missed = [
        "DataChanged /changed",
        "Deleted /gone",
        "Created /parent/new",
        "ChildrenChanged /parent",
        "Ok",
    ];
    assert_eq!(rig.ask(client, &[restore]), missed);

    rig.ask(writer, &[set("/same", ""), create("/later"), create("/same/x")]);
    rig.ask(writer, &[set("/changed", ""), delete("/parent/new"), create("/gone")]);
    let later = [
        "DataChanged /same",
        "Created /later",
        "ChildrenChanged /same",
        "DataChanged /changed",
        "Deleted /parent/new",
    ];
    assert_eq!(rig.heard(client), later);
}

#[test]
fn the_watches_of_a_closed_connection_go_in_slices() {
    let mut rig = Rig::new();
    let (client, other) = (rig.connect(0), rig.connect(0));
    let exists = |number| read(OpCode::Exists, &format!("/{number}"), true);
    rig.ask(client, &(0..5000).map(exists).collect::<Vec<_>>());
    rig.ask(other, &[exists(7)]);
    let key = rig.socket(client).key.take().unwrap();
    rig.shards[0].handle_gone(key);
    rig.shards[0].do_chores();
    assert!(rig.shards[0].has_chores());
    rig.advance(0);
    assert_eq!(rig.shards[0].core.watches.counts(), [1, 1, 1]);
}
