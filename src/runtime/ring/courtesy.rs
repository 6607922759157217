//! Tasks that wait until the core has nothing else to do.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

/// On a core that stays busy, they wait this long and the rest of a round of tasks.
const PATIENCE: Duration = Duration::from_micros(300);

#[derive(Default)]
pub struct Courtesy {
    waiting: RefCell<Vec<oneshot::Sender<!>>>,
    ends_at: Cell<Option<Instant>>,
}

impl Courtesy {
    pub fn wait(&self, now: Instant) -> impl Future<Output = ()> + use<> {
        let (place, released) = oneshot::channel();
        self.waiting.borrow_mut().push(place);
        self.ends_at.update(|ends_at| ends_at.or(Some(now + PATIENCE)));
        async { _ = released.await }
    }

    pub fn is_awaited(&self) -> bool {
        self.ends_at.get().is_some()
    }

    pub fn is_overdue(&self, now: Instant) -> bool {
        self.ends_at.get().is_some_and(|ends_at| ends_at <= now)
    }

    /// Wakes them in the order in which they came.
    pub fn end(&self) {
        self.ends_at.set(None);
        self.waiting.borrow_mut().clear();
    }
}
