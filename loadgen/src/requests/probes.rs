//! The kinds of request that are timed.

use anyhow::ensure;

use super::{Bench, Samples};
use crate::client::{Crowd, Session};
use crate::protocol::{ANY_VERSION, Expect, Mode, NO_WATCH, Pipeline, STAT_BYTES, op};
use crate::stats::timed;
use crate::tree::{self, LISTED_CHILDREN};

pub(super) type Probe = (&'static str, fn(&Bench, &mut Session) -> Samples);

/// Modes of addWatch.
const PERSISTENT: i32 = 0;
const RECURSIVE: i32 = 1;
/// The watcher type "any" of checkWatches and removeWatches.
const ANY_WATCH: [u8; 4] = 3i32.to_be_bytes();
const NODE_LIMIT: [u8; 4] = 1000u32.to_be_bytes();
/// How many of something a request has, where its name says 10.
const FEW: usize = 10;

pub(super) const ZOOKEEPER: &[Probe] = &[
    ("open and close a session", |b, _| {
        b.sample(|| timed(|| Crowd::open(&b.endpoint, b.args.depth)?.close()))
    }),
    ("create", |b, s| create(b, s, op::CREATE, Mode::Persistent)),
    ("create2", |b, s| create(b, s, op::CREATE2, Mode::Persistent)),
    ("create, ephemeral", |b, s| create(b, s, op::CREATE, Mode::Ephemeral)),
    ("create, sequential", create_sequential),
    ("createContainer", |b, s| create(b, s, op::CREATE_CONTAINER, Mode::Container)),
    ("createTTL", |b, s| create(b, s, op::CREATE_TTL, Mode::Ttl)),
    ("create under a quota", create_under_quota),
    ("delete", |b, s| b.between(s, |p, path| p.create(path, b.args.value_bytes), delete, nothing)),
    ("setData", |b, s| b.repeat(s, |p, leaf| p.set(leaf, b.args.value_bytes))),
    ("setACL", |b, s| b.repeat(s, |p, leaf| p.set_acl(leaf, b.args.value_bytes))),
    ("sync", |b, s| b.repeat(s, |p, leaf| p.sync(leaf))),
    ("multi of check, create, set, delete", |b, s| {
        b.repeat(s, |p, leaf| {
            p.multi(op::MULTI, |p| {
                p.check(leaf);
                p.create(format_args!("{leaf}/child"), b.args.value_bytes);
                p.set(leaf, b.args.value_bytes);
                p.delete(format_args!("{leaf}/child"));
            });
        })
    }),
    ("exists", |b, s| {
        on_leaf(b, s, op::EXISTS, &NO_WATCH, Expect::Stat { value_bytes: b.args.value_bytes })
    }),
    ("getData", |b, s| b.repeat(s, |p, leaf| p.get(leaf, false, b.args.value_bytes))),
    ("getData with a watch", |b, s| b.repeat(s, |p, leaf| p.get(leaf, true, b.args.value_bytes))),
    ("getACL", |b, s| on_leaf(b, s, op::GET_ACL, &[], Expect::Acl)),
    ("getChildren of 100", |b, s| on_list(b, s, op::GET_CHILDREN, &NO_WATCH, names(false))),
    ("getChildren2 of 100", |b, s| on_list(b, s, op::GET_CHILDREN2, &NO_WATCH, names(true))),
    ("multiRead of 10", |b, s| {
        b.repeat(s, |p, _| {
            p.multi(op::MULTI_READ, |p| {
                (0..FEW).for_each(|_| p.get(b.any_leaf(), false, b.args.value_bytes));
            });
        })
    }),
    ("getAllChildrenNumber of the tree", |b, s| {
        let expect = Expect::Number(b.descendants() as i32);
        b.repeat(s, |p, _| p.on_path(op::GET_ALL_CHILDREN_NUMBER, b.path("big"), &[], expect))
    }),
    ("getEphemerals of 10", get_ephemerals),
    ("whoAmI", |b, s| b.repeat(s, |p, _| p.who_am_i())),
    ("addWatch, persistent", |b, s| b.between(s, nothing, watch_node, unwatch)),
    ("addWatch, recursive on the tree", |b, s| {
        let big = b.path("big");
        b.sample(|| {
            let took = b.burst(s, |p, _| add_watch(p, &big, RECURSIVE))?;
            s.call(|p| unwatch(p, &big)).map(|_| took)
        })
    }),
    ("setData firing a persistent watch", |b, s| fire(b, s, &b.leaf(0), PERSISTENT)),
    ("setData firing a recursive watch", |b, s| fire(b, s, &b.path("big"), RECURSIVE)),
    ("setWatches2 of 10", |b, s| {
        // A write gives the session a zxid that no leaf is newer than.
        s.call(|p| p.set(b.leaf(0), b.args.value_bytes))?;
        b.repeat(s, |p, leaf| {
            let present = [b.any_leaf(), b.any_leaf()];
            let absent = [format!("{leaf}/a"), format!("{leaf}/b")];
            p.set_watches([&present, &absent, &present, &present, &absent]);
        })
    }),
    ("checkWatches", |b, s| {
        let check = |p: &mut Pipeline, path: &str| {
            p.on_path(op::CHECK_WATCHES, path, &ANY_WATCH, Expect::Nothing);
        };
        b.between(s, watch_node, check, unwatch)
    }),
    ("removeWatches", |b, s| b.between(s, watch_node, unwatch, nothing)),
    ("srvr", |b, _| word(b, "srvr", "Mode: ")),
    ("mntr", |b, _| word(b, "mntr", "zk_znode_count")),
];

/// ClickHouse Keeper's extensions, each with the feature flag that advertises it.
pub(super) const CLICKHOUSE: &[(usize, Probe)] = &[
    // Lists take a watch flag and a filter, then whether to add Stats and values.
    (0, ("FilteredList of 100", |b, s| on_list(b, s, op::FILTERED_LIST, &[0, 0], names(true)))),
    (2, ("CheckNotExists", check_not_exists)),
    (3, ("CreateIfNotExists", |b, s| create(b, s, op::CREATE_IF_NOT_EXISTS, Mode::Persistent))),
    (4, ("RemoveRecursive of 10", remove_recursive)),
    (6, ("CheckStat", check_stat)),
    (9, ("TryRemove", try_remove)),
    (10, ("FilteredListWithStatsAndData of 100", list_with_values)),
    (11, ("ListRecursive of 100", list_recursive)),
];

fn nothing(_: &mut Pipeline, _: &str) {}

fn delete(p: &mut Pipeline, path: &str) {
    p.delete(path);
}

fn expect_absent(p: &mut Pipeline, path: &str) {
    p.on_path(op::EXISTS, path, &NO_WATCH, Expect::Absent);
}

fn add_watch(p: &mut Pipeline, path: &str, mode: i32) {
    p.on_path(op::ADD_WATCH, path, &mode.to_be_bytes(), Expect::Number(0));
}

fn watch_node(p: &mut Pipeline, path: &str) {
    add_watch(p, path, PERSISTENT);
}

fn unwatch(p: &mut Pipeline, path: &str) {
    p.on_path(op::REMOVE_WATCHES, path, &ANY_WATCH, Expect::Nothing);
}

fn names(stat: bool) -> Expect {
    Expect::Names { count: LISTED_CHILDREN, stat }
}

fn on_leaf(b: &Bench, s: &mut Session, opcode: i32, rest: &[u8], expect: Expect) -> Samples {
    b.repeat(s, |p, leaf| p.on_path(opcode, leaf, rest, expect))
}

fn on_list(b: &Bench, s: &mut Session, opcode: i32, rest: &[u8], expect: Expect) -> Samples {
    b.repeat(s, |p, _| p.on_path(opcode, b.path("list"), rest, expect))
}

fn create(b: &Bench, s: &mut Session, opcode: i32, mode: Mode) -> Samples {
    b.between(s, nothing, |p, path| p.create_as(opcode, mode, path, b.args.value_bytes), delete)
}

fn create_sequential(b: &Bench, s: &mut Session) -> Samples {
    let (queue, stem) = (b.path("queue"), b.path("queue/item-"));
    s.call(|p| p.create(&queue, 0))?;
    let samples =
        b.repeat(s, |p, _| p.create_as(op::CREATE, Mode::Sequential, &stem, b.args.value_bytes));
    tree::remove(s, &queue).and(samples)
}

/// Puts a quota on the big subtree with the writes that `zkCli.sh setquota` makes.
fn create_under_quota(b: &Bench, s: &mut Session) -> Samples {
    let quota = format!("/zookeeper/quota{}", b.root);
    s.call(|p| {
        p.create(&quota, 0);
        p.create(format_args!("{quota}/big"), 0);
        p.create_holding(format_args!("{quota}/big/zookeeper_limits"), "count=2000000000,bytes=-1");
        p.create_holding(format_args!("{quota}/big/zookeeper_stats"), "count=0,bytes=0");
    })?;
    let samples = create(b, s, op::CREATE, Mode::Persistent);
    tree::remove(s, &quota).and(samples)
}

fn get_ephemerals(b: &Bench, s: &mut Session) -> Samples {
    for number in 0..FEW {
        let path = b.path(&format!("ephemeral-{number}"));
        s.call(|p| p.create_as(op::CREATE, Mode::Ephemeral, path, b.args.value_bytes))?;
    }
    let expect = Expect::Names { count: FEW, stat: false };
    b.repeat(s, |p, _| p.on_path(op::GET_EPHEMERALS, &b.root, &[], expect))
}

/// The event precedes the write's reply, so the time covers both.
fn fire(b: &Bench, s: &mut Session, watched: &str, mode: i32) -> Samples {
    s.call(|p| add_watch(p, watched, mode))?;
    let leaf = b.leaf(0);
    let samples = b.repeat(s, |p, _| p.set(&leaf, b.args.value_bytes))?;
    let writes = samples.len() as usize * b.args.depth;
    ensure!(s.events == writes, "{} events for {writes} writes", s.events);
    Ok(samples)
}

/// The time includes connecting, as it does for a monitoring tool.
fn word(b: &Bench, word: &str, marker: &str) -> Samples {
    b.sample(|| {
        timed(|| {
            for text in b.endpoint.ask(word, b.args.depth)? {
                ensure!(text.contains(marker), "answered {:?}", text.lines().next().unwrap_or(""));
            }
            Ok(())
        })
    })
}

fn check_not_exists(b: &Bench, s: &mut Session) -> Samples {
    b.repeat(s, |p, leaf| {
        p.on_path(op::CHECK_NOT_EXISTS, format_args!("{leaf}/a"), &ANY_VERSION, Expect::Nothing);
    })
}

fn remove_recursive(b: &Bench, s: &mut Session) -> Samples {
    let plant = |p: &mut Pipeline, path: &str| {
        p.create(path, 0);
        (1..FEW).for_each(|child| p.create(format_args!("{path}/{child}"), b.args.value_bytes));
    };
    let remove = |p: &mut Pipeline, path: &str| {
        p.on_path(op::REMOVE_RECURSIVE, path, &NODE_LIMIT, Expect::Nothing);
    };
    b.between(s, plant, remove, expect_absent)
}

fn check_stat(b: &Bench, s: &mut Session) -> Samples {
    // A version and a Stat in which every field is -1, which matches anything.
    on_leaf(b, s, op::CHECK_STAT, &[0xff; 4 + STAT_BYTES], Expect::Nothing)
}

fn try_remove(b: &Bench, s: &mut Session) -> Samples {
    let remove = |p: &mut Pipeline, path: &str| {
        p.on_path(op::TRY_REMOVE, path, &ANY_VERSION, Expect::Nothing);
    };
    b.between(s, |p, path| p.create(path, b.args.value_bytes), remove, expect_absent)
}

fn list_with_values(b: &Bench, s: &mut Session) -> Samples {
    let expect =
        Expect::NamesWithValues { count: LISTED_CHILDREN, value_bytes: b.args.value_bytes };
    on_list(b, s, op::LIST_WITH_STATS_AND_DATA, &[0, 0, 1, 1], expect)
}

fn list_recursive(b: &Bench, s: &mut Session) -> Samples {
    on_list(b, s, op::LIST_RECURSIVE, &NODE_LIMIT, names(false))
}
