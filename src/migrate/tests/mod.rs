//! `scripts/interop migration migration-formats` does all this with real ZooKeeper's files.

mod damage;
mod fuzzy;
mod member;

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use indicatif::ProgressBar;

use self::member::{Body, Member, SESSION};
use super::replay::password_of;
use super::{Folders, Risk, export, import, snappy, start_of};
use crate::state::{State, StoredStat, hash_password};
use crate::wire::{OpCode, Put, Stat};

fn listing(state: &State) -> Vec<String> {
    let mut lines = Vec::new();
    let Ok(()) = state.for_each_znode::<!>(|znode| {
        lines.push(format!("{znode:?}"));
        Ok(())
    });
    lines
}

fn stat(state: &State, path: &str) -> Stat {
    state.inspect(path).unwrap_or_else(|| panic!("{path} is missing")).0
}

/// One of each kind of node, in eight writes.
fn varied() -> Member {
    let mut member = Member::new();
    member.snapshot();
    member.write(Body::open_session());
    member.write(Body::create_as(OpCode::Create, "/old", None, &[0]));
    member.write(Body::create("/old/lock", true, 41));
    member.write(Body::create_as(OpCode::CreateContainer, "/box", Some(b""), &[0, 0, 0, 2]));
    let tail = [&3_i32.to_be_bytes()[..], &500_i64.to_be_bytes()].concat();
    member.write(Body::create_as(OpCode::CreateTtl, "/brief", Some(b""), &tail));
    member.write(Body::multi(&[Body::create("/box/é", false, 1), Body::delete("/box/é")]));
    member.write(Body::multi(&[Body::set("/old", b"lost", 1), Body::error()]));
    member.write(Body::set_acl("/old", "ann", 5));
    member
}

#[test]
fn every_kind_of_write_leaves_its_stat() {
    let imported = varied().assert_imports_whole();
    let state = &imported.state;
    assert_eq!((imported.transactions, imported.last_zxid, imported.verified_at), (8, 8, Some(8)));
    let expected = Stat {
        czxid: 2,
        mzxid: 2,
        ctime: 1002,
        mtime: 1002,
        version: 0,
        cversion: 81,
        aversion: 5,
        ephemeral_owner: 0,
        data_length: 0,
        num_children: 1,
        pzxid: 3,
    };
    assert_eq!(stat(state, "/old"), expected);
    let old = state.view("/old").unwrap();
    assert_eq!((old.data, &*old.acl.entries().next().unwrap().id), (None, "ann"));
    assert_eq!(Vec::from_iter(state.ephemerals(SESSION)), ["/old/lock"]);
    assert_eq!(Vec::from_iter(state.reapable(1505)), ["/box"]);
    assert_eq!(Vec::from_iter(state.reapable(1506)), ["/box", "/brief"]);
    let session = state.session(SESSION).unwrap();
    assert!(session.has_password(&hash_password(&password_of(SESSION))));
    assert_eq!(session.timeout_ms, 30_000);
}

#[test]
fn passwords_are_those_of_java_util_random() {
    // This id cancels ZooKeeper's salt, and `new Random(0).nextInt()` is -1155484576.
    assert_eq!(password_of(0xb341_5c00)[..4], (-1_155_484_576_i32).to_le_bytes());
}

#[test]
fn a_session_ends_with_or_without_a_list_and_a_digest() {
    for (list, writes_digests) in [(None, false), (None, true), (Some(&["/old/lock"][..]), true)] {
        let mut member = Member { writes_digests, ..varied() };
        member.write(Body::close_session(list));
        let imported = member.assert_imports_whole();
        assert_eq!((imported.state.counts().sessions, imported.state.counts().ephemerals), (0, 0));
        assert_eq!(stat(&imported.state, "/old").pzxid, 9);
        assert_eq!(imported.verified_at, Some(if writes_digests { 9 } else { 8 }));
    }
}

#[test]
fn compressed_snapshots_give_the_same_tree() {
    let gzip = |plain: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    };
    let snappy = |plain: &[u8]| {
        let mut stream = [&snappy::MAGIC[..], &[0, 0, 0, 1, 0, 0, 0, 1]].concat();
        for block in plain.chunks(32 << 10) {
            stream.put_bytes(&snap::raw::Encoder::new().compress_vec(block).unwrap());
        }
        stream
    };
    for (extension, compress) in [("gz", &gzip as &dyn Fn(&[u8]) -> Vec<u8>), ("snappy", &snappy)] {
        let mut member = varied();
        // Longer than any buffer on the way.
        member.write(Body::set("/box", &[7; 600_000], 1));
        member.snapshot();
        let name = format!("snapshot.9.{extension}");
        let compressed = compress(&fs::read(member.path("snapshot.9")).unwrap());
        member.remove("snapshot.9");
        member.remove("snapshot.0");
        fs::write(member.path(&name), &compressed[..compressed.len() / 2]).unwrap();
        member.assert_refused(&[&name, "truncated"]);
        fs::write(member.path(&name), compressed).unwrap();
        let imported = member.assert_imports_whole();
        assert_eq!((imported.transactions, imported.verified_at), (0, Some(9)));
    }
}

#[test]
fn logs_from_the_first_write_need_no_snapshot() {
    let member = varied();
    member.remove("snapshot.0");
    assert_eq!(member.assert_imports_whole().snapshot, None);
}

#[test]
fn elections_without_a_write_change_nothing_until_they_outrun_the_margin() {
    let mut member = Member { zxid: start_of(3), ..varied() };
    member.create_many(&["a"]);
    let before = member.import(&[]).unwrap().state;
    assert_eq!(before.zxid(), start_of(19));
    member.zxid = start_of(5);
    member.writes_digests = false;
    member.snapshot();
    assert_eq!(member.import(&[]).unwrap().state.digest(), before.digest());
    fs::write(member.path("acceptedEpoch"), "40").unwrap();
    assert_eq!(member.import(&[]).unwrap().state.zxid(), start_of(41));
}

#[test]
fn what_each_server_keeps_for_itself_is_made_anew() {
    let mut member = varied();
    for path in ["/zookeeper/quota/old", "/zookeeper/quota/old/zookeeper_stats"] {
        member.write(Body::create(path, false, 1));
    }
    member.write(Body::delete("/zookeeper/config"));
    member.write(Body::create("/old/more", false, 42));
    let state = member.import(&[]).unwrap().state;
    let usage = state.view("/zookeeper/quota/old/zookeeper_stats").unwrap();
    assert_eq!((usage.data, usage.stat.version), (Some(&b"count=3,bytes=6"[..]), 0));
    assert_eq!(stat(&state, "/zookeeper/config").aversion, -1);
}

#[test]
fn an_owner_that_is_no_session_is_dead_or_an_old_ttl() {
    let mut member = varied();
    for (path, owner) in [("/orphan", SESSION + 1), ("/ttl-of-3.5.3", i64::MIN | 60_000)] {
        member.session = owner;
        member.write(Body::create(path, true, -1));
    }
    let imported = member.import(&[]).unwrap();
    assert!(imported.state.inspect("/orphan").is_none());
    assert_eq!(stat(&imported.state, "/ttl-of-3.5.3").ephemeral_owner, 0);
    assert_eq!(imported.state.reapable(61_011).last(), Some("/ttl-of-3.5.3"));
    assert!(imported.warnings[0].starts_with("1 ephemeral"));

    member.session = StoredStat::ttl_owner(1).unwrap();
    member.write(Body::open_session());
    member.assert_refused(&["0xff00000000000001", "server 255"]);
}

#[test]
fn an_export_imports_as_the_same_tree_and_overwrites_nothing() {
    let state = varied().assert_imports_whole().state;
    let (target, progress) = (Member::new(), ProgressBar::hidden());
    let (data, logs) = (target.path("data"), target.path("data"));
    fs::create_dir_all(data.join("version-2.partial/left-by-a-kill")).unwrap();
    let exported = export(&state, &data, &progress).unwrap();
    assert_eq!(exported.snapshot, data.join("version-2/snapshot.1100000000"));
    assert_eq!((exported.ttl_nodes, exported.largest_value_bytes), (1, 3));
    assert_eq!(fs::read_dir(&data).unwrap().count(), 1);
    assert_eq!(fs::read(data.join("version-2/currentEpoch")).unwrap(), b"17");

    let refusal = export(&State::new(), &data, &progress).unwrap_err();
    assert!(refusal.to_string().contains("already holds files"));
    let back = import(&Folders { data, logs }, &[Risk::NoLogs], &progress).unwrap().state;
    assert_eq!(listing(&back), listing(&state));
    assert_eq!(back.session(SESSION), state.session(SESSION));
    assert!(back.zxid() > state.zxid());
}
