//! A proxy in front of every peer port, so that a test can spoil the links between nodes.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::Cluster;

/// A frame's header, then the protocol's version and the caller's id, a byte each.
const CALLER_OFFSET: usize = 13;
const PIECE_BYTES: usize = 64 << 10;
const PIECES_IN_FLIGHT: usize = 256;

/// What happens to the bytes that one node sends to another, whichever of the two called.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Link {
    #[default]
    Sound,
    /// Connections between the two are closed, new ones too.
    Cut,
    /// Nothing arrives and nothing says so. As with TCP, it all arrives once the link heals.
    BlackHole,
    Delay(Duration),
}

/// The places in the cluster of a sender and a receiver.
type Route = (usize, usize);

#[derive(Default)]
struct Faults {
    links: watch::Sender<BTreeMap<Route, Link>>,
    /// The offset of a byte to flip in the next piece that is long enough.
    flips: Mutex<BTreeMap<Route, usize>>,
}

/// Dropping it cuts every link.
pub struct Links {
    faults: Arc<Faults>,
    size: usize,
    /// A thread of its own keeps the links moving while the test blocks.
    runtime: Option<Runtime>,
}

impl Links {
    /// Call it before the nodes start. It reads the greeting, so they cannot use TLS.
    pub fn insert(cluster: &mut Cluster) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let faults = Arc::<Faults>::default();
        for place in 0..cluster.len() {
            let (front, back) = (cluster[place].config.peer_address(), cluster.sandbox.address());
            let listener = std::net::TcpListener::bind(front.unwrap()).unwrap();
            listener.set_nonblocking(true).unwrap();
            runtime.spawn(accept(faults.clone(), listener, place, back.socket_addr().unwrap()));
            cluster[place].config.listen.peer = Some(back);
        }
        Self { faults, size: cluster.len(), runtime: Some(runtime) }
    }

    /// One direction only.
    pub fn set(&self, from: usize, to: usize, link: Link) {
        self.faults.links.send_modify(|links| links.extend([((from, to), link)]));
    }

    /// Both directions of every link between `group` and the other nodes.
    pub fn isolate(&self, group: &[usize], link: Link) {
        for outside in (0..self.size).filter(|place| !group.contains(place)) {
            for &inside in group {
                self.set(inside, outside, link);
                self.set(outside, inside, link);
            }
        }
    }

    pub fn heal(&self) {
        self.faults.links.send_modify(BTreeMap::clear);
    }

    /// Flips one byte, `offset` bytes into the next piece that `from` sends and that has one there.
    pub async fn corrupt(&self, from: usize, to: usize, offset: usize) {
        let flips = || self.faults.flips.lock().unwrap();
        flips().insert((from, to), offset);
        super::wait_until("a byte to corrupt", async || !flips().contains_key(&(from, to))).await;
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        self.runtime.take().expect("it is dropped once").shutdown_background();
    }
}

impl Faults {
    async fn wait_for(&self, route: Route, wanted: impl Fn(Link) -> bool) {
        let mut links = self.links.subscribe();
        let found = links.wait_for(|links| wanted(links.get(&route).copied().unwrap_or_default()));
        found.await.expect("we hold the sender");
    }

    fn delay(&self, route: Route) -> Duration {
        match self.links.borrow().get(&route) {
            Some(Link::Delay(delay)) => *delay,
            _ => Duration::ZERO,
        }
    }

    fn spoil(&self, route: Route, piece: &mut [u8]) {
        let mut flips = self.flips.lock().unwrap();
        if let Some(byte) = flips.get(&route).and_then(|&offset| piece.get_mut(offset)) {
            *byte ^= 0xff;
            flips.remove(&route);
        }
    }
}

async fn accept(faults: Arc<Faults>, front: std::net::TcpListener, place: usize, back: SocketAddr) {
    let front = TcpListener::from_std(front).unwrap();
    loop {
        let (stream, _) = front.accept().await.unwrap();
        tokio::spawn(relay(faults.clone(), stream, place, back));
    }
}

async fn relay(
    faults: Arc<Faults>,
    calling: TcpStream,
    answerer: usize,
    address: SocketAddr,
) -> io::Result<()> {
    // A greeting is one small write, so it arrives whole.
    let mut greeting = [0; CALLER_OFFSET + 1];
    calling.peek(&mut greeting).await?;
    let caller = usize::from(greeting[CALLER_OFFSET]).wrapping_sub(1);
    let (forth, back) = ((caller, answerer), (answerer, caller));
    let carry_both = async {
        let answering = TcpStream::connect(address).await?;
        calling.set_nodelay(true).and(answering.set_nodelay(true))?;
        let (calling, answering) = (calling.into_split(), answering.into_split());
        tokio::join!(
            carry(&faults, forth, calling.0, answering.1),
            carry(&faults, back, answering.0, calling.1)
        );
        Ok(())
    };
    tokio::select! {
        biased;
        () = faults.wait_for(forth, |link| link == Link::Cut) => Ok(()),
        () = faults.wait_for(back, |link| link == Link::Cut) => Ok(()),
        ended = carry_both => ended,
    }
}

/// Moves one direction's bytes, and then its end, which is an empty piece.
async fn carry(faults: &Faults, route: Route, mut from: OwnedReadHalf, mut to: OwnedWriteHalf) {
    let (send, mut in_flight) = mpsc::channel::<(Instant, Vec<u8>)>(PIECES_IN_FLIGHT);
    let take = async move {
        let mut buffer = vec![0; PIECE_BYTES];
        loop {
            let count = from.read(&mut buffer).await.unwrap_or(0);
            faults.spoil(route, &mut buffer[..count]);
            let due = Instant::now() + faults.delay(route);
            if send.send((due, buffer[..count].to_vec())).await.is_err() || count == 0 {
                break;
            }
        }
    };
    let deliver = async move {
        while let Some((due, piece)) = in_flight.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            faults.wait_for(route, |link| link != Link::BlackHole).await;
            if to.write_all(&piece).await.is_err() {
                break;
            }
        }
    };
    tokio::join!(take, deliver);
}
