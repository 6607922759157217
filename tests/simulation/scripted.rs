//! Faults at exact moments, which few seeds would hit.

use std::ops::Range;
use std::time::Duration;

use ringkeeper::shard::link::Role;

use crate::faults::Nemesis;
use crate::node::Node;
use crate::scenario::{Scenario, Script};

#[track_caller]
fn assert_survives(seeds: Range<u64>, script: Script) {
    for seed in seeds {
        let verdict = Scenario { script: Some(script), ..Scenario::calm(seed) }.run().verdict;
        verdict.unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));
    }
}

async fn until(nemesis: &Nemesis, condition: impl Fn() -> bool) {
    while !condition() {
        assert!(nemesis.world.now() < Duration::from_secs(30), "the moment never came");
        nemesis.world.sleep(Duration::from_micros(100)).await;
    }
}

async fn until_all_serve(nemesis: &Nemesis) {
    until(nemesis, || nemesis.nodes.iter().all(|node| node.role().is_some())).await;
}

#[test]
fn a_cluster_forms_whichever_early_write_of_its_founder_fails() {
    assert_survives(3..11, |nemesis, seed| {
        Box::pin(async move { nemesis.nodes[0].host.disk.state().sound_writes = Some(seed as u32) })
    });
}

#[test]
fn a_node_heals_from_damage_the_moment_that_it_first_serves() {
    assert_survives(0..2, |nemesis, seed| {
        Box::pin(async move {
            until_all_serve(nemesis).await;
            let node = &nemesis.nodes[seed as usize];
            node.kill();
            assert!(node.host.disk.state().flip_a_bit("log.key"));
        })
    });
}

#[test]
fn an_emptied_node_heals_from_damage_before_it_has_joined_again() {
    assert_survives(0..1, |nemesis, _| {
        Box::pin(async move {
            until_all_serve(nemesis).await;
            let node = &nemesis.nodes[2];
            node.kill();
            node.host.disk.state().empty();
            until(nemesis, || node.host.disk.state().has_name(|name| name == "identity")).await;
            node.kill();
            assert!(node.host.disk.state().flip_a_bit("log.key"));
        })
    });
}

/// Otherwise it would trim its log, and a loss of power could then take the snapshot too.
#[test]
fn a_start_makes_durable_the_snapshot_that_a_crash_left_unsynced() {
    assert_survives(0..1, |nemesis, _| {
        Box::pin(async move {
            until_all_serve(nemesis).await;
            let mut nodes = nemesis.nodes.iter().rev();
            let node = nodes.find(|node| node.config.storage.snapshot_log_mib == 0).unwrap();
            let is_unsynced = || node.host.disk.state().has_unsynced_name(".snapshot");
            until(nemesis, is_unsynced).await;
            node.kill();
            until_all_serve(nemesis).await;
            assert!(!is_unsynced());
        })
    });
}

#[test]
fn a_node_stops_although_its_disk_fails_meanwhile() {
    assert_survives(0..3, |nemesis, seed| {
        Box::pin(async move {
            until_all_serve(nemesis).await;
            nemesis.world.sleep(Duration::from_millis(500)).await;
            let node = &nemesis.nodes[seed as usize];
            node.host.disk.state().sound_writes = Some(0);
            node.ask_to_stop();
        })
    });
}

#[test]
fn one_import_founds_one_cluster_although_its_founder_cannot_note_that() {
    Scenario::of(4211).run().verdict.unwrap_or_else(|violation| panic!("{violation}"));
}

/// All three survivors must agree, so each split vote costs another timeout.
#[test]
fn a_bare_majority_of_distant_nodes_elects_well_before_it_would_drop_its_clients() {
    const DISTANCE: Duration = Duration::from_millis(30);
    let script: Script = |nemesis, _| {
        Box::pin(async move {
            until_all_serve(nemesis).await;
            let link = |from: &Node, to: &Node| nemesis.network.link(from.host.id, to.host.id);
            let leads = |node: &Node| node.role() == Some(Role::Leader);
            for (from, to) in
                nemesis.nodes.iter().flat_map(|from| nemesis.nodes.iter().map(move |to| (from, to)))
            {
                link(from, to).delay.set(DISTANCE);
            }
            nemesis.world.sleep(Duration::from_secs(1)).await;

            let mut nodes = Vec::from_iter(&nemesis.nodes);
            nodes.sort_by_key(|node| !leads(node));
            let (lost, survivors) = nodes.split_at(2);
            let cut = |cuts| {
                for (lost, other) in
                    lost.iter().flat_map(|lost| survivors.iter().map(move |other| (lost, other)))
                {
                    link(lost, other).cuts.set(cuts);
                    link(other, lost).cuts.set(cuts);
                }
                nemesis.network.retransmit();
            };
            cut(1);
            let cut_at = nemesis.world.now();
            until(nemesis, || survivors.iter().any(|node| leads(node))).await;
            let took = nemesis.world.now() - cut_at;
            assert!(took < Duration::from_millis(1400), "the election took {took:?}");
            cut(0);
        })
    };
    for seed in 0..8 {
        let scenario = Scenario { founders: 5, script: Some(script), ..Scenario::calm(seed) };
        scenario.run().verdict.unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));
    }
}
