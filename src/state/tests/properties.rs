//! What must hold after any sequence of requests.

use proptest::collection::vec;
use proptest::prelude::*;

use super::{World, blocks, load};
use crate::state::{Changes, Command, LoadError};
use crate::wire::{Dialect, OpCode};

/// Few names, so that steps often meet each other's nodes. `/a` has a quota.
fn step() -> impl Strategy<Value = String> {
    let verb = prop_oneof![
        4 => "create|create2|createIfNotExists",
        1 => "createContainer",
        3 => "delete|tryRemove|setData|removeRecursive|check",
    ];
    let data = "null|x|y\\*300|";
    let acl = "world:anyone:(cdrwa|cdrw|cdwa)|auth::cdrwa";
    let any = (verb, "(/[ab]){1,3}", data, acl, prop_oneof![Just(0), 0..5]).prop_map(
        |(verb, path, data, acl, flags)| {
            format!("{verb} {path} data={data} acl={acl} flags={flags}")
        },
    );
    prop_oneof![8 => any, 1 => "createTtl (/[ab]){1,3} flags=5 ttl=[1-9]"]
}

fn line() -> impl Strategy<Value = String> {
    prop_oneof![
        8 => ("[pq]", step()).prop_map(|(name, step)| format!("{name}: {step}")),
        2 => vec(step(), 0..4).prop_map(|steps| format!("p: multi {}", steps.join(" ; "))),
        1 => "p: setAcl (/[ab]){1,2} acl=(world:anyone|auth:):cdrwa",
        1 => "reap (/[ab]){1,3}|clock [1-9]|q: (closeSession|connect|resume q)",
    ]
}

fn world_after(lines: &[String]) -> World {
    let mut world = World::new();
    let setup = [
        "p: connect",
        "p: auth digest p:secret",
        "q: connect",
        "p: create /zookeeper/quota/a",
        "p: create /zookeeper/quota/a/zookeeper_limits data=count=2;countHardLimit=5",
        "p: create /zookeeper/quota/a/zookeeper_stats",
    ];
    for line in setup.into_iter().chain(lines.iter().map(String::as_str)) {
        world.run(line);
    }
    world
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(96))]

    #[test]
    fn replicas_and_snapshots_agree(lines in vec(line(), 0..60)) {
        world_after(&lines).assert_consistent();
    }

    #[test]
    fn a_held_version_never_changes(before in vec(line(), 0..30), after in vec(line(), 1..30)) {
        let mut world = world_after(&before);
        let (held, saved) = (world.state.clone(), blocks(&world.state));
        for line in &after {
            world.run(line);
        }
        prop_assert_eq!(blocks(&held), saved);
    }

    #[test]
    fn a_failed_multi_only_uses_a_zxid(lines in vec(line(), 0..30), steps in vec(step(), 1..6)) {
        let (mut world, mut expected) = (world_after(&lines), world_after(&lines));
        let output = world.run(&format!("p: multi {} ; check /missing", steps.join(" ; ")));
        expected.run("p: multi");
        prop_assert!(!output.iter().any(|line| line.starts_with("event")));
        prop_assert_eq!(world.state.digest(), expected.state.digest());
        prop_assert_eq!(blocks(&world.state), blocks(&expected.state));
        world.assert_consistent();
    }

    #[test]
    fn a_damaged_snapshot_is_refused(
        lines in vec(line(), 0..20),
        at in any::<prop::sample::Index>(),
        bit in 0..8u8,
    ) {
        let mut saved = blocks(&world_after(&lines).state);
        let at = at.index(saved[0].len());
        prop_assert!(load(&[saved[0][..at].to_vec()]).is_err());
        saved[0][at] ^= 1u8 << bit;
        prop_assert!(load(&saved).is_err());
    }

    #[test]
    fn a_mangled_request_keeps_the_state_whole(
        step in step(),
        opcode in prop::sample::select(OpCode::ALL),
        (at, byte) in any::<(prop::sample::Index, u8)>(),
        identities in vec(any::<u8>(), 0..12),
    ) {
        let mut state = world_after(&["p: create /a".to_owned()]).state;
        let (own_opcode, mut body) = super::requests::encode(&step);
        *at.get_mut(&mut body) = byte;
        for opcode in [own_opcode, opcode.code()] {
            let (identities, dialect, body) = (&identities, Dialect::ZooKeeper, &body);
            let request =
                Command::Request { session: 101, generation: 0, identities, dialect, opcode, body };
            state.apply(0, &request, Some(&mut Vec::new()), &mut Changes::default());
        }
        prop_assert_eq!(load(&blocks(&state)).unwrap().counts(), state.counts());
    }
}

#[test]
fn a_newer_snapshot_format_is_named() {
    assert_eq!(load(&[vec![0, 0, 0, 2]]).err(), Some(LoadError::Version(2)));
}

/// Logs and snapshots on disk hold these bytes. A change here needs a new tag or format version.
#[test]
fn the_stored_formats_are_fixed() {
    let (session, generation, password_hash) = (1, 2, [3; 16]);
    let request = |dialect| Command::Request {
        session,
        generation,
        identities: b"i",
        dialect,
        opcode: 4,
        body: b"b",
    };
    let commands = [
        Command::Open { session, password_hash, timeout_ms: 4, last_zxid_seen: 5 },
        Command::Resume { session, password_hash, timeout_ms: 4, last_zxid_seen: 5 },
        request(Dialect::ZooKeeper),
        request(Dialect::ClickHouse),
        Command::Expire { session, generation },
        Command::Reap { path: "/" },
    ];
    let connect = "0000000000000001 03030303030303030303030303030303 00000004 0000000000000005";
    let request = "0000000000000001 00000002 0000000169 00000004 0000000162";
    let expected = format!(
        "01{connect} 02{connect} 03{request} 04{request} 05 0000000000000001 00000002 06 000000012f"
    );
    let mut log = Vec::new();
    commands.iter().for_each(|command| command.encode(&mut log));
    assert_eq!(hex::encode(&log), expected.replace(' ', ""));
    assert_eq!(Command::decode_all(&log).collect::<Result<Vec<_>, _>>().unwrap(), commands);
    assert_eq!(
        Command::decode_all(&[9, 9, 9]).map(|command| command.is_err()).collect::<Vec<_>>(),
        [true]
    );

    let lines =
        ["clock 7", "p: create /e flags=1 data=x*300 acl=auth::r", "p: setData / data=null"];
    let snapshot = blocks(&world_after(&lines.map(str::to_owned)).state).concat();
    assert_eq!((snapshot.len(), crc32fast::hash(&snapshot)), (1171, 61_614_066));
}
