//! The shipped server on simulated machines. `docs/simulation.md` says how to run and read it.

mod disk;
mod faults;
#[path = "../history/mod.rs"]
mod history;
mod host;
mod network;
mod node;
mod planted;
mod scenario;
mod scripted;
mod world;

use std::fmt;
use std::ops::Range;

use ringkeeper::runtime;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;

use self::scenario::Scenario;
use self::world::Counts;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const QUICK_SEEDS: Range<u64> = 0..6;

/// `SEEDS` is one seed, or `FIRST..END`.
fn chosen_seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return QUICK_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is a number or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

fn virtual_time(out: &mut Writer<'_>) -> fmt::Result {
    write!(out, "{:10.6}", (runtime::now() - *host::EPOCH).as_secs_f64())
}

#[test]
fn seeds_run_clean() {
    let _log = std::env::var_os(EnvFilter::DEFAULT_ENV).map(|_| {
        let log = tracing_subscriber::fmt().with_env_filter(EnvFilter::from_default_env());
        let log = log.with_timer(virtual_time as fn(&mut Writer<'_>) -> _).with_ansi(false);
        tracing::subscriber::set_default(log.with_test_writer().finish())
    });
    let (mut totals, mut failed) = (Counts::new(), Vec::new());
    for seed in chosen_seeds() {
        let scenario = Scenario::of(seed);
        let report = scenario.run();
        *totals.entry(format!("seeds: {} founding voters", scenario.founders)).or_default() += 1;
        for (what, count) in report.counts {
            *totals.entry(what).or_default() += count;
        }
        if let Err(violation) = report.verdict {
            println!("seed {seed}: {violation}\n  {scenario:?}");
            failed.push(seed);
        }
    }
    totals.iter().for_each(|(what, count)| println!("{count:>10}  {what}"));
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    assert!(totals["checked: writes that took effect"] > 0);
}

#[test]
fn a_seed_replays_exactly() {
    let mut hashes = Vec::new();
    for seed in chosen_seeds().step_by(8) {
        let run = move || Scenario::of(seed).run().trace_hash;
        // Another thread has other hash keys, and other states of tokio's own generators.
        let (first, again) = (run(), std::thread::spawn(run).join().unwrap());
        assert_eq!(first, again, "seed {seed} took two ways");
        assert!(!hashes.contains(&first), "seed {seed} left the trace of another");
        hashes.push(first);
    }
}
