//! A core without io_uring: a tokio runtime of one thread, with a pool for the file calls.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Handle, LocalOptions, LocalRuntime};
use tokio::task::coop::unconstrained;

use super::backend::{self, Acceptor, Backend, Disk, Socket};
use super::pool::Pool;
use super::{BoundSocket, disk, net, time};

pub struct Executor {
    runtime: LocalRuntime,
    time_slice: Duration,
}

impl Executor {
    pub fn new(time_slice: Duration) -> io::Result<Self> {
        let runtime = Pool::builder()?.enable_all().build_local(LocalOptions::default())?;
        Ok(Self { runtime, time_slice })
    }

    pub fn run<T>(self, future: impl Future<Output = T>) -> T {
        let Self { runtime, time_slice } = self;
        let (handle, slice_end) = (runtime.handle().clone(), Cell::new(Instant::now()));
        let _entered = backend::enter(Rc::new(Epoll { handle, time_slice, slice_end }));
        let output = runtime.block_on(unconstrained(future));
        // The destructors of the tasks that are left still need the backend.
        drop(runtime);
        output
    }
}

struct Epoll {
    handle: Handle,
    time_slice: Duration,
    slice_end: Cell<Instant>,
}

impl Backend for Epoll {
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
        Box::pin(tokio::time::sleep_until(deadline.into()))
    }

    /// Our tasks yield by the clock, as on io_uring, and not by tokio's count of operations.
    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        tokio::task::spawn_local(unconstrained(task));
    }

    fn slice_is_over(&self) -> bool {
        let now = Instant::now();
        let is_over = now >= self.slice_end.get();
        if is_over {
            self.slice_end.set(now + self.time_slice);
        }
        is_over
    }

    fn yield_now(&self) -> LocalBoxFuture<'static, ()> {
        Box::pin(tokio::task::yield_now())
    }

    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> LocalBoxFuture<'static, ()> {
        Box::pin(self.handle.spawn_blocking(work).map(drop))
    }

    fn listen(&self, socket: BoundSocket) -> Box<dyn Acceptor> {
        let socket = std::net::TcpListener::from(socket);
        let listener = socket.set_nonblocking(true).and_then(|()| TcpListener::from_std(socket));
        Box::new(listener.expect("epoll has room for a listening socket"))
    }

    fn connect(&self, address: &str) -> LocalBoxFuture<'static, io::Result<Box<dyn Socket>>> {
        let address = address.to_owned();
        Box::pin(async move {
            let stream = net::connect_to_any(&address, TcpStream::connect).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream) as Box<dyn Socket>)
        })
    }

    fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(disk::System)
    }
}

impl Acceptor for TcpListener {
    fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<(Box<dyn Socket>, SocketAddr)>> {
        let (stream, peer) = ready!(TcpListener::poll_accept(self, cx))?;
        Poll::Ready(Ok((Box::new(stream), peer)))
    }
}

impl Socket for TcpStream {
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let mut buffer = ReadBuf::new(buffer);
        AsyncRead::poll_read(Pin::new(self), cx, &mut buffer).map_ok(|()| buffer.filled().len())
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        AsyncWrite::poll_write(Pin::new(self), cx, bytes)
    }

    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self).poll_shutdown(cx)
    }
}
