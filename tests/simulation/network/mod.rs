//! TCP between hosts. As on a real network, a cut link holds bytes back and loses none.

mod socket;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use rand::seq::IndexedRandom;
use ringkeeper::runtime::backend::{Acceptor, Socket};

use self::socket::End;
pub use self::socket::Pipe;
use crate::host::{HostId, address};
use crate::world::World;

const HOSTS_MAX: usize = 8;
const LATENCY_MIN: Duration = Duration::from_micros(30);
const SYN_RETRY: Duration = Duration::from_secs(1);

pub struct Network {
    pub world: Rc<World>,
    latency_max: Duration,
    /// By sender and receiver.
    links: [[Link; HOSTS_MAX]; HOSTS_MAX],
    is_off: [Cell<bool>; HOSTS_MAX],
    ports: RefCell<BTreeMap<SocketAddr, Port>>,
    pipes: RefCell<Vec<Weak<Pipe>>>,
}

#[derive(Default)]
pub struct Link {
    /// How many faults cut it now.
    pub cuts: Cell<u32>,
    pub delay: Cell<Duration>,
}

impl Network {
    pub fn new(world: &Rc<World>, latency_max: Duration) -> Rc<Self> {
        let (links, is_off, ports, pipes) = Default::default();
        Rc::new(Self { world: world.clone(), latency_max, links, is_off, ports, pipes })
    }

    pub fn link(&self, from: HostId, to: HostId) -> &Link {
        &self.links[usize::from(from)][usize::from(to)]
    }

    /// A host without power says nothing, not even that its sockets are gone.
    pub fn set_power(&self, host: HostId, is_on: bool) {
        self.is_off[usize::from(host)].set(!is_on);
        self.retransmit();
    }

    /// Lets what was held back go on, if it can.
    pub fn retransmit(&self) {
        self.pipes().iter().for_each(|pipe| pipe.wake_reader());
    }

    pub fn any_pipe(&self, wanted: impl Fn(&Pipe) -> bool) -> Option<Rc<Pipe>> {
        let pipes: Vec<_> = self.pipes().into_iter().filter(|pipe| wanted(pipe)).collect();
        pipes.choose(&mut *self.world.rng()).cloned()
    }

    fn pipes(&self) -> Vec<Rc<Pipe>> {
        let mut pipes = self.pipes.borrow_mut();
        pipes.retain(|pipe| pipe.strong_count() > 0);
        pipes.iter().filter_map(Weak::upgrade).collect()
    }

    fn is_on(&self, host: HostId) -> bool {
        !self.is_off[usize::from(host)].get()
    }

    fn carries(&self, from: HostId, to: HostId) -> bool {
        self.link(from, to).cuts.get() == 0 && self.is_on(from) && self.is_on(to)
    }

    fn latency(&self, from: HostId, to: HostId) -> Duration {
        self.world.between(LATENCY_MIN, self.latency_max) + self.link(from, to).delay.get()
    }

    pub fn bind(&self, address: SocketAddr) {
        self.ports.borrow_mut().insert(address, Port::default());
    }

    pub fn unbind(&self, address: SocketAddr) {
        let port = self.ports.borrow_mut().remove(&address);
        port.into_iter().for_each(|port| drop(port.0.take()));
    }

    pub fn port(&self, address: SocketAddr) -> Port {
        self.ports.borrow()[&address].clone()
    }

    pub async fn connect(self: &Rc<Self>, from: HostId, target: SocketAddr) -> io::Result<End> {
        let IpAddr::V4(ip) = target.ip() else { unreachable!("hosts have IPv4 addresses") };
        let to = ip.octets()[3];
        self.world.sleep(self.latency(from, to) + self.latency(to, from)).await;
        while !(self.carries(from, to) && self.carries(to, from)) {
            self.world.sleep(SYN_RETRY).await;
        }
        let port = self.ports.borrow().get(&target).cloned().ok_or(ErrorKind::ConnectionRefused)?;
        let (ours, theirs) = End::pair(self, from, to);
        let backlog = &mut *port.0.borrow_mut();
        backlog.waiting.push_back((theirs, address(from, 50_000)));
        backlog.acceptors.drain(..).for_each(Waker::wake);
        Ok(ours)
    }
}

/// All shards of a node accept from one.
#[derive(Clone, Default)]
pub struct Port(Rc<RefCell<Backlog>>);

#[derive(Default)]
struct Backlog {
    waiting: VecDeque<(End, SocketAddr)>,
    acceptors: Vec<Waker>,
}

impl Acceptor for Port {
    fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<(Box<dyn Socket>, SocketAddr)>> {
        let backlog = &mut *self.0.borrow_mut();
        let Some((end, peer)) = backlog.waiting.pop_front() else {
            backlog.acceptors.push(cx.waker().clone());
            return Poll::Pending;
        };
        Poll::Ready(Ok((Box::new(end), peer)))
    }
}
