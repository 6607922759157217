//! Opens every port before anything else starts, so that a taken one stops the start cleanly.

use std::io::{self, ErrorKind};
use std::net::{TcpListener, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use crate::config::{Address, Config, OptionalListener};
use crate::runtime::BoundSocket;
use crate::shard::Listeners;

/// A process that was just killed holds its ports a little longer.
const RELEASE_WAIT: Duration = Duration::from_secs(3);
const RETRY_DELAY: Duration = Duration::from_millis(20);
const NAME_RETRY_DELAY: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address} ({key}): {cause}; {}", cure(cause))]
pub struct Error {
    key: &'static str,
    address: Address,
    cause: io::Error,
}

fn cure(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::AddrInUse => "stop the program that has the port, or choose another",
        ErrorKind::PermissionDenied => "choose a port above 1023",
        _ => "choose an address that belongs to this machine",
    }
}

pub struct Ports {
    /// One for each shard.
    pub clients: Vec<Listeners>,
    pub peer: Option<BoundSocket>,
    pub admin: Option<TcpListener>,
    pub metrics: Option<TcpListener>,
}

impl Ports {
    pub fn open(config: &Config, shards: usize) -> Result<Self, Error> {
        let plain = bind("listen.client", &config.client_address(), shards, RELEASE_WAIT)?;
        let mut secure = match &config.listen.secure_client {
            Some(address) => bind("listen.secure_client", address, shards, RELEASE_WAIT)?,
            None => Vec::new(),
        };
        let listeners = |plain| Listeners { plain: Some(plain), secure: secure.pop() };
        let peer = config.peer_address().map(|address| {
            await_name(&address);
            bind("the peer port", &address, 1, RELEASE_WAIT)
        });
        Ok(Self {
            clients: plain.into_iter().map(listeners).collect(),
            peer: peer.transpose()?.and_then(|mut sockets| sockets.pop()),
            admin: bind_optional("listen.admin", config.admin_address())?,
            metrics: bind_optional("listen.metrics", config.metrics_address())?,
        })
    }
}

/// A pod's own name often appears in DNS only after the pod has started.
fn await_name(address: &Address) {
    if let Err(error) = address.to_socket_addrs() {
        tracing::warn!("waiting until this node's peer address {address} resolves: {error}");
        while address.to_socket_addrs().is_err() {
            thread::sleep(NAME_RETRY_DELAY);
        }
    }
}

fn bind(
    key: &'static str,
    address: &Address,
    count: usize,
    wait: Duration,
) -> Result<Vec<BoundSocket>, Error> {
    let deadline = Instant::now() + wait;
    loop {
        // Clients try IPv4 first more often than not, so a name with both kinds listens there.
        let resolved = address.to_socket_addrs().and_then(|found| {
            found.min_by_key(|found| found.is_ipv6()).ok_or(ErrorKind::AddrNotAvailable.into())
        });
        match resolved.and_then(|resolved| BoundSocket::bind(resolved, count)) {
            Err(cause) if cause.kind() == ErrorKind::AddrInUse && Instant::now() < deadline => {
                thread::sleep(RETRY_DELAY);
            }
            bound => return bound.map_err(|cause| Error { key, address: address.clone(), cause }),
        }
    }
}

/// Several nodes on one host cannot all have the default port.
fn bind_optional(key: &'static str, port: OptionalListener) -> Result<Option<TcpListener>, Error> {
    let wait = if port.named { RELEASE_WAIT } else { Duration::ZERO };
    match bind(key, &port.address, 1, wait) {
        Ok(mut sockets) => Ok(sockets.pop().map(Into::into)),
        Err(error) if port.named => Err(error),
        Err(Error { address, cause, .. }) => {
            tracing::info!("going on without {key}, since its default {address} fails: {cause}");
            Ok(None)
        }
    }
}
