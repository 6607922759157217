//! Figures that one thread keeps and any may read. Keeping one costs a plain increment.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Four to each doubling, up to 2³³. The last also takes all that is greater.
const BUCKETS: usize = 128;

/// A number with one writer, who therefore needs no locked instruction.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub fn add(&self, amount: u64) {
        self.set(self.get() + amount);
    }

    pub fn subtract(&self, amount: u64) {
        self.set(self.get() - amount);
    }
}

/// Counts values by their size. It has one writer.
pub struct Histogram {
    counts: [Counter; BUCKETS],
    sum: Counter,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { counts: std::array::from_fn(|_| Counter::default()), sum: Counter::default() }
    }
}

impl Histogram {
    pub fn record(&self, value: u64) {
        self.counts[bucket_of(value)].add(1);
        self.sum.add(value);
    }

    pub fn record_us(&self, duration: Duration) {
        self.record(duration.as_micros() as u64);
    }

    pub fn read(&self) -> Distribution {
        Distribution { counts: self.counts.each_ref().map(Counter::get), sum: self.sum.get() }
    }
}

fn bucket_of(value: u64) -> usize {
    let below = value.saturating_sub(1);
    let shift = (below | 4).ilog2() - 2;
    (4 * shift as usize + (below >> shift) as usize).min(BUCKETS - 1)
}

/// The greatest value of a bucket.
fn bound_of(bucket: usize) -> u64 {
    let shift = (bucket / 4).saturating_sub(1);
    ((bucket - 4 * shift + 1) as u64) << shift
}

/// What a histogram held at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Distribution {
    counts: [u64; BUCKETS],
    pub sum: u64,
}

impl Default for Distribution {
    fn default() -> Self {
        Self { counts: [0; BUCKETS], sum: 0 }
    }
}

impl Distribution {
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each bucket's greatest value and its count, in order. Every power of two is a bound.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        (0..BUCKETS).map(bound_of).zip(self.counts)
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.counts.iter_mut().zip(other.counts).for_each(|(own, more)| *own += more);
        self.sum += other.sum;
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_leave_no_gaps_and_are_at_most_a_quarter_wide() {
        assert_eq!([bucket_of(0), bucket_of(u64::MAX)], [0, BUCKETS - 1]);
        for bucket in 0..BUCKETS - 1 {
            let (bound, next) = (bound_of(bucket), bound_of(bucket + 1));
            assert_eq!([bucket_of(bound), bucket_of(bound + 1)], [bucket, bucket + 1]);
            assert!(next - bound <= bound.div_ceil(4));
        }
    }

    #[test]
    fn merged_histograms_hold_the_values_of_both() {
        let [one, other] = [[1, 1000], [1024, 1025]].map(|values| {
            let histogram = Histogram::default();
            values.into_iter().for_each(|value| histogram.record(value));
            histogram.read()
        });
        let both = one.merge(other);
        let filled: Vec<_> = both.buckets().filter(|(_, count)| *count > 0).collect();
        assert_eq!((filled, both.sum), (vec![(1, 1), (1024, 2), (1280, 1)], 3050));
    }
}
