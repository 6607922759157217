//! The machine under a core: io_uring, epoll, or a simulator.

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::future::LocalBoxFuture;

use super::BoundSocket;
pub use super::disk::{Disk, DiskFile};
use super::fs::Buffer;

const CHAIN_TASKS: usize = 4;

/// Everything that the server asks of the machine under it.
pub trait Backend {
    fn now(&self) -> Instant;
    fn unix_time_ms(&self) -> i64;
    fn random_seed(&self) -> [u8; 32];
    fn timer(&self, deadline: Instant) -> LocalBoxFuture<'static, ()>;

    /// Never polls the task inside this call.
    fn spawn(&self, task: LocalBoxFuture<'static, ()>);
    /// Whether the running task should let others have a turn.
    fn slice_is_over(&self) -> bool;
    fn is_crowded(&self) -> bool {
        false
    }
    fn yield_now(&self) -> LocalBoxFuture<'static, ()>;
    /// A backend that cannot tell when its core is idle allows for a short chain of tasks.
    fn give_way(&self) -> LocalBoxFuture<'static, ()> {
        Box::pin(async {
            for _ in 0..CHAIN_TASKS {
                super::yield_now().await;
            }
        })
    }
    /// Runs `work` off the core, whether or not the future that tells of its end is kept.
    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> LocalBoxFuture<'static, ()>;

    fn listen(&self, socket: BoundSocket) -> Box<dyn Acceptor>;
    /// `address` is `host:port`.
    fn connect(&self, address: &str) -> LocalBoxFuture<'static, io::Result<Box<dyn Socket>>>;
    /// Its methods are called only inside [`Self::blocking`].
    fn disk(&self) -> Arc<dyn Disk>;

    /// Writes all of `buffer` to a file of [`Self::disk`].
    fn write(
        &self,
        file: Arc<dyn DiskFile>,
        offset: u64,
        buffer: Buffer,
    ) -> LocalBoxFuture<'static, io::Result<()>> {
        Box::pin(super::blocking(move || file.write_at(offset, &buffer)))
    }
}

pub trait Acceptor {
    fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<(Box<dyn Socket>, SocketAddr)>>;
}

/// See [`super::Stream`].
pub trait Socket {
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>>;
    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>>;
    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>>;
}

thread_local! {
    static CURRENT: RefCell<Option<Rc<dyn Backend>>> = const { RefCell::new(None) };
}

/// Puts this thread on `backend` until the guard is dropped.
pub fn enter(backend: Rc<dyn Backend>) -> Entered {
    Entered(CURRENT.replace(Some(backend)))
}

#[must_use]
pub struct Entered(Option<Rc<dyn Backend>>);

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.replace(self.0.take());
    }
}

#[inline]
pub(super) fn current() -> Option<Rc<dyn Backend>> {
    CURRENT.with_borrow(Clone::clone)
}

#[inline]
pub(super) fn of_core() -> Rc<dyn Backend> {
    current().expect("only a core has tasks, timers, sockets and files")
}
