//! CPU time of local processes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};

const QUIET_INTERVAL: Duration = Duration::from_secs(1);
/// Servers are quiet when together they use less than this in an interval.
const QUIET_CPU: Duration = Duration::from_millis(100);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(60);

pub fn own() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("CPU time is not negative")
}

/// User and system time of these processes, with all their threads.
pub fn used_by(pids: &[u32]) -> Result<Duration> {
    let mut total = 0;
    for pid in pids {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).with_context(|| {
            format!("cannot read the CPU time of process {pid}; give pids of running local servers")
        })?;
        total += ticks(&stat).with_context(|| format!("cannot parse /proc/{pid}/stat"))?;
    }
    Ok(Duration::from_secs_f64(total as f64 / rustix::param::clock_ticks_per_second() as f64))
}

/// Adds fields 14 and 15. Field 2, the name in parentheses, may hold anything.
fn ticks(stat: &str) -> Option<u64> {
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11);
    Some(fields.next()?.parse::<u64>().ok()? + fields.next()?.parse::<u64>().ok()?)
}

/// Waits for the servers to finish what an earlier run left them: snapshots, garbage
/// collection and dirty pages. Returns whether they did.
pub fn settle(pids: &[u32]) -> Result<bool> {
    let deadline = Instant::now() + SETTLE_TIMEOUT;
    while Instant::now() < deadline {
        let before = used_by(pids)?;
        std::thread::sleep(QUIET_INTERVAL);
        if used_by(pids)?.saturating_sub(before) < QUIET_CPU {
            rustix::fs::sync();
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_spaces_and_parentheses_does_not_shift_the_fields() {
        assert_eq!(ticks("7 (a) b) S 1 7 7 0 -1 4194560 90 0 0 0 120 34 5 6 20 0"), Some(154));
        assert_eq!(ticks("7 (a) S 1"), None);
    }
}
