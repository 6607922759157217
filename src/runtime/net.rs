//! TCP sockets.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::{AsyncRead, AsyncWrite};
use socket2::{Domain, Socket, Type};

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// A listening socket on its way to the core that will accept from it.
#[derive(Debug)]
pub struct BoundSocket(Socket);

impl BoundSocket {
    /// Opens `count` sockets on one address, among which the kernel spreads new connections.
    pub fn bind(address: SocketAddr, count: usize) -> io::Result<Vec<Self>> {
        let open = |shared: bool| {
            let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
            socket.set_reuse_address(true)?;
            socket.set_reuse_port(shared)?;
            // Accepted sockets inherit it.
            socket.set_tcp_nodelay(true)?;
            socket.bind(&address.into())?;
            io::Result::Ok(socket)
        };
        // With SO_REUSEPORT alone we would silently share the port with another server.
        open(false)?;
        (0..count)
            .map(|_| {
                let socket = open(count > 1)?;
                socket.listen(BACKLOG)?;
                Ok(Self(socket))
            })
            .collect()
    }
}

impl From<BoundSocket> for std::net::TcpListener {
    fn from(socket: BoundSocket) -> Self {
        socket.0.into()
    }
}

#[derive(Debug)]
pub struct Listener(glommio::net::TcpListener);

impl Listener {
    /// Ties the socket to this core.
    pub fn new(socket: BoundSocket) -> Self {
        // SAFETY: the descriptor is an open, listening socket, and we hand over its ownership.
        Self(unsafe { glommio::net::TcpListener::from_raw_fd(socket.0.into_raw_fd()) })
    }

    /// An error concerns one connection, or is a passing lack of files or memory.
    pub async fn accept(&self) -> io::Result<(Stream, SocketAddr)> {
        let stream = self.0.accept().await?;
        let peer = stream.peer_addr()?;
        Ok((Stream(stream), peer))
    }
}

/// An unbuffered connection. After a short read it makes no system call until more has arrived.
#[derive(Debug)]
pub struct Stream(glommio::net::TcpStream);

impl Stream {
    /// Connects to `host:port`, resolving the name afresh and trying each of its addresses.
    pub async fn connect(address: &str) -> io::Result<Self> {
        let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
        for address in resolve(address).await? {
            match glommio::net::TcpStream::connect(address).await {
                Ok(stream) => {
                    stream.set_nodelay(true)?;
                    return Ok(Self(stream));
                }
                Err(error) => failure = error.into(),
            }
        }
        Err(failure)
    }

    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }

    pub fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    /// Sends the end of the stream after what was written. Reading goes on.
    pub fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_close(cx)
    }
}

/// A slow name server gets a thread of its own: glommio's blocking pool also serves the disk.
async fn resolve(address: &str) -> io::Result<Vec<SocketAddr>> {
    if let Ok(address) = address.parse() {
        return Ok(vec![address]);
    }
    let (answer, answered) = tokio::sync::oneshot::channel();
    let name = address.to_owned();
    std::thread::Builder::new()
        .name("resolve".into())
        .spawn(move || answer.send(std::net::ToSocketAddrs::to_socket_addrs(&name)).ok())?;
    Ok(answered.await.map_err(io::Error::other)??.collect())
}
