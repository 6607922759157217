//! What all the shards of a node have in common.

use std::net::IpAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use tokio::sync::{mpsc, watch};

use super::capacity::Capacity;
use super::counters::Counters;
use super::link::{RaftStatus, Role};
use super::table::Table;
use super::tls::{Acceptor, TlsError};
use super::words::{self, Mail};
use crate::config::Config;
use crate::meters::Counter;
use crate::runtime;
use crate::state::ServerFacts;

/// What a node does for clients at the moment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Service {
    #[default]
    None,
    /// It has no quorum, and serves what it has to the clients that accept that.
    ReadOnly,
    Full(Role),
}

/// The part that belongs to one shard.
pub(super) struct Desk {
    pub counters: Counters,
    pub buffered_bytes: Counter,
    pub service: Mutex<Service>,
    /// Holds one message at most for each connection that asks for a listing.
    pub mailbox: mpsc::UnboundedSender<Mail>,
    mail: Mutex<Option<mpsc::UnboundedReceiver<Mail>>>,
}

pub struct Shared {
    pub(super) config: Config,
    pub capacity: Capacity,
    zone: Option<String>,
    pub(super) tls: Option<Acceptor>,
    pub(super) desks: Vec<Desk>,
    /// The start, by the monotonic clock and in Unix milliseconds.
    pub(super) started: (Instant, i64),
    pub(super) status: OnceLock<watch::Receiver<RaftStatus>>,
    pub(super) trace_mask: AtomicI64,
    pub(super) watch_bytes: AtomicUsize,
    connections: AtomicUsize,
    /// Kept only under a limit per address.
    connections_by_address: Mutex<Table<IpAddr, usize>>,
}

/// Why a connection is turned away.
#[derive(Debug, thiserror::Error)]
pub(super) enum Crowd {
    #[error("the node has its {0} connections; raise clients.connections_max or ulimit -Hn")]
    Node(usize),
    #[error("clients.connections_per_address is {0}")]
    Address(usize),
}

/// None of the locks here guards more than one assignment, so a panic leaves nothing half done.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    /// For a node with `shards` shards, numbered from 0. Reads the TLS files, if there are any.
    pub fn new(config: &Config, shards: usize) -> Result<Arc<Self>, TlsError> {
        words::warn_of_unknown(&config.clients.words);
        let desk = |_| {
            let (mailbox, mail) = mpsc::unbounded_channel();
            let (counters, buffered_bytes, service) = Default::default();
            Desk { counters, buffered_bytes, service, mailbox, mail: Some(mail).into() }
        };
        Ok(Arc::new(Self {
            config: config.clone(),
            capacity: Capacity::new(&config.clients, shards),
            zone: config.own_member().and_then(|member| member.zone.clone()),
            tls: config.tls.as_ref().map(Acceptor::new).transpose()?,
            desks: (0..shards).map(desk).collect(),
            started: (runtime::now(), runtime::unix_time_ms()),
            status: OnceLock::new(),
            trace_mask: words::TRACE_MASK_DEFAULT.into(),
            watch_bytes: 0.into(),
            connections: 0.into(),
            connections_by_address: Mutex::default(),
        }))
    }

    /// Picks up changed TLS files. It blocks, so call it off the data cores, about once a second.
    pub fn reload_tls(&self) {
        if let Some(tls) = &self.tls {
            tls.reload();
        }
    }

    /// A node serves only when all of its shards do, since a client may land on any.
    pub fn service(&self) -> Service {
        let services = self.desks.iter().map(|desk| *lock(&desk.service));
        let weaker = |one, other| match (one, other) {
            (Service::None, _) | (Service::ReadOnly | Service::Full(_), Service::Full(_)) => one,
            _ => other,
        };
        services.reduce(weaker).unwrap_or_default()
    }

    pub(super) fn facts(&self) -> ServerFacts<'_> {
        let request_bytes_max = self.config.clients.clickhouse_request_bytes_max;
        ServerFacts { availability_zone: self.zone.as_deref(), request_bytes_max }
    }

    pub(super) fn status(&self) -> RaftStatus {
        self.status.get().map(|status| status.borrow().clone()).unwrap_or_default()
    }

    pub(super) fn take_mail(&self, shard: usize) -> mpsc::UnboundedReceiver<Mail> {
        lock(&self.desks[shard].mail).take().expect("each shard runs once")
    }

    /// Counts a connection in, unless the node or its address has all that it may have.
    pub(super) fn admit(&self, address: IpAddr) -> Result<(), Crowd> {
        let room = self.capacity.connections;
        let admitted = match self.connections.fetch_add(1, Relaxed) {
            before if before < room => self.admit_address(address),
            _ => Err(Crowd::Node(room)),
        };
        if admitted.is_err() {
            self.connections.fetch_sub(1, Relaxed);
        }
        admitted
    }

    fn admit_address(&self, address: IpAddr) -> Result<(), Crowd> {
        let limit = self.config.clients.connections_per_address;
        if limit > 0 {
            let mut counts = lock(&self.connections_by_address);
            match counts.entry(&address, || (address, 0)) {
                (_, count) if *count < limit => *count += 1,
                _ => return Err(Crowd::Address(limit)),
            }
        }
        Ok(())
    }

    pub(super) fn release(&self, address: IpAddr) {
        self.connections.fetch_sub(1, Relaxed);
        if self.config.clients.connections_per_address == 0 {
            return;
        }
        let mut counts = lock(&self.connections_by_address);
        match counts.get_mut(&address) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&address)),
        }
    }
}
