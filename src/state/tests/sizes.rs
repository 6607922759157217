//! Trees and replies that are too large for a transcript.

use super::{World, blocks, load};
use crate::limits::IDENTITIES_BYTES_MAX;
use crate::state::children::Children;
use crate::state::node::{Meta, Node};
use crate::state::tree::{ChildHistory, Totals};
use crate::state::{Identities, State, TooManyIdentities, Zxid};

fn connected() -> World {
    let mut world = World::new();
    world.run("a: connect");
    world
}

fn on_a_small_stack(test: fn()) {
    std::thread::Builder::new().stack_size(128 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_deep_path_needs_no_stack() {
    on_a_small_stack(|| {
        let mut world = connected();
        for depth in 1..=700 {
            world.run(&format!("a: create /d*{depth}"));
        }
        assert_eq!(world.run("a: getAllChildrenNumber /d"), ["Ok 699"]);
        world.assert_consistent();
        world.run("a: removeRecursive /d/d");
        assert_eq!(world.run("a: getAllChildrenNumber /d"), ["Ok 0"]);
    });
}

#[test]
fn freeing_a_deep_tree_needs_no_stack() {
    on_a_small_stack(|| {
        let leaf = || Node::new(b"d", None, Meta::default());
        let chain = (1..100_000).fold(leaf(), |child, nodes| {
            let (mut parent, totals) = (leaf(), Totals { nodes, ..Totals::default() });
            parent.adopt(Children::from_sorted(vec![child]), totals, ChildHistory::default());
            parent
        });
        let held = chain.child(b"d").unwrap().clone();
        drop(chain);
        assert_eq!(std::iter::successors(Some(&held), |node| node.child(b"d")).count(), 99_999);
    });
}

#[test]
fn a_snapshot_comes_in_bounded_blocks() {
    let mut world = connected();
    for _ in 0..5000 {
        world.run("a: create /n- flags=3 data=x*100");
    }
    let saved = blocks(&world.state);
    assert!(saved.len() > 5 && saved.iter().all(|block| block.len() < 33 << 10));
    assert!(load(&saved[..saved.len() - 1]).is_err());
    world.assert_consistent();
    assert_eq!(world.run("a: closeSession").len(), 2 * 5000 + 2);
    assert_eq!(world.state.counts().nodes, 4);
}

#[test]
fn only_writes_that_change_thousands_of_znodes_are_lengthy() {
    let mut world = connected();
    world.run("b: connect");
    world.run("a: multi create /wide ; create /small");
    for _ in 0..5000 {
        world.run("a: create /wide/n- flags=3");
    }
    let many_steps = format!("multi {}", ["delete /small"; 20_000].join(" ; "));
    for (name, write, is_lengthy) in [
        ("a", "closeSession", true),
        ("b", "closeSession", false),
        ("b", "removeRecursive /wide", true),
        ("b", "removeRecursive /small", false),
        ("b", "multi delete /small ; removeRecursive /wide", true),
        ("b", "multi delete /wide ; removeRecursive /small", false),
        ("b", &many_steps, true),
    ] {
        assert_eq!(world.is_lengthy(name, write), is_lengthy, "{name}: {write:.60}");
    }
}

#[test]
fn a_multi_read_cannot_ask_for_any_amount() {
    let mut world = connected();
    world.run("a: create /big data=x*1000000");
    let request = format!("a: multiRead {}", ["getData /big"; 5000].join(" ; "));
    assert_eq!(world.run(&request), ["BadArguments"]);
}

#[test]
fn auth_entries_cannot_multiply_without_bound() {
    let mut world = connected();
    world.run(&format!("a: auth sasl {}", "n".repeat(60_000)));
    let steps = ["createIfNotExists /zookeeper acl=auth::r"; 1200];
    let output = world.run(&format!("a: multi {}", steps.join(" ; ")));
    assert!(output.contains(&"- error InvalidAcl".to_owned()));
}

#[test]
fn identities_are_a_bounded_set() {
    let mut identities = Identities::default();
    identities.add_ip("::1".parse().unwrap());
    for _ in 0..2 {
        identities.add_digest("ann:hash").unwrap();
    }
    assert_eq!(identities.add_sasl(&"n".repeat(IDENTITIES_BYTES_MAX)), Err(TooManyIdentities));
    assert_eq!(Vec::from_iter(identities.users()), [("ip", "0:0:0:0:0:0:0:1"), ("digest", "ann")]);
}

#[test]
fn the_memory_estimate_counts_what_parents_take_besides() {
    let estimate = |lines: &[&str]| {
        let mut world = connected();
        lines.iter().for_each(|line| drop(world.run(line)));
        assert_eq!(load(&blocks(&world.state)).unwrap().memory_bytes(), world.state.memory_bytes());
        world.state.memory_bytes()
    };
    let flat = estimate(&["a: create /a", "a: create /b"]);
    assert_eq!(estimate(&["a: create /a", "a: create /a/b"]), flat + 128);
    let undone = "a: multi create /a/c ; delete /missing";
    assert_eq!(estimate(&["a: create /a", "a: create /b", undone]), flat);
    let removed = ["a: create /a", "a: create /b", "a: create /c", "a: create /c/d"];
    assert_eq!(estimate(&[&removed[..], &["a: removeRecursive /c"]].concat()), flat);
}

#[test]
fn equal_acls_are_shared_and_unused_ones_freed() {
    let mut world = connected();
    world.run("a: multi create /a acl=sasl:ann:r ; create /b acl=sasl:ann:r");
    let address = |path| world.state.inspect(path).unwrap().1.as_bytes().as_ptr();
    assert_eq!(address("/a"), address("/b"));
    for (line, acls) in [("a: delete /a", 2), ("a: delete /b", 1)] {
        world.run(line);
        assert_eq!(world.state.store.acls().len(), acls, "counting that of the config node");
    }
}

impl State {
    /// A new tree, as if so many writes had come before.
    pub(crate) fn at_zxid(zxid: Zxid) -> Self {
        Self { zxid, ..Self::new() }
    }
}
