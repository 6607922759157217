//! TCP sockets.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;

use std::task::{Context, Poll};

use socket2::{Domain, Socket, Type};

use super::backend;

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// A listening socket on its way to the core that will accept from it.
#[derive(Debug)]
pub struct BoundSocket {
    address: SocketAddr,
    socket: Option<Socket>,
}

impl BoundSocket {
    /// Opens `count` sockets on one address, among which the kernel spreads new connections.
    pub fn bind(address: SocketAddr, count: usize) -> io::Result<Vec<Self>> {
        let open = |shared: bool| {
            let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
            socket.set_reuse_address(true)?;
            socket.set_reuse_port(shared)?;
            // Accepted sockets inherit these.
            socket.set_tcp_nodelay(true)?;
            socket.set_tcp_notsent_lowat(crate::limits::SOCKET_UNSENT_BYTES_MAX)?;
            socket.bind(&address.into())?;
            io::Result::Ok(socket)
        };
        // With SO_REUSEPORT alone we would silently share the port with another server.
        open(false)?;
        (0..count)
            .map(|_| {
                let socket = open(count > 1)?;
                socket.listen(BACKLOG)?;
                Ok(Self { address, socket: Some(socket) })
            })
            .collect()
    }

    /// A place on the network of a backend that has its own. Nothing is opened.
    pub fn simulated(address: SocketAddr) -> Self {
        Self { address, socket: None }
    }

    /// The address that was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl From<BoundSocket> for std::net::TcpListener {
    fn from(socket: BoundSocket) -> Self {
        socket.socket.expect("a simulated socket stays in its simulator").into()
    }
}

pub struct Listener(Box<dyn backend::Acceptor>);

impl Listener {
    /// Ties the socket to this core.
    pub fn new(socket: BoundSocket) -> Self {
        Self(backend::of_core().listen(socket))
    }

    /// An error concerns one connection, or is a passing lack of files or memory.
    pub async fn accept(&self) -> io::Result<(Stream, SocketAddr)> {
        let (socket, peer) = poll_fn(|cx| self.0.poll_accept(cx)).await?;
        Ok((Stream(socket), peer))
    }
}

/// An unbuffered connection. After a short read it makes no system call until more has arrived.
pub struct Stream(Box<dyn backend::Socket>);

impl Stream {
    /// Connects to `host:port`, resolving the name afresh and trying each of its addresses.
    pub async fn connect(address: &str) -> io::Result<Self> {
        let connected = backend::of_core().connect(address);
        connected.await.map(Self)
    }

    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        self.0.poll_read(cx, buffer)
    }

    pub fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.0.poll_write(cx, bytes)
    }

    /// Sends the end of the stream after what was written. Reading goes on.
    pub fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_close(cx)
    }
}

pub(super) async fn connect_to_any<S>(
    address: &str,
    connect: impl AsyncFn(SocketAddr) -> io::Result<S>,
) -> io::Result<S> {
    let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
    for address in resolve(address).await? {
        match connect(address).await {
            Ok(stream) => return Ok(stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

async fn resolve(address: &str) -> io::Result<Vec<SocketAddr>> {
    if let Ok(address) = address.parse() {
        return Ok(vec![address]);
    }
    let name = address.to_owned();
    Ok(super::blocking(move || std::net::ToSocketAddrs::to_socket_addrs(&name)).await?.collect())
}
