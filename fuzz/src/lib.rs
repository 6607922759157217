//! What the fuzz targets share.
//!
//! An input is a script: steps in postcard, back to back. The target that plays it adds the
//! checksums, so that mutations reach the code behind them.

pub mod files;
pub mod memory;
pub mod samples;

#[path = "../../src/state/tests/requests.rs"]
mod requests;

use std::fs;
use std::path::Path;

use ringkeeper::state::{Loader, State};
use ringkeeper::wire;
use serde::{Deserialize, Serialize};

const STEPS_MAX: usize = 200;

/// The steps up to the first that is unreadable.
pub fn steps<'a, T: Deserialize<'a>>(mut input: &'a [u8]) -> impl Iterator<Item = T> {
    let next = move || {
        let (step, rest) = postcard::take_from_bytes(input).ok()?;
        input = rest;
        Some(step)
    };
    std::iter::from_fn(next).take(STEPS_MAX)
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).unwrap()
}

/// Adds scripts to a target's corpus. libFuzzer reads that after the target's `init`.
pub fn seed<T: Serialize>(target: &str, scripts: impl IntoIterator<Item = Vec<T>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, script) in scripts.into_iter().enumerate() {
        let input: Vec<u8> = script.iter().flat_map(encode).collect();
        fs::write(corpus.join(format!("seed-{number}")), input).unwrap();
    }
}

/// A state that a snapshot does not bring back would stop its node at the next start.
pub fn assert_survives_a_snapshot(state: &State) {
    let mut loader = Loader::new();
    state.clone().into_blocks().for_each(|block| loader.push(&block).unwrap());
    let loaded = loader.finish().unwrap();
    assert_eq!((loaded.digest(), loaded.counts()), (state.digest(), state.counts()));
}
