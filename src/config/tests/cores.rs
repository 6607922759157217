use std::path::Path;
use std::time::Duration;

use proptest::prelude::*;

use super::parse;
use crate::config::cores::plan;
use crate::config::{Config, CorePlan, Cores};

fn plan_for(config: &Config, cpus: usize, parallelism: usize) -> Vec<CorePlan> {
    plan(&config.cores, &Vec::from_iter(0..cpus), parallelism, config.id).unwrap()
}

/// One letter for each CPU of the machine: `c` clients, `r` Raft, `b` both, `.` unused.
fn roles(config: &Config, cpus: usize, parallelism: usize) -> String {
    let mut roles = vec!['.'; cpus];
    for core in plan_for(config, cpus, parallelism) {
        roles[core.cpu] = match (core.runs_raft, core.serves_clients) {
            (true, true) => 'b',
            (true, false) => 'r',
            (false, true) => 'c',
            (false, false) => '?',
        };
    }
    String::from_iter(roles)
}

fn three_nodes(cpus: usize, parallelism: usize) -> [String; 3] {
    [1, 2, 3].map(|id| roles(&Config { id, ..Config::default() }, cpus, parallelism))
}

#[test]
fn the_raft_core_rotates_and_is_dedicated_from_four_cores() {
    assert_eq!(three_nodes(1, 1), ["b", "b", "b"]);
    assert_eq!(three_nodes(3, 3), ["cbc", "ccb", "bcc"]);
    assert_eq!(three_nodes(4, 4), ["crcc", "ccrc", "cccr"]);
}

#[test]
fn under_a_quota_nodes_take_different_cpus() {
    assert_eq!(three_nodes(6, 2), ["..bc..", "....bc", "cb...."]);
    assert_eq!(three_nodes(4, 2), ["..bc", "cb..", "..cb"]);
}

#[test]
fn named_cpus_win() {
    assert_eq!(roles(&parse("cores = { cpus = [4, 0, 2], raft = 2 }"), 6, 1), "c.b.c.");
    assert_eq!(roles(&parse("cores = { raft = 5, dedicated_raft = true }"), 6, 2), "..c..r");
    assert_eq!(roles(&parse("cores.dedicated_raft = false"), 4, 4), "cbcc");
}

#[test]
fn a_cores_own_tuning_wins_over_the_shared_one() {
    let config =
        parse("cores = { spin_us = 7, ring_depth = 64, tune = [{ cpu = 1, spin_us = 9 }] }");
    let tuning = |core: &CorePlan| (core.spin.as_micros(), core.ring_depth, core.time_slice);
    let slice = Duration::from_micros(500);
    let cores = plan_for(&config, 2, 2);
    assert_eq!(Vec::from_iter(cores.iter().map(tuning)), [(7, 64, slice), (9, 64, slice)]);
}

#[test]
fn a_plan_that_the_machine_cannot_run_is_refused() {
    let refusal = |text, allowed| plan(&parse(text).cores, allowed, 8, 1).unwrap_err().to_string();
    assert!(refusal("cores.cpus = [0, 2]", &[2, 3]).contains("CPU 0, but this process may use"));
    assert!(refusal("cores.raft = 9", &[2, 3]).contains("cores.raft names CPU 9"));
    assert!(refusal("cores.dedicated_raft = true", &[2]).contains("no core for clients"));
}

#[test]
fn the_tuned_examples_fit_their_machines() {
    let check = |cpus: usize, expected: String| {
        let file = format!("{}/configs/{cpus}-cores.toml", env!("CARGO_MANIFEST_DIR"));
        let config = Config::load(Path::new(&file)).unwrap();
        assert_eq!(roles(&config, cpus, cpus), expected);
        let (raft, clients): (Vec<_>, Vec<_>) =
            plan_for(&config, cpus, cpus).into_iter().partition(|core| core.runs_raft);

        assert!(clients.iter().all(|core| core.spin < raft[0].spin));
    };
    check(4, "cccr".to_owned());
    check(16, format!(".r{}", "c".repeat(14)));
    check(64, format!("..r.{}", "c".repeat(60)));
}

proptest! {
    #[test]
    fn the_default_plan_fits_any_machine(
        allowed in prop::collection::btree_set(0..256usize, 1..100),
        parallelism in 1..128usize,
        id: u32,
    ) {
        let cores = plan(&Cores::default(), &Vec::from_iter(allowed.clone()), parallelism, id)?;
        prop_assert_eq!(cores.len(), parallelism.min(allowed.len()));
        prop_assert!(cores.is_sorted_by(|a, b| a.cpu < b.cpu));
        prop_assert!(cores.iter().all(|core| allowed.contains(&core.cpu)));
        prop_assert_eq!(cores.iter().filter(|core| core.runs_raft).count(), 1);
        prop_assert!(cores.iter().any(|core| core.serves_clients));
    }
}
