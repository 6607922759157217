//! Chooses the high half of a new cluster's zxids.
//!
//! No file tells how far the old cluster got, or whether a backup has been restored before. So the
//! era is a count of seconds: that outruns any cluster, which takes 2^32 writes to use one up.

use std::thread;
use std::time::Duration;

use super::Error;
use crate::runtime::unix_time_ms;
use crate::state::{self, Changes, State};

/// The start of 2020. Counting from then, zxids stay positive until 2088.
const FIRST_ERA_MS: i64 = 1_577_836_800_000;

/// Makes `state` fit to found a cluster: it gets a new era, no sessions and no member list.
/// With the same `era`, equal states stay equal.
pub fn succeed(state: &mut State, era: Option<u32>) -> Result<(), Error> {
    let (era, zxid) = (era.unwrap_or_else(next_second), state.zxid());
    if era <= state::era(zxid) {
        return Err(Error::EraTooEarly { era, zxid });
    }
    // Times would differ between nodes that do this each for themselves.
    state.begin_era(era, 0);
    state.set_config(0, "", &mut Changes::default());
    Ok(())
}

/// Waits for it, so that a later call gets a later one.
fn next_second() -> u32 {
    let elapsed_ms = unix_time_ms() - FIRST_ERA_MS;
    thread::sleep(Duration::from_millis(1000 - elapsed_ms.rem_euclid(1000) as u64));
    (elapsed_ms / 1000 + 1).clamp(0, i32::MAX.into()) as u32
}
