//! Waking tasks. glommio's wakers stay on their core, since only its reactor would notice a call
//! from another. Tasks get ours instead, which ring a doorbell if their core sleeps.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, fence};
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use rustix::event::{EventfdFlags, eventfd};
use slab::Slab;

use super::reactor::{Reactor, Watch};

/// The future that the executor was given, which is not a task of glommio's.
const MAIN: usize = usize::MAX;

thread_local! {
    static CURRENT: RefCell<Option<Rc<Tasks>>> = const { RefCell::new(None) };
}

pub struct Tasks {
    /// glommio's waker for each task.
    wakers: RefCell<Slab<Waker>>,
    any_woken: Cell<bool>,
    main_woken: Cell<bool>,
    /// Set when the running task first asks, so that other tasks never read the clock.
    turn_began: Cell<Option<Instant>>,
    mail: Receiver<usize>,
    _doorbell: Watch,
    mailbox: Arc<Mailbox>,
}

/// What other threads know of a core.
struct Mailbox {
    woken: Sender<usize>,
    is_asleep: AtomicBool,
    /// Never read: every write is an edge, and its count cannot fill up.
    doorbell: OwnedFd,
}

/// A key may outlive its task and come to mean another, which is then woken for nothing.
struct Handle {
    mailbox: Arc<Mailbox>,
    key: usize,
}

impl Tasks {
    pub fn new(reactor: &Rc<Reactor>) -> io::Result<Rc<Self>> {
        let doorbell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let (woken, mail) = mpsc::channel();
        Ok(Rc::new(Self {
            wakers: RefCell::default(),
            any_woken: Cell::new(false),
            main_woken: Cell::new(true),
            turn_began: Cell::new(None),
            mail,
            _doorbell: reactor.watch(doorbell.as_raw_fd(), libc::POLLIN),
            mailbox: Arc::new(Mailbox { woken, is_asleep: AtomicBool::new(false), doorbell }),
        }))
    }

    /// Makes this the thread's core until the result is dropped.
    pub fn enter(self: &Rc<Self>) -> Entered {
        Entered(CURRENT.replace(Some(self.clone())))
    }

    pub fn adopt(self: &Rc<Self>, future: LocalBoxFuture<'static, ()>) -> Task {
        self.any_woken.set(true);
        let key = self.wakers.borrow_mut().insert(Waker::noop().clone());
        Task { future, waker: self.waker(key), key, tasks: self.clone() }
    }

    pub fn main_waker(&self) -> Waker {
        self.waker(MAIN)
    }

    fn waker(&self, key: usize) -> Waker {
        Arc::new(Handle { mailbox: self.mailbox.clone(), key }).into()
    }

    pub fn take_main_turn(&self) -> bool {
        self.turn_began.set(None);
        self.main_woken.take()
    }

    /// Whether any task was woken since the last call.
    pub fn take_woken(&self) -> bool {
        self.any_woken.take()
    }

    pub fn turn_has_lasted(&self, slice: Duration) -> bool {
        let now = Instant::now();
        self.turn_began.update(|began| began.or(Some(now)));
        self.turn_began.get().is_some_and(|began| now >= began + slice)
    }

    /// Runs `poll`, telling it whether it may sleep, and takes in other threads' wake-ups.
    pub fn while_idle(&self, may_sleep: bool, poll: impl FnOnce(bool)) {
        self.mailbox.is_asleep.store(may_sleep, SeqCst);
        // With the sender's fence: either it sees us asleep, or we see its mail.
        fence(SeqCst);
        self.read_mail();
        poll(may_sleep && !self.any_woken.get());
        self.mailbox.is_asleep.store(false, SeqCst);
        self.read_mail();
    }

    fn read_mail(&self) {
        self.mail.try_iter().for_each(|key| self.wake(key));
    }

    fn wake(&self, key: usize) {
        self.any_woken.set(true);
        match self.wakers.borrow().get(key) {
            Some(waker) => waker.wake_by_ref(),
            None => self.main_woken.update(|woken| woken || key == MAIN),
        }
    }
}

impl Wake for Handle {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let wake_here = |current: &RefCell<Option<Rc<Tasks>>>| {
            let current = current.borrow();
            let own = current.as_ref().filter(|tasks| Arc::ptr_eq(&tasks.mailbox, &self.mailbox));
            own.map(|tasks| tasks.wake(self.key)).is_some()
        };
        if CURRENT.try_with(wake_here) == Ok(true) {
            return;
        }
        self.mailbox.woken.send(self.key).ok();
        fence(SeqCst);
        if self.mailbox.is_asleep.swap(false, SeqCst) {
            rustix::io::write(&self.mailbox.doorbell, &1_u64.to_ne_bytes()).ok();
        }
    }
}

pub struct Entered(Option<Rc<Tasks>>);

impl Drop for Entered {
    fn drop(&mut self) {
        if let Some(tasks) = CURRENT.replace(self.0.take()) {
            drop(tasks.wakers.take());
        }
    }
}

pub struct Task {
    future: LocalBoxFuture<'static, ()>,
    waker: Waker,
    key: usize,
    tasks: Rc<Tasks>,
}

impl Future for Task {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { future, waker, key, tasks } = self.get_mut();
        tasks.wakers.borrow_mut()[*key].clone_from(cx.waker());
        tasks.turn_began.set(None);
        let poll = future.as_mut().poll(&mut Context::from_waker(waker));
        if poll.is_ready() {
            tasks.wakers.borrow_mut().remove(*key);
        }
        poll
    }
}
