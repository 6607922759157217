//! Executors, one to a core, and the tasks on them.

use std::io;
use std::sync::Once;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use glommio::{LocalExecutor, LocalExecutorBuilder, Placement};
use rustix::io_uring::{io_uring_params, io_uring_setup};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tokio::sync::oneshot;

use super::turns::{self, Sliced};
use super::{backend, epoll};

#[derive(Debug, Clone)]
pub struct ExecutorOptions {
    pub cpu: usize,
    /// How long a task may run before the executor looks for IO and messages again.
    pub time_slice: Duration,
    /// How long to poll for work before sleeping. Like the rest below, it only concerns io_uring.
    pub spin: Duration,
    pub io_memory_bytes: usize,
    pub ring_depth: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot start the executor on CPU {cpu}: {cause}; check cores.cpus and ulimit -n")]
pub struct StartError {
    cpu: usize,
    cause: io::Error,
}

enum Executor {
    Ring(LocalExecutor),
    Epoll(epoll::Executor),
}

impl Executor {
    /// On io_uring if that starts, and else on epoll.
    fn new(
        ring: LocalExecutorBuilder,
        time_slice: Duration,
        cpu: Option<usize>,
    ) -> io::Result<Self> {
        static NOTICE: Once = Once::new();
        let all_cpus = sched_getaffinity(None)?;
        turns::TIME_SLICE.set(time_slice);
        let obstacle = match start_ring(ring.preempt_timer(turns::NO_PREEMPTION)) {
            Ok(executor) => return Ok(Self::Ring(executor)),
            Err(obstacle) => obstacle,
        };
        if let Some(cpu) = cpu {
            let mut only = CpuSet::new();
            only.set(cpu);
            sched_setaffinity(None, &only)?;
        }
        let executor = epoll::Executor::new(time_slice, all_cpus)?;
        NOTICE.call_once(|| tracing::warn!("running on epoll, since io_uring {obstacle}"));
        Ok(Self::Epoll(executor))
    }

    fn run<T>(self, future: impl Future<Output = T>) -> T {
        match self {
            Self::Ring(executor) => executor.run(Sliced { task: future }),
            Self::Epoll(executor) => executor.run(future),
        }
    }
}

/// The error is a cause and its cure.
fn start_ring(builder: LocalExecutorBuilder) -> Result<LocalExecutor, String> {
    let cannot_start = |cause: &dyn std::fmt::Display| {
        format!(
            "cannot start: {cause}. To use it, raise the locked-memory limit (ulimit -l) or lower \
             cores.io_memory_mib"
        )
    };
    // glommio does not tell a forbidden io_uring from its other failures, so ask the kernel first.
    // SAFETY: the default parameters set no flag, so they name no descriptor or address.
    match unsafe { io_uring_setup(1, &mut io_uring_params::default()) } {
        Ok(_) => builder.make().map_err(|error| cannot_start(&error)),
        Err(error @ rustix::io::Errno::NOMEM) => Err(cannot_start(&error)),
        Err(error) => Err(format!(
            "is not available: {error}. To use it, allow io_uring_setup, io_uring_enter and \
             io_uring_register in the seccomp profile, and set kernel.io_uring_disabled to 0"
        )),
    }
}

/// Starts a thread pinned to one CPU that runs the future `main` makes, and then ends.
pub fn start_core<F: Future<Output = ()>>(
    options: ExecutorOptions,
    main: impl FnOnce() -> F + Send + 'static,
) -> Result<JoinHandle<()>, StartError> {
    let cpu = options.cpu;
    let (started, start) = std::sync::mpsc::channel();
    let run = move || {
        let mut ring = LocalExecutorBuilder::new(Placement::Fixed(cpu))
            .io_memory(options.io_memory_bytes)
            .ring_depth(options.ring_depth);
        if !options.spin.is_zero() {
            ring = ring.spin_before_park(options.spin);
        }
        match Executor::new(ring, options.time_slice, Some(cpu)) {
            Ok(executor) => {
                started.send(Ok(())).ok();
                executor.run(async { main().await });
            }
            Err(error) => drop(started.send(Err(error))),
        }
    };
    let failed = |cause| StartError { cpu, cause };
    let thread = thread::Builder::new().name(format!("core-{cpu}")).spawn(run).map_err(failed)?;
    let panicked = |_| Err(io::Error::other("its thread panicked"));
    start.recv().unwrap_or_else(panicked).map_err(failed)?;
    Ok(thread)
}

/// Runs a future on a fresh executor on this thread, for tools and tests.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let ring = LocalExecutorBuilder::new(Placement::Unbound).io_memory(64 << 10);
    Executor::new(ring, Duration::from_millis(1), None).expect("epoll is available").run(future)
}

/// Queues a task on this core. It cannot be cancelled: tasks end by themselves.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    if let Some(backend) = backend::current() {
        return backend.spawn(Box::pin(task));
    }
    // Unlike `spawn_local`, this never polls the task inside its caller.
    glommio::spawn_local_into(Sliced { task }, glommio::executor().current_task_queue())
        .expect("the current task queue exists")
        .detach();
}

/// Runs `work` on another thread.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let Some(backend) = backend::current() else {
        return glommio::executor().spawn_blocking(work).await;
    };
    let (done, output) = oneshot::channel();
    backend.blocking(Box::new(move || drop(done.send(work())))).await;
    output.await.expect("blocking work does not panic")
}

/// Lets other tasks run if this one has used up the time slice.
pub async fn yield_if_needed() {
    if backend::current().map_or_else(turns::slice_is_over, |backend| backend.slice_is_over()) {
        yield_now().await;
    }
}

/// Lets every task that is ready run first.
pub async fn yield_now() {
    match backend::current() {
        None => turns::give_way().await,
        Some(backend) => backend.yield_now().await,
    }
}
