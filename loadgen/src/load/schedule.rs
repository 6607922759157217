//! When requests are due. Times are nanoseconds since the load began.

use std::ops::Range;

pub type Nanos = u64;

const SECOND: u128 = 1_000_000_000;

pub struct Schedule {
    /// The measured part. Warm-up comes before it and nothing is planned after it.
    pub window: Range<Nanos>,
    pub connections: usize,
    /// Requests per second in all, or `None` for a closed loop.
    pub rate: Option<u64>,
}

impl Schedule {
    /// At a fixed rate, when a connection's `nth` request is planned. Connections take turns,
    /// and a slow one does not pass its turn on: that would hide its slowness.
    pub fn planned(&self, connection: usize, nth: u64) -> Option<Nanos> {
        let turn = u128::from(nth) * self.connections as u128 + connection as u128;
        let time = (turn * SECOND / u128::from(self.rate?)) as Nanos;
        (time < self.window.end).then_some(time)
    }

    /// If that request is to be sent by `now`, the time from which its latency counts.
    pub fn due(&self, connection: usize, nth: u64, now: Nanos) -> Option<Nanos> {
        match self.rate {
            Some(_) => self.planned(connection, nth).filter(|&time| time <= now),
            None => (now < self.window.end).then_some(now),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_seconds(rate: Option<u64>) -> Schedule {
        Schedule { window: 500_000_000..2_000_000_000, connections: 4, rate }
    }

    #[test]
    fn a_fixed_rate_is_even_and_does_not_drift() {
        let schedule = &two_seconds(Some(3000));
        let mut times: Vec<_> =
            (0..4).flat_map(|c| (0..).map_while(move |nth| schedule.planned(c, nth))).collect();
        times.sort_unstable();
        assert_eq!(times.len(), 6000);
        assert_eq!(times[3000], 1_000_000_000);
        assert!(times.windows(2).all(|pair| (333_333..=333_334).contains(&(pair[1] - pair[0]))));
    }

    #[test]
    fn a_late_request_counts_from_its_planned_time() {
        let schedule = two_seconds(Some(1000));
        assert_eq!(schedule.due(1, 2, 8_999_999), None);
        assert_eq!(schedule.due(1, 2, 3_000_000_000), Some(9_000_000));
    }

    #[test]
    fn a_closed_loop_sends_at_once_until_the_end() {
        let schedule = two_seconds(None);
        assert_eq!(schedule.due(1, 2, 77), Some(77));
        assert_eq!(schedule.due(1, 2, 2_000_000_000), None);
        assert_eq!(schedule.planned(1, 2), None);
    }
}
