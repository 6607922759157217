//! Sockets make plain calls, and use the ring to learn when that is worthwhile. So the kernel
//! holds none of our memory, and an idle connection needs no buffer.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use rustix::net::{RecvFlags, SendFlags, SocketFlags, acceptfrom_with, recv, send};
use socket2::{Domain, Type};

use super::moderation::Habit;
use super::reactor::{Reactor, Watch};
use crate::runtime::backend::{Acceptor, Socket};
use crate::runtime::net;

pub struct Listener {
    pending: Watch,
    socket: TcpListener,
}

impl Listener {
    pub fn new(reactor: &Rc<Reactor>, socket: TcpListener) -> Self {
        socket.set_nonblocking(true).expect("it is an open socket");
        Self { pending: reactor.watch(socket.as_raw_fd(), libc::POLLIN), socket }
    }
}

impl Acceptor for Listener {
    fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<(Box<dyn Socket>, SocketAddr)>> {
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let accepted =
            ready!(when_ready(&self.pending, cx, || Ok(acceptfrom_with(&self.socket, flags)?)));
        self.pending.stay_ready();
        let (socket, peer) = accepted?;
        let peer = peer.and_then(|peer| peer.try_into().ok()).ok_or(ErrorKind::NotConnected)?;
        Poll::Ready(Ok((Box::new(Stream::new(self.pending.reactor(), socket.into())), peer)))
    }
}

fn when_ready<T>(
    watch: &Watch,
    cx: &mut Context<'_>,
    mut call: impl FnMut() -> io::Result<T>,
) -> Poll<io::Result<T>> {
    loop {
        ready!(watch.poll_ready(cx));
        match call() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            result => return Poll::Ready(result),
        }
    }
}

pub async fn connect(reactor: Rc<Reactor>, address: String) -> io::Result<Box<dyn Socket>> {
    let connect = async |address: SocketAddr| {
        let socket =
            socket2::Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        socket.set_tcp_nodelay(true)?;
        match socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
            _ => {}
        }
        let settled = reactor.watch(socket.as_raw_fd(), libc::POLLOUT);
        poll_fn(|cx| settled.poll_ready(cx)).await;
        socket.take_error()?.map_or(Ok(socket), Err)
    };
    let socket = net::connect_to_any(&address, connect).await?;
    Ok(Box::new(Stream::new(&reactor, socket.into())))
}

struct Stream {
    readable: Watch,
    /// Only while the socket is full.
    writable: Option<Watch>,
    habit: Habit,
    socket: TcpStream,
}

impl Stream {
    fn new(reactor: &Rc<Reactor>, socket: TcpStream) -> Self {
        let readable = reactor.watch(socket.as_raw_fd(), libc::POLLIN | libc::POLLRDHUP);
        Self { readable, writable: None, habit: Habit::default(), socket }
    }
}

impl Socket for Stream {
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let read = || Ok(recv(&self.socket, &mut *buffer, RecvFlags::empty())?.0);
        let count = ready!(when_ready(&self.readable, cx, read))?;
        self.readable.reactor().moderation.borrow().note_read(&mut self.habit);
        if count == buffer.len() {
            self.readable.stay_ready();
        }
        Poll::Ready(Ok(count))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let key = self.socket.as_raw_fd() as usize;
        self.readable.reactor().moderation.borrow_mut().note_write(&mut self.habit, key);
        let write = || io::Result::Ok(send(&self.socket, bytes, SendFlags::NOSIGNAL)?);
        let writable = match &self.writable {
            Some(writable) => writable,
            None => match write() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    let watch =
                        self.readable.reactor().watch(self.socket.as_raw_fd(), libc::POLLOUT);
                    self.writable.insert(watch)
                }
                result => return Poll::Ready(result),
            },
        };
        let result = ready!(when_ready(writable, cx, write));
        self.writable = None;
        Poll::Ready(result)
    }

    fn poll_close(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.socket.shutdown(Shutdown::Write))
    }
}
