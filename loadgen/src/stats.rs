//! Latency histograms, which hold nanoseconds, timing and medians.

use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;

const HOUR_NS: u64 = 3_600_000_000_000;

/// Three significant digits up to an hour, and it never allocates again.
pub fn histogram() -> Histogram<u64> {
    Histogram::new_with_max(HOUR_NS, 3).expect("the bounds are valid")
}

pub fn quantile_ms(histogram: &Histogram<u64>, quantile: f64) -> f64 {
    millis(histogram.value_at_quantile(quantile))
}

pub fn millis(nanos: u64) -> f64 {
    nanos as f64 / 1e6
}

pub fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians() {
        assert_eq!(median([9.0, 1.0, 2.0].into_iter()), Some(2.0));
        assert_eq!(median([9.0, 1.0, 2.0, 4.0].into_iter()), Some(3.0));
        assert_eq!(median(std::iter::empty()), None);
    }
}
