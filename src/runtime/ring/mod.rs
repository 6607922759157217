//! A core on io_uring: a glommio executor runs the tasks, and one ring carries all their IO.
//!
//! glommio's own reactor is never entered. For each wake-up it sets and cancels timers on three
//! rings and interrupts the other cores with a barrier, which was a third of our CPU time. In 0.12
//! it can also go to sleep with tasks queued, if its preemption timer fires before the first runs.
//! So the executor's first task never rests: between turns of the others, it waits on our ring.

mod courtesy;
mod moderation;
mod reactor;
mod socket;
mod tasks;
mod timers;

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use glommio::{LocalExecutor, LocalExecutorBuilder, Placement};

use self::courtesy::Courtesy;
use self::moderation::{NAP, NAP_COMPLETIONS};
use self::reactor::Reactor;
use self::tasks::Tasks;
use self::timers::Timers;
use super::backend::{self, Acceptor, Backend, Disk, DiskFile, Socket};
use super::fs::Buffer;
use super::pool::Pool;
use super::{BoundSocket, ExecutorOptions, disk, time};

const NEVER: Duration = Duration::from_secs(24 * 60 * 60);
/// The least that glommio takes. It is locked memory, and we have no use for it.
const GLOMMIO_MEMORY_BYTES: usize = 64 << 10;
const GLOMMIO_RING_DEPTH: usize = 4;
/// While tasks keep waking each other, the ring is looked at this often.
const BUSY_POLL_INTERVAL: Duration = Duration::from_micros(200);

pub struct Executor {
    glommio: LocalExecutor,
    core: Rc<Core>,
}

struct Core {
    reactor: Rc<Reactor>,
    tasks: Rc<Tasks>,
    timers: Rc<Timers>,
    courtesy: Courtesy,
    pool: Pool,
    time_slice: Duration,
    spin: Duration,
    polled_at: Cell<Instant>,
}

impl Executor {
    pub fn new(options: &ExecutorOptions) -> io::Result<Self> {
        let (reactor, pool) = (Reactor::new(options.ring_depth)?, Pool::new()?);
        let glommio =
            LocalExecutorBuilder::new(options.cpu.map_or(Placement::Unbound, Placement::Fixed))
                .io_memory(GLOMMIO_MEMORY_BYTES)
                .ring_depth(GLOMMIO_RING_DEPTH)
                .preempt_timer(NEVER)
                .make()?;
        let core = Core {
            tasks: Tasks::new(&reactor)?,
            reactor,
            timers: Rc::default(),
            courtesy: Courtesy::default(),
            pool,
            time_slice: options.time_slice,
            spin: options.spin,
            polled_at: Cell::new(Instant::now()),
        };
        Ok(Self { glommio, core: Rc::new(core) })
    }

    pub fn run<T>(self, future: impl Future<Output = T>) -> T {
        let Self { glommio, core } = self;
        let _entered = (backend::enter(core.clone()), core.tasks.enter());
        let (mut future, waker) = (pin!(future), core.tasks.main_waker());
        let output = glommio.run(poll_fn(|cx| {
            if core.tasks.take_main_turn()
                && let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker))
            {
                return Poll::Ready(output);
            }
            core.turn();
            // To the back of glommio's queue, behind every task that is ready.
            cx.waker().wake_by_ref();
            Poll::Pending
        }));
        // The destructors of the tasks that are left still need the backend.
        drop(glommio);
        output
    }
}

impl Core {
    fn turn(&self) {
        let now = Instant::now();
        if self.courtesy.is_overdue(now) {
            self.courtesy.end();
        }
        let is_busy = self.tasks.take_woken();
        if is_busy && now < self.polled_at.get() + BUSY_POLL_INTERVAL && !self.reactor.has_queued()
        {
            return;
        }
        let spin_ends = now + self.spin;
        loop {
            let may_sleep = !is_busy
                && !self.courtesy.is_awaited()
                && (self.spin.is_zero() || Instant::now() >= spin_ends);
            let wait = self
                .timers
                .next()
                .map_or(NEVER, |next| next.saturating_duration_since(Instant::now()));
            let naps = self.reactor.moderation.borrow_mut().should_nap() && may_sleep;
            let wait = if naps { (NAP_COMPLETIONS, wait.min(NAP)) } else { (1, wait) };
            let mut slept = false;
            self.tasks.while_idle(may_sleep, |sleep| {
                slept = sleep;
                self.reactor.enter(sleep.then_some(wait));
            });
            // After the mail, so that a shard takes a new version before the reads that came with it.
            self.reactor.reap();
            self.polled_at.set(Instant::now());
            self.reactor.moderation.borrow_mut().note_wake(self.polled_at.get(), naps && slept);
            self.timers.fire(self.polled_at.get());
            if self.tasks.take_woken() || is_busy {
                return;
            }
            self.courtesy.end();
            if self.tasks.take_woken() {
                return;
            }
        }
    }
}

impl Backend for Core {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn unix_time_ms(&self) -> i64 {
        time::system_time_ms()
    }

    fn random_seed(&self) -> [u8; 32] {
        rand::random()
    }

    fn timer(&self, deadline: Instant) -> LocalBoxFuture<'static, ()> {
        Box::pin(self.timers.at(deadline))
    }

    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        // Unlike `spawn_local`, this never polls the task inside its caller.
        glommio::spawn_local_into(self.tasks.adopt(task), glommio::executor().current_task_queue())
            .expect("the current task queue exists")
            .detach();
    }

    fn slice_is_over(&self) -> bool {
        self.tasks.turn_has_lasted(self.time_slice)
    }

    fn is_crowded(&self) -> bool {
        self.reactor.moderation.borrow().is_crowded()
    }

    fn yield_now(&self) -> LocalBoxFuture<'static, ()> {
        Box::pin(async {
            poll_fn(|cx| Poll::Ready(cx.waker().clone())).await.wake();
            futures_util::pending!();
        })
    }

    fn give_way(&self) -> LocalBoxFuture<'static, ()> {
        Box::pin(self.courtesy.wait(Instant::now()))
    }

    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> LocalBoxFuture<'static, ()> {
        self.pool.run(work)
    }

    fn listen(&self, socket: BoundSocket) -> Box<dyn Acceptor> {
        Box::new(socket::Listener::new(&self.reactor, socket.into()))
    }

    fn connect(&self, address: &str) -> LocalBoxFuture<'static, io::Result<Box<dyn Socket>>> {
        Box::pin(socket::connect(self.reactor.clone(), address.to_owned()))
    }

    fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(disk::System)
    }

    fn write(
        &self,
        file: Arc<dyn DiskFile>,
        offset: u64,
        buffer: Buffer,
    ) -> LocalBoxFuture<'static, io::Result<()>> {
        Box::pin(self.reactor.write(file, offset, buffer))
    }
}
