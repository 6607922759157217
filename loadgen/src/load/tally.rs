//! What one thread has measured.

use std::collections::BTreeMap;
use std::ops::Range;

use hdrhistogram::Histogram;

use super::schedule::Nanos;
use crate::protocol::Fault;
use crate::stats::histogram;

/// The measured window is cut into this many parts, for figures over time.
pub const SLICES: usize = 40;

#[derive(Clone)]
pub struct Slice {
    /// Requests that succeeded in this part of the window.
    pub succeeded: u64,
    pub latency: Histogram<u64>,
}

pub struct Tally {
    window: Range<Nanos>,
    pub slices: Vec<Slice>,
    /// Counted in the warm-up too: a wrong answer is never noise.
    pub faults: BTreeMap<Fault, u64>,
    pub events: u64,
    pub reconnects: u64,
}

impl Tally {
    pub fn new(window: Range<Nanos>) -> Self {
        let slices = vec![Slice { succeeded: 0, latency: histogram() }; SLICES];
        Self { window, slices, faults: BTreeMap::new(), events: 0, reconnects: 0 }
    }

    /// Records a request that ended at `now`. One that failed, or that ended after the window,
    /// adds to the latencies but not to the throughput.
    pub fn record(&mut self, planned: Nanos, now: Nanos, verdict: Result<(), Fault>) {
        if let Err(fault) = verdict {
            self.fault(fault);
        }
        let Some(offset) = now.checked_sub(self.window.start) else { return };
        let index = offset * SLICES as u64 / (self.window.end - self.window.start);
        let slice = &mut self.slices[(index as usize).min(SLICES - 1)];
        slice.latency.saturating_record(now - planned);
        slice.succeeded += u64::from(verdict.is_ok() && now < self.window.end);
    }

    pub fn fault(&mut self, fault: Fault) {
        *self.faults.entry(fault).or_default() += 1;
    }

    pub fn merge(&mut self, other: Self) {
        for (mine, theirs) in self.slices.iter_mut().zip(other.slices) {
            mine.succeeded += theirs.succeeded;
            mine.latency += theirs.latency;
        }
        for (fault, count) in other.faults {
            *self.faults.entry(fault).or_default() += count;
        }
        self.events += other.events;
        self.reconnects += other.reconnects;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_successes_in_the_window_are_throughput_but_nothing_slow_is_dropped() {
        let mut tally = Tally::new(100..500);
        tally.record(10, 20, Ok(()));
        tally.record(10, 30, Err(Fault::WrongPath));
        tally.record(90, 105, Ok(()));
        tally.record(480, 600, Ok(()));
        let mut other = Tally::new(100..500);
        other.record(100, 109, Err(Fault::WrongPath));
        other.record(400, 900, Err(Fault::Unanswered));
        tally.merge(other);

        let figures = |slice: &Slice| (slice.succeeded, slice.latency.len(), slice.latency.max());
        assert_eq!(figures(&tally.slices[0]), (1, 2, 15));
        assert_eq!(figures(&tally.slices[SLICES - 1]), (0, 2, 500));
        assert_eq!(tally.faults, [(Fault::WrongPath, 2), (Fault::Unanswered, 1)].into());
    }
}
