//! What a client asks for next.

use rand::RngExt;
use rand::rngs::SmallRng;

use super::Run;
use super::types::{KEYS, Request, Step};

pub fn write(run: &Run, steps: Vec<Step>) -> Request {
    run.writes.update(|count| count + 1);
    Request::Write { id: run.writes.get(), steps }
}

/// Requests to send at once. Only a session with a badge may own ephemerals, since nothing else
/// would date its end.
pub fn burst(run: &Run, rng: &mut SmallRng, has_badge: bool) -> Vec<Request> {
    let length = if rng.random_ratio(1, 4) { rng.random_range(2..10) } else { 1 };
    let mut requests = Vec::new();
    for _ in 0..length {
        match rng.random_range(0..100) {
            0..12 => requests.push(write(run, Vec::new())),
            12..45 => {
                let count = if rng.random_ratio(1, 4) { 2 } else { 1 };
                requests.push(write(run, (0..count).map(|_| step(rng, has_badge)).collect()));
            }
            45..55 => requests.extend([Request::Sync, read(rng)]),
            55 => requests.push(Request::WatchAll),
            _ => requests.push(read(rng)),
        }
    }
    requests
}

fn step(rng: &mut SmallRng, has_badge: bool) -> Step {
    let key = rng.random_range(0..KEYS);
    let version = if rng.random_ratio(1, 4) { rng.random_range(0..3) } else { -1 };
    match rng.random_range(0..10) {
        0..4 => Step::Create { key, ephemeral: has_badge && rng.random() },
        4..8 => Step::Set { key, version },
        _ => Step::Delete { key, version },
    }
}

fn read(rng: &mut SmallRng) -> Request {
    let (key, watch) = (rng.random_range(0..KEYS), rng.random());
    match rng.random_range(0..5) {
        0..2 => Request::Get { key, watch },
        2..4 => Request::Exists { key, watch },
        _ => Request::List { watch },
    }
}
