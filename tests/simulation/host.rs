//! A simulated machine, as the runtime seam sees it.

use std::cell::Cell;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use rand::RngExt;
use ringkeeper::runtime::BoundSocket;
use ringkeeper::runtime::backend::{self, Acceptor, Backend, Socket};
use tokio::sync::{Notify, oneshot};

use crate::disk::Disk;
use crate::network::Network;
use crate::planted::Bug;
use crate::world::World;

/// Time zero. It lies ahead, so that subtracting from an instant works on a freshly booted machine.
pub static EPOCH: LazyLock<Instant> = LazyLock::new(|| Instant::now() + Duration::from_secs(3600));
const EPOCH_UNIX_MS: i64 = 1_800_000_000_000;
const DISK_TIME_MIN: Duration = Duration::from_micros(20);
const LIE_TIME: Duration = Duration::from_millis(50);
pub const DISK_TIME_USUAL: Duration = Duration::from_millis(2);

/// The last byte of its address.
pub type HostId = u8;

pub fn address(host: HostId, port: u16) -> SocketAddr {
    (Ipv4Addr::new(10, 0, 0, host), port).into()
}

pub struct Host {
    pub id: HostId,
    pub world: Rc<World>,
    pub network: Rc<Network>,
    pub disk: Disk,
    pub span: tracing::Span,
    pub wall_offset_ms: Cell<i64>,
    pub disk_time_max: Cell<Duration>,
    /// Signalled halfway through each call to the disk.
    pub disk_is_busy: Notify,
    pub bug: Option<Bug>,
}

impl Host {
    pub fn new(id: HostId, network: &Rc<Network>, bug: Option<Bug>) -> Rc<Self> {
        let world = network.world.clone();
        let seed = world.rng().random();
        Rc::new(Self {
            id,
            network: network.clone(),
            disk: Disk::new(seed),
            span: tracing::error_span!("host", id),
            wall_offset_ms: Cell::default(),
            disk_time_max: DISK_TIME_USUAL.into(),
            disk_is_busy: Notify::new(),
            bug,
            world,
        })
    }

    fn disk_time(&self) -> Duration {
        self.world.between(DISK_TIME_MIN, self.disk_time_max.get())
    }

    fn clock_rate(&self) -> u32 {
        if self.id > 0 && self.bug == Some(Bug::ClockRaces) { 4 } else { 1 }
    }
}

/// Tasks that freeze and die together.
pub struct Core {
    pub host: Rc<Host>,
    pub frozen_until: Cell<Duration>,
    pub is_dead: Cell<bool>,
    itself: std::rc::Weak<Self>,
}

impl Core {
    pub fn new(host: &Rc<Host>) -> Rc<Self> {
        Rc::new_cyclic(|itself| Self {
            host: host.clone(),
            frozen_until: Cell::default(),
            is_dead: Cell::default(),
            itself: itself.clone(),
        })
    }

    pub fn backend(self: &Rc<Self>) -> Rc<dyn Backend> {
        self.clone()
    }
}

impl Backend for Core {
    fn now(&self) -> Instant {
        *EPOCH + self.host.world.now() * self.host.clock_rate()
    }

    fn unix_time_ms(&self) -> i64 {
        EPOCH_UNIX_MS + self.host.world.now().as_millis() as i64 + self.host.wall_offset_ms.get()
    }

    fn random_seed(&self) -> [u8; 32] {
        self.host.world.rng().random()
    }

    fn timer(&self, deadline: Instant) -> LocalBoxFuture<'static, ()> {
        let left = deadline.saturating_duration_since(self.now()) / self.host.clock_rate();
        Box::pin(self.host.world.sleep(left + Duration::from_nanos(1)))
    }

    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        if !self.is_dead.get() {
            self.host.world.spawn(self.itself.upgrade().unwrap(), task);
        }
    }

    fn slice_is_over(&self) -> bool {
        self.host.world.one_in(8)
    }

    fn yield_now(&self) -> LocalBoxFuture<'static, ()> {
        Box::pin(self.host.world.sleep(Duration::from_nanos(1)))
    }

    /// A write happens halfway and is durable only at the end, so that a crash can fall between.
    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> LocalBoxFuture<'static, ()> {
        // Dropping `done` tells of the end too.
        let (host, (done, finished)) = (self.host.clone(), oneshot::channel());
        self.spawn(Box::pin(async move {
            host.world.sleep(host.disk_time()).await;
            work();
            let write = host.disk.take_write_in_flight();
            host.disk_is_busy.notify_waiters();
            host.world.sleep(host.disk_time()).await;
            if host.bug == Some(Bug::DiskLies) {
                done.send(()).ok();
                host.world.sleep(LIE_TIME).await;
            }
            write.into_iter().for_each(|write| host.disk.complete(write));
        }));
        Box::pin(finished.map(drop))
    }

    fn listen(&self, socket: BoundSocket) -> Box<dyn Acceptor> {
        Box::new(self.host.network.port(socket.address()))
    }

    fn connect(&self, address: &str) -> LocalBoxFuture<'static, io::Result<Box<dyn Socket>>> {
        let (host, to) = (self.host.clone(), address.parse().expect("addresses are numeric"));
        Box::pin(async move {
            let socket = Box::new(host.network.connect(host.id, to).await?);
            Ok(match host.bug {
                Some(bug) => bug.tap(socket, to),
                None => socket,
            })
        })
    }

    fn disk(&self) -> Arc<dyn backend::Disk> {
        Arc::new(self.host.disk.clone())
    }
}
