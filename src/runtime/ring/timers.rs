//! A core's timers. There are few: connections and sessions keep queues of their own.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

#[derive(Default)]
pub struct Timers {
    waiting: RefCell<BTreeMap<(Instant, u64), Waker>>,
    made: Cell<u64>,
}

pub struct Timer {
    timers: Rc<Timers>,
    key: (Instant, u64),
    is_set: bool,
}

impl Timers {
    pub fn at(self: &Rc<Self>, deadline: Instant) -> Timer {
        self.made.update(|made| made + 1);
        Timer { timers: self.clone(), key: (deadline, self.made.get()), is_set: false }
    }

    pub fn next(&self) -> Option<Instant> {
        self.waiting.borrow().keys().next().map(|(deadline, _)| *deadline)
    }

    pub fn fire(&self, now: Instant) {
        let waiting = &mut *self.waiting.borrow_mut();
        while let Some(due) = waiting.first_entry().filter(|first| first.key().0 <= now) {
            due.remove().wake();
        }
    }
}

impl Future for Timer {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.is_set && !self.timers.waiting.borrow().contains_key(&self.key) {
            return Poll::Ready(());
        }
        self.is_set = true;
        self.timers.waiting.borrow_mut().insert(self.key, cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.timers.waiting.borrow_mut().remove(&self.key);
    }
}
