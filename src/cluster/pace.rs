//! Moving a whole image or a long stretch of log without holding up the writes that go on meanwhile.

use std::time::{Duration, Instant};

use crate::runtime;
use crate::storage::Log;

/// The rest for each byte: some 60 MB a second for an image, and a quarter of that for entries, which
/// take longer to apply.
const IMAGE_REST: Duration = Duration::from_nanos(16);
const ENTRIES_REST: Duration = Duration::from_nanos(64);
/// On top of that, the work moves this many times as fast as the log grows, so that it always ends.
const LEAD: u64 = 2;
/// A log that has not grown for this long has no writers to make way for.
const QUIET: Duration = Duration::from_millis(100);
/// Also the most that a late timer is made up for.
const REST_MAX: Duration = Duration::from_millis(4);

#[derive(Clone)]
pub struct Pace {
    rest_per_byte: Duration,
    /// The log's length at the last step, and until when its growth counts.
    accepted_bytes: u64,
    busy_until: Instant,
    /// What may move without a rest.
    credit_bytes: u64,
    rested_until: Instant,
}

impl Pace {
    pub fn of_image(log: &Log) -> Self {
        Self::new(IMAGE_REST, log.accepted_bytes(), runtime::now())
    }

    pub fn of_entries(log: &Log) -> Self {
        Self::new(ENTRIES_REST, log.accepted_bytes(), runtime::now())
    }

    fn new(rest_per_byte: Duration, accepted_bytes: u64, now: Instant) -> Self {
        Self { rest_per_byte, accepted_bytes, busy_until: now, credit_bytes: 0, rested_until: now }
    }

    /// To be called for each step, with its size.
    pub async fn rest(&mut self, log: &Log, bytes: usize) {
        let now = runtime::now();
        let rest = self.rest_for(bytes as u64, log.accepted_bytes(), now);
        self.rested_until = self.rested_until.max(now - REST_MAX) + rest;
        if self.rested_until > now {
            runtime::sleep_until(self.rested_until).await;
        } else {
            runtime::yield_if_needed().await;
        }
    }

    fn rest_for(&mut self, bytes: u64, accepted_bytes: u64, now: Instant) -> Duration {
        let growth = accepted_bytes - std::mem::replace(&mut self.accepted_bytes, accepted_bytes);
        if growth > 0 {
            self.busy_until = now + QUIET;
        }
        self.credit_bytes += LEAD * growth;
        let free_bytes = if now < self.busy_until { self.credit_bytes.min(bytes) } else { bytes };
        self.credit_bytes = self.credit_bytes.saturating_sub(bytes);
        REST_MAX.min(self.rest_per_byte * (bytes - free_bytes) as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_rests_only_beside_a_log_that_grows_slowly() {
        let start = Instant::now();
        let mut pace = Pace::new(IMAGE_REST, 5000, start);
        assert_eq!(pace.rest_for(1000, 5000, start), Duration::ZERO);
        assert_eq!(pace.rest_for(1000, 5100, start), 800 * IMAGE_REST);
        assert_eq!(pace.rest_for(1000, 5100, start + QUIET / 2), 1000 * IMAGE_REST);
        assert_eq!(pace.rest_for(1000, 5100, start + QUIET), Duration::ZERO);

        assert_eq!(pace.rest_for(1000, 6000, start + QUIET), Duration::ZERO);
        assert_eq!(pace.rest_for(1000, 6000, start + QUIET), 200 * IMAGE_REST);
        assert_eq!(pace.rest_for(1 << 24, 6000, start + QUIET), REST_MAX);
    }
}
