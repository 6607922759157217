//! What operators ask of a state.

use super::{World, blocks, load};
use crate::state::{Measure, era};

fn world(lines: &[&str]) -> World {
    let mut world = World::new();
    world.run("a: connect");
    lines.iter().for_each(|line| drop(world.run(line)));
    world
}

#[test]
fn a_listing_resumes_after_any_name() {
    let mut world = world(&["a: create /p"]);
    let paths: Vec<String> = (0..600).map(|number| format!("/p/{:04}", 2 * number)).collect();
    paths.iter().for_each(|path| drop(world.run(&format!("a: create {path}"))));
    let after = |name: &str| {
        Vec::from_iter(world.state.children_after("/p", name).unwrap().map(|child| child.path))
    };
    assert_eq!(after(""), paths);
    for number in 0..1200 {
        assert_eq!(after(&format!("{number:04}")), paths[number / 2 + 1..]);
    }
    assert!(world.state.children_after("/missing", "").is_none());
}

#[test]
fn the_biggest_subtrees_come_first() {
    let mut world = world(&["a: create /a data=x*500", "a: create /b", "a: create /b/c"]);
    (0..4).for_each(|_| drop(world.run("a: create /b/c/n- flags=2 data=x")));
    let biggest = |measure| {
        let found = world.state.biggest_subtrees(measure, 3).into_iter();
        Vec::from_iter(
            found.map(|tree| format!("{} {} {}", tree.path, tree.nodes, tree.data_bytes)),
        )
    };
    assert_eq!(biggest(Measure::Nodes), ["/b 6 4", "/b/c 5 4", "/zookeeper 3 0"]);
    assert_eq!(biggest(Measure::DataBytes), ["/a 1 500", "/b 6 4", "/b/c 5 4"]);
    assert_eq!(world.state.biggest_subtrees(Measure::Nodes, 99).len(), 10);
}

#[test]
fn a_new_era_has_no_sessions_and_later_zxids() {
    let mut state = world(&["a: create /kept", "a: create /kept/lock flags=1", "b: connect"]).state;
    state.begin_era(7, 0);
    assert_eq!((state.counts().sessions, state.counts().ephemerals), (0, 0));
    let kept = state.view("/kept").unwrap().stat;
    assert_eq!((kept.num_children, era(kept.czxid), era(kept.pzxid)), (0, 0, 7));
    assert_eq!(load(&blocks(&state)).unwrap().zxid(), (7 << 32) + 2);
}
