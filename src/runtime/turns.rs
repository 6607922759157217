//! Time slices on glommio.
//!
//! glommio 0.12 goes to sleep with tasks still queued if its preemption timer fires between a poll
//! of its rings and the first task, which takes no more than losing the CPU at that moment. So its
//! timer is set never to fire, and a task gives way by waiting for the next poll instead.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::{pending, poll};
use glommio::timer::Timer;

pub const NO_PREEMPTION: Duration = Duration::from_secs(24 * 60 * 60);

thread_local! {
    pub static TIME_SLICE: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    /// Set when the running task first asks, so that other tasks never read the clock.
    static TURN_ENDS: Cell<Option<Instant>> = const { Cell::new(None) };
}

pin_project_lite::pin_project! {
    /// A task that gets a new slice each time it is polled.
    pub struct Sliced<F> {
        #[pin]
        pub task: F,
    }
}

impl<F: Future> Future for Sliced<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        TURN_ENDS.set(None);
        self.project().task.poll(cx)
    }
}

pub fn slice_is_over() -> bool {
    let now = Instant::now();
    let ends = TURN_ENDS.get().unwrap_or_else(|| now + TIME_SLICE.get());
    TURN_ENDS.set(Some(ends));
    now >= ends
}

/// Returns after the tasks that are ready have run, and the rings have been polled.
pub async fn give_way() {
    // Only the poll of the rings fires timers. One that is due already would not wait for it.
    let mut delay = Duration::from_nanos(250);
    loop {
        let mut timer = Timer::new(delay);
        if poll!(&mut timer).is_pending() {
            return pending!();
        }
        delay *= 2;
    }
}
