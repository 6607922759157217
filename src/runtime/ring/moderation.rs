//! Fewer wake-ups for a busy core, as a network card moderates its interrupts.
//!
//! With hundreds of clients that keep reading, a core that wakes for each packet spends more on
//! switching than on work. It then naps until several have come. Only sockets that are answered at
//! once, again and again, count: a write waits for a chain of events that naps would each delay,
//! and clients that only ping are no load. Naps last only while they pay.

use std::time::{Duration, Instant};

/// A nap ends after this many completions or this long.
pub const NAP_COMPLETIONS: usize = 32;
pub const NAP: Duration = Duration::from_micros(400);

/// A nap that gathers fewer was a loss.
const GATHERED_MIN: u32 = 3;
const LOSSES_MAX: u8 = 4;
/// Napping starts when this many different sockets were answered within the window.
const CROWD: u32 = 24;
const WINDOW_US: u32 = 4_000;
/// And it ends if that has not happened again for this long.
const CROWD_MEMORY_US: u32 = 20_000;
/// A socket counts only if it was last answered this recently.
const REGULAR_US: u32 = 100_000;

pub struct Moderation {
    started: Instant,
    /// When the core last woke, since the start. It wraps around.
    woke_at_us: u32,
    has_napped: bool,
    window_began_us: u32,
    crowded_at_us: u32,
    /// A bit for each socket's key, modulo 64: since the core woke, and within the window.
    gathered: u64,
    crowd: u64,
    /// How many losses in a row may still happen before napping stops.
    credit: u8,
}

/// When a socket was last read, and last answered at once.
#[derive(Default)]
pub struct Habit {
    read_at_us: Option<u32>,
    answered_at_us: u32,
}

impl Moderation {
    pub fn new(started: Instant) -> Self {
        Self {
            started,
            woke_at_us: 0,
            has_napped: false,
            window_began_us: 0,
            crowded_at_us: 0,
            gathered: 0,
            crowd: 0,
            credit: 0,
        }
    }

    pub fn note_wake(&mut self, now: Instant, has_napped: bool) {
        (self.woke_at_us, self.has_napped) = ((now - self.started).as_micros() as u32, has_napped);
    }

    pub fn note_read(&self, habit: &mut Habit) {
        habit.read_at_us = Some(self.woke_at_us);
    }

    pub fn note_write(&mut self, habit: &mut Habit, key: usize) {
        if habit.read_at_us.take() == Some(self.woke_at_us) {
            let last_us = std::mem::replace(&mut habit.answered_at_us, self.woke_at_us);
            self.gathered |=
                u64::from(self.woke_at_us.wrapping_sub(last_us) < REGULAR_US) << (key % 64);
        }
    }

    /// Judges what the last wake-up has brought, and returns whether the next wait should be a nap.
    pub fn should_nap(&mut self) -> bool {
        let gathered = std::mem::take(&mut self.gathered);
        if std::mem::take(&mut self.has_napped) {
            let has_paid = gathered.count_ones() >= GATHERED_MIN;
            self.credit = if has_paid { LOSSES_MAX } else { self.credit - 1 };
        }
        if self.woke_at_us.wrapping_sub(self.window_began_us) >= WINDOW_US {
            (self.window_began_us, self.crowd) = (self.woke_at_us, 0);
        }
        self.crowd |= gathered;
        if self.crowd.count_ones() >= CROWD {
            (self.credit, self.crowd, self.crowded_at_us) = (LOSSES_MAX, 0, self.woke_at_us);
        } else if self.woke_at_us.wrapping_sub(self.crowded_at_us) >= CROWD_MEMORY_US {
            self.credit = 0;
        }
        self.is_crowded()
    }

    pub fn is_crowded(&self) -> bool {
        self.credit > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One request every `gap_us`, from `sockets` sockets in turn.
    fn after_requests(sockets: usize, gap_us: u32, is_answered_at_once: bool) -> Moderation {
        let start = Instant::now();
        let mut moderation = Moderation::new(start);
        let mut habits = Vec::from_iter((0..sockets).map(|_| Habit::default()));
        for at in 0..2 * sockets {
            let now =
                start + Duration::from_secs(1) + Duration::from_micros(gap_us.into()) * at as u32;
            moderation.note_wake(now, false);
            moderation.note_read(&mut habits[at % sockets]);
            if !is_answered_at_once {
                moderation.note_wake(now + Duration::from_micros(1), false);
            }
            moderation.note_write(&mut habits[at % sockets], at % sockets);
            moderation.should_nap();
        }
        moderation
    }

    #[test]
    fn only_many_busy_readers_start_naps() {
        assert!(after_requests(60, 50, true).is_crowded());
        assert!(!after_requests(60, 50, false).is_crowded(), "writers");
        assert!(!after_requests(60, 500, true).is_crowded(), "slow ones");
        assert!(!after_requests(8, 5, true).is_crowded(), "a few");
        assert!(!after_requests(10_000, 50, true).is_crowded(), "pings");
    }

    #[test]
    fn naps_that_gather_nothing_stop() {
        let mut moderation = after_requests(60, 50, true);
        let later = moderation.started + Duration::from_micros(moderation.woke_at_us.into());
        let nap = |_| {
            moderation.note_wake(later, true);
            moderation.should_nap()
        };
        assert_eq!([(); LOSSES_MAX as usize].map(nap), [true, true, true, false]);
    }

    #[test]
    fn the_few_who_remain_of_a_crowd_are_none() {
        let mut moderation = after_requests(60, 50, true);
        let later_us = moderation.woke_at_us + CROWD_MEMORY_US;
        moderation.note_wake(moderation.started + Duration::from_micros(later_us.into()), true);
        moderation.gathered = 0xff;
        assert!(!moderation.should_nap());
    }
}
