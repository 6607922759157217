//! Fewer wake-ups for a busy core, as a network card moderates its interrupts.
//!
//! With hundreds of active clients, a core that wakes for each packet spends more on switching than
//! on work. It then naps until several have come. Naps last only while they pay, so a quiet core,
//! or one whose events depend on each other, wakes for every event.

use std::time::{Duration, Instant};

/// A nap ends after this many completions or this long.
pub const NAP_COMPLETIONS: usize = 32;
pub const NAP: Duration = Duration::from_micros(400);

/// A nap that gathers fewer was a loss.
const GATHERED_MIN: usize = 3;
const LOSSES_MAX: u8 = 4;
/// Napping starts when this many different sockets were active within the window.
const CROWD: u32 = 24;
const WINDOW: Duration = Duration::from_millis(4);

pub struct Moderation {
    window_ends: Instant,
    /// A bit for each operation's key, modulo 64.
    active: u64,
    /// How many losses in a row may still happen before napping stops.
    credit: u8,
}

impl Moderation {
    pub fn new(now: Instant) -> Self {
        Self { window_ends: now, active: 0, credit: 0 }
    }

    pub fn should_nap(&self) -> bool {
        self.credit > 0
    }

    /// `active` has a bit for each operation that completed.
    pub fn observe(&mut self, now: Instant, napped: bool, active: u64) {
        if napped {
            let has_paid = active.count_ones() as usize >= GATHERED_MIN;
            self.credit = if has_paid { LOSSES_MAX } else { self.credit - 1 };
        }
        if now >= self.window_ends {
            (self.window_ends, self.active) = (now + WINDOW, 0);
        }
        self.active |= active;
        if self.active.count_ones() >= CROWD {
            (self.credit, self.active) = (LOSSES_MAX, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One event every `gap`, from `sockets` sockets in turn.
    fn after_events(sockets: u32, gap: Duration) -> Moderation {
        let start = Instant::now();
        let mut moderation = Moderation::new(start);
        (0..200).for_each(|at| moderation.observe(start + gap * at, false, 1 << (at % sockets)));
        moderation
    }

    #[test]
    fn only_many_busy_sockets_start_naps() {
        assert!(after_events(60, Duration::from_micros(50)).should_nap());
        assert!(!after_events(60, Duration::from_micros(500)).should_nap());
        assert!(!after_events(8, Duration::from_micros(5)).should_nap());
    }

    #[test]
    fn naps_that_gather_nothing_stop() {
        let mut moderation = after_events(60, Duration::from_micros(50));
        let later = Instant::now() + Duration::from_secs(1);
        (0..LOSSES_MAX).for_each(|_| moderation.observe(later, true, 1));
        assert!(!moderation.should_nap());
    }
}
