//! Executors, one to a core, and the tasks on them.

use std::io;
use std::sync::Once;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use rustix::thread::{CpuSet, sched_setaffinity};
use tokio::sync::oneshot;

use super::{backend, epoll, ring};

#[derive(Debug, Clone)]
pub struct ExecutorOptions {
    /// `None` runs on any.
    pub cpu: Option<usize>,
    /// How long a task may run before it lets others have a turn.
    pub time_slice: Duration,
    /// How long to poll for work before sleeping. Like the depth, it only concerns io_uring.
    pub spin: Duration,
    pub ring_depth: usize,
}

impl Default for ExecutorOptions {
    fn default() -> Self {
        Self {
            cpu: None,
            time_slice: Duration::from_millis(1),
            spin: Duration::ZERO,
            ring_depth: 64,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot start the executor {name}: {cause}; check cores.cpus and ulimit -n")]
pub struct StartError {
    name: String,
    cause: io::Error,
}

enum Executor {
    Ring(ring::Executor),
    Epoll(epoll::Executor),
}

impl Executor {
    /// On io_uring if that starts, and else on epoll.
    fn new(options: &ExecutorOptions) -> io::Result<Self> {
        static NOTICE: Once = Once::new();
        let obstacle = match ring::Executor::new(options) {
            Ok(executor) => return Ok(Self::Ring(executor)),
            Err(obstacle) => obstacle,
        };
        let executor = epoll::Executor::new(options.time_slice)?;
        if let Some(cpu) = options.cpu {
            let mut only = CpuSet::new();
            only.set(cpu);
            sched_setaffinity(None, &only)?;
        }
        let cure = match obstacle.raw_os_error() {
            Some(libc::EPERM | libc::EACCES | libc::ENOSYS) => {
                "allow io_uring_setup, io_uring_enter and io_uring_register in the seccomp \
                 profile, and set kernel.io_uring_disabled to 0"
            }
            _ => "run Linux 5.13 or later, and raise the locked-memory limit (ulimit -l)",
        };
        NOTICE.call_once(|| {
            tracing::warn!(
                "running on epoll, since io_uring is not available: {obstacle}. To use it, {cure}"
            );
        });
        Ok(Self::Epoll(executor))
    }

    fn run<T>(self, future: impl Future<Output = T>) -> T {
        match self {
            Self::Ring(executor) => executor.run(future),
            Self::Epoll(executor) => executor.run(future),
        }
    }
}

/// Starts a thread that runs the future `main` makes, and then ends.
pub fn start_core<F: Future<Output = ()>>(
    options: ExecutorOptions,
    main: impl FnOnce() -> F + Send + 'static,
) -> Result<JoinHandle<()>, StartError> {
    let name = options.cpu.map_or("core".to_owned(), |cpu| format!("core-{cpu}"));
    let (started, start) = std::sync::mpsc::channel();
    let run = move || match Executor::new(&options) {
        Ok(executor) => {
            started.send(Ok(())).ok();
            executor.run(async { main().await });
        }
        Err(error) => drop(started.send(Err(error))),
    };
    let failed = |cause| StartError { name: name.clone(), cause };
    let thread = thread::Builder::new().name(name.clone()).spawn(run).map_err(failed)?;
    let panicked = |_| Err(io::Error::other("its thread panicked"));
    start.recv().unwrap_or_else(panicked).map_err(failed)?;
    Ok(thread)
}

/// Runs a future on a fresh executor on this thread, for tools and tests.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    Executor::new(&ExecutorOptions::default()).expect("epoll is available").run(future)
}

/// Queues a task on this core. It cannot be cancelled: tasks end by themselves.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    backend::of_core().spawn(Box::pin(task));
}

/// Runs `work` on another thread.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (done, output) = oneshot::channel();
    let ended = backend::of_core().blocking(Box::new(move || drop(done.send(work()))));
    ended.await;
    output.await.expect("blocking work does not panic")
}

/// Lets other tasks run if this one has used up the time slice.
pub async fn yield_if_needed() {
    if backend::of_core().slice_is_over() {
        yield_now().await;
    }
}

/// Whether so many clients keep reading that this core's time is scarce.
pub fn is_crowded() -> bool {
    backend::of_core().is_crowded()
}

/// Lets every task that is ready run first.
pub fn yield_now() -> impl Future<Output = ()> {
    backend::of_core().yield_now()
}

/// Also lets the tasks run that those wake in turn, unless that goes on for long.
pub fn give_way() -> LocalBoxFuture<'static, ()> {
    backend::of_core().give_way()
}
