//! Executors, one to a core, and the tasks on them.

use std::io;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use glommio::{LocalExecutorBuilder, Placement};
use rustix::io_uring::{io_uring_params, io_uring_setup};

#[derive(Debug, Clone)]
pub struct ExecutorOptions {
    pub cpu: usize,
    /// How long tasks may run before the executor looks for IO and messages again.
    pub time_slice: Duration,
    /// How long to poll for work before sleeping.
    pub spin: Duration,
    pub io_memory_bytes: usize,
    pub ring_depth: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "io_uring is not available: {0}. Allow the io_uring_setup, io_uring_enter and \
         io_uring_register system calls in the seccomp profile, and set the sysctl \
         kernel.io_uring_disabled to 0"
    )]
    NoIoUring(io::Error),
    #[error(
        "cannot start the executor on CPU {cpu}: {cause}. If memory is the cause, raise the \
         locked-memory limit (ulimit -l) or lower cores.io_memory_mib"
    )]
    Executor { cpu: usize, cause: String },
}

/// Starts a thread pinned to one CPU that runs the future `main` makes, and then ends.
pub fn start_core<F: Future<Output = ()>>(
    options: ExecutorOptions,
    main: impl FnOnce() -> F + Send + 'static,
) -> Result<JoinHandle<()>, StartError> {
    probe_io_uring().map_err(StartError::NoIoUring)?;
    let cpu = options.cpu;
    let (started, start) = std::sync::mpsc::channel();
    let run = move || {
        let mut builder = LocalExecutorBuilder::new(Placement::Fixed(cpu))
            .preempt_timer(options.time_slice)
            .io_memory(options.io_memory_bytes)
            .ring_depth(options.ring_depth);
        if !options.spin.is_zero() {
            builder = builder.spin_before_park(options.spin);
        }
        match builder.make() {
            Ok(executor) => {
                started.send(Ok(())).ok();
                executor.run(async { main().await });
            }
            Err(error) => drop(started.send(Err(error.to_string()))),
        }
    };
    let failed = |cause: String| StartError::Executor { cpu, cause };
    let thread = thread::Builder::new().name(format!("core-{cpu}")).spawn(run);
    let thread = thread.map_err(|error| failed(error.to_string()))?;
    start.recv().unwrap_or_else(|_| Err("its thread panicked".into())).map_err(failed)?;
    Ok(thread)
}

/// glommio does not tell a forbidden io_uring from its other failures, so ask the kernel first.
fn probe_io_uring() -> io::Result<()> {
    // SAFETY: the default parameters set no flag, so they name no descriptor or address.
    unsafe { io_uring_setup(1, &mut io_uring_params::default()) }?;
    Ok(())
}

/// Runs a future on a fresh executor on this thread, for tools and tests.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    LocalExecutorBuilder::new(Placement::Unbound)
        .preempt_timer(Duration::from_millis(1))
        .io_memory(64 << 10)
        .make()
        .expect("io_uring is available")
        .run(future)
}

/// Queues a task on this core. It cannot be cancelled: tasks end by themselves.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    // Unlike `spawn_local`, this never polls the task inside its caller.
    glommio::spawn_local_into(task, glommio::executor().current_task_queue())
        .expect("the current task queue exists")
        .detach();
}

/// Runs `work` on another thread.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    glommio::executor().spawn_blocking(work).await
}

/// Lets other tasks run if this one has used up the time slice.
pub async fn yield_if_needed() {
    glommio::yield_if_needed().await;
}

/// Lets every task that is ready run first.
pub async fn yield_now() {
    glommio::executor().yield_task_queue_now().await;
}
