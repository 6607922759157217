//! Threads for the calls that block.

use std::io;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use rustix::thread::{sched_getaffinity, sched_setaffinity};
use tokio::runtime::{Builder, Runtime};

/// Starts threads as they are needed, and waits for them when it is dropped.
pub struct Pool(Runtime);

impl Pool {
    /// Call it before pinning this thread: the pool's threads run wherever this one may now.
    pub fn new() -> io::Result<Self> {
        Ok(Self(Self::builder()?.build()?))
    }

    pub fn builder() -> io::Result<Builder> {
        let cpus = sched_getaffinity(None)?;
        let mut builder = Builder::new_current_thread();
        builder.thread_name("files");
        builder.on_thread_start(move || sched_setaffinity(None, &cpus).unwrap_or_default());
        Ok(builder)
    }

    pub fn run(&self, work: Box<dyn FnOnce() + Send>) -> LocalBoxFuture<'static, ()> {
        Box::pin(self.0.spawn_blocking(work).map(drop))
    }
}
