//! Virtual time, and one scheduler for the tasks of every simulated machine.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use ringkeeper::runtime::backend;
use slab::Slab;

use crate::host::Core;

/// What one poll costs, so that time passes even for tasks that never wait.
const POLL_TIME: Duration = Duration::from_micros(2);

pub type Counts = BTreeMap<String, u64>;

pub struct World {
    now: Cell<Duration>,
    rng: RefCell<SmallRng>,
    tasks: RefCell<Slab<Task>>,
    ready: Ready,
    timers: RefCell<BTreeMap<(Duration, u64), Waker>>,
    timers_set: Cell<u64>,
    trace: RefCell<DefaultHasher>,
    pub counts: RefCell<Counts>,
}

struct Task {
    core: Rc<Core>,
    waker: Waker,
    /// `None` while it is polled.
    future: Option<LocalBoxFuture<'static, ()>>,
}

/// Sorted, since tokio's channels wake their waiters in an order that no seed controls.
type Ready = Arc<Mutex<Vec<usize>>>;

struct TaskWaker(Ready, usize);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut ready = self.0.lock().unwrap();
        if let Err(place) = ready.binary_search(&self.1) {
            ready.insert(place, self.1);
        }
    }
}

impl World {
    pub fn new(seed: u64) -> Rc<Self> {
        Rc::new(Self {
            now: Cell::default(),
            rng: SmallRng::seed_from_u64(seed).into(),
            tasks: RefCell::default(),
            ready: Ready::default(),
            timers: RefCell::default(),
            timers_set: Cell::default(),
            trace: RefCell::default(),
            counts: RefCell::default(),
        })
    }

    pub fn now(&self) -> Duration {
        self.now.get()
    }

    pub fn rng(&self) -> RefMut<'_, SmallRng> {
        self.rng.borrow_mut()
    }

    pub fn one_in(&self, cases: u32) -> bool {
        self.rng().random_ratio(1, cases)
    }

    /// Each order of magnitude is as likely as the next.
    pub fn between(&self, least: Duration, most: Duration) -> Duration {
        least.mul_f64(most.div_duration_f64(least).powf(self.rng().random()))
    }

    pub fn count(&self, what: impl Into<String>) {
        *self.counts.borrow_mut().entry(what.into()).or_default() += 1;
    }

    pub fn trace(&self, fact: impl Hash) {
        fact.hash(&mut *self.trace.borrow_mut());
    }

    /// Covers every poll, with its time, and every byte sent.
    pub fn trace_hash(&self) -> u64 {
        self.trace.borrow().finish()
    }

    pub fn spawn(&self, core: Rc<Core>, future: LocalBoxFuture<'static, ()>) {
        let mut tasks = self.tasks.borrow_mut();
        let waker = Waker::from(Arc::new(TaskWaker(self.ready.clone(), tasks.vacant_key())));
        waker.wake_by_ref();
        tasks.insert(Task { core, waker, future: Some(future) });
    }

    /// Drops every task of the cores that are `doomed`, none of which may be running.
    pub fn kill(&self, doomed: impl Fn(&Rc<Core>) -> bool) {
        let mut dead = Vec::new();
        self.tasks.borrow_mut().retain(|_, task| {
            let dies = doomed(&task.core);
            if dies {
                task.core.is_dead.set(true);
                dead.push((task.core.clone(), task.future.take()));
            }
            !dies
        });
        for (core, future) in dead {
            let _entered = backend::enter(core.backend());
            drop(future);
        }
    }

    /// Polls one ready task, any of them, or else moves on to the next timer.
    pub fn step(&self) {
        let mut timers = self.timers.borrow_mut();
        while let Some(due) = timers.first_entry().filter(|first| first.key().0 <= self.now()) {
            due.remove().wake();
        }
        let Some(id) = self.pick() else {
            let ((next, _), _) = timers.first_key_value().expect("something waits for a timer");
            return self.now.set(*next);
        };
        drop(timers);
        let (core, waker, mut future) = match self.tasks.borrow_mut().get_mut(id) {
            None => return,
            Some(task) if task.core.frozen_until.get() > self.now() => {
                self.wake_at(task.core.frozen_until.get(), &task.waker);
                return;
            }
            Some(task) => (task.core.clone(), task.waker.clone(), task.future.take().unwrap()),
        };
        self.trace((id, self.now().as_micros() as u64));
        let (_entered, _span) = (backend::enter(core.backend()), core.host.span.enter());
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Pending => self.tasks.borrow_mut()[id].future = Some(future),
            Poll::Ready(()) => {
                drop(future);
                self.tasks.borrow_mut().remove(id);
            }
        }
        self.now.update(|now| now + POLL_TIME);
    }

    fn pick(&self) -> Option<usize> {
        let mut ready = self.ready.lock().unwrap();
        let place = (!ready.is_empty()).then(|| self.rng().random_range(..ready.len()))?;
        Some(ready.remove(place))
    }

    pub fn wake_at(&self, time: Duration, waker: &Waker) -> u64 {
        self.timers_set.update(|count| count + 1);
        self.timers.borrow_mut().insert((time, self.timers_set.get()), waker.clone());
        self.timers_set.get()
    }

    pub fn sleep(self: &Rc<Self>, duration: Duration) -> Timer {
        Timer { world: self.clone(), deadline: self.now() + duration, serial: None }
    }
}

/// It wakes the task that polled it first.
pub struct Timer {
    world: Rc<World>,
    deadline: Duration,
    serial: Option<u64>,
}

impl Future for Timer {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.world.now() >= self.deadline {
            return Poll::Ready(());
        }
        if self.serial.is_none() {
            self.serial = Some(self.world.wake_at(self.deadline, cx.waker()));
        }
        Poll::Pending
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if let Some(serial) = self.serial {
            self.world.timers.borrow_mut().remove(&(self.deadline, serial));
        }
    }
}
