//! What the threads of a run share: its clock, its progress and its longest pause.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::schedule::Nanos;

#[derive(Default)]
pub struct Pulse {
    start: OnceLock<Instant>,
    abandoned: AtomicBool,
    answers: AtomicU64,
    last_answer: AtomicU64,
    longest_pause: AtomicU64,
}

impl Pulse {
    pub fn start(&self) {
        self.start.get_or_init(Instant::now);
    }

    /// Tells the threads to stop without finishing.
    pub fn abandon(&self) {
        self.abandoned.store(true, Relaxed);
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Relaxed)
    }

    /// The run's time at `instant`, or `None` while connections are still being opened.
    pub fn time(&self, instant: Instant) -> Option<Nanos> {
        Some(instant.duration_since(*self.start.get()?).as_nanos() as Nanos)
    }

    /// Notes a batch of answers. Only the part of a pause that lies in the window counts.
    pub fn beat(&self, answers: u64, now: Nanos, window: &Range<Nanos>) {
        self.answers.fetch_add(answers, Relaxed);
        let previous = self.last_answer.fetch_max(now, Relaxed);
        let pause = now.min(window.end).saturating_sub(previous.max(window.start));
        self.longest_pause.fetch_max(pause, Relaxed);
    }

    pub fn answers(&self) -> u64 {
        self.answers.load(Relaxed)
    }

    /// Includes a pause that the end of the window cut short.
    pub fn longest_pause(&self, window: &Range<Nanos>) -> Nanos {
        self.beat(0, window.end, window);
        self.longest_pause.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_are_measured_within_the_window() {
        let longest = |answers: &[Nanos]| {
            let pulse = Pulse::default();
            answers.iter().for_each(|&now| pulse.beat(1, now, &(100..200)));
            pulse.longest_pause(&(100..200))
        };
        assert_eq!(longest(&[1, 110, 150, 180, 900]), 40);
        assert_eq!(longest(&[110, 120]), 80);
        assert_eq!(longest(&[]), 100);
    }
}
