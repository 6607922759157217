//! Source addresses for more connections than one address has ports.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsRawFd;

use socket2::Socket;

/// Each has some 28,000 ports.
const ADDRESSES: usize = 64;

/// Towards IPv4 loopback, makes the `index`th connection come from one of several addresses.
pub fn spread(socket: &Socket, server: SocketAddr, index: usize) -> io::Result<()> {
    if !(server.is_ipv4() && server.ip().is_loopback()) {
        return Ok(());
    }
    leave_port_to_connect(socket)?;
    let source = Ipv4Addr::new(127, 0, 1, 1 + (index % ADDRESSES) as u8);
    socket.bind(&SocketAddr::from((source, 0)).into())
}

/// A port that `bind` picks is searched for slowly, and is then lost to every `connect`.
fn leave_port_to_connect(socket: &Socket) -> io::Result<()> {
    let on: libc::c_int = 1;
    // SAFETY: the socket is open, and the pointer and length are those of `on`.
    let status = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_IP,
            libc::IP_BIND_ADDRESS_NO_PORT,
            (&raw const on).cast(),
            size_of_val(&on) as libc::socklen_t,
        )
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
