//! A node's process, and the supervisor that starts it again whenever it ends.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use rand::RngExt;
use ringkeeper::cluster::{self, Exit, Handle, Hub};
use ringkeeper::config::Config;
use ringkeeper::runtime::BoundSocket;
use ringkeeper::runtime::backend::Backend;
use ringkeeper::shard::link::Role;
use ringkeeper::shard::{self, Listeners, Shared};
use ringkeeper::state::{Changes, State};
use tokio::sync::oneshot;

use crate::host::{Core, Host, address};

pub const CLIENT_PORT: u16 = 2181;
pub const PEER_PORT: u16 = 2888;
const RESTART_DELAY: Duration = Duration::from_millis(100);

pub struct Node {
    pub host: Rc<Host>,
    pub config: Config,
    process: RefCell<Option<Process>>,
    /// How many faults keep it from starting.
    pub holds: Cell<u32>,
}

struct Process {
    /// The first also runs Raft.
    cores: Vec<Rc<Core>>,
    handle: Handle,
    stop: Option<oneshot::Sender<()>>,
}

type Ending = oneshot::Receiver<Result<Exit, cluster::Error>>;

impl Node {
    pub fn new(host: Rc<Host>, config: Config) -> Rc<Self> {
        Rc::new(Self { host, config, process: RefCell::default(), holds: Cell::default() })
    }

    pub fn handle(&self) -> Option<Handle> {
        self.process.borrow().as_ref().map(|process| process.handle.clone())
    }

    pub fn role(&self) -> Option<Role> {
        self.handle()?.status.borrow().role
    }

    pub fn cores(&self) -> Vec<Rc<Core>> {
        self.process.borrow().as_ref().map(|process| process.cores.clone()).unwrap_or_default()
    }

    /// As SIGTERM does.
    pub fn ask_to_stop(&self) {
        let stop = self.process.borrow_mut().as_mut().and_then(|process| process.stop.take());
        stop.map(|stop| stop.send(()));
    }

    pub fn kill(&self) {
        let Some(process) = self.process.take() else { return };
        self.host.world.kill(|core| process.cores.iter().any(|own| Rc::ptr_eq(own, core)));
        for port in [CLIENT_PORT, PEER_PORT] {
            self.host.network.unbind(address(self.host.id, port));
        }
    }

    /// As `ringkeeper import` does, before the first start.
    pub async fn import(&self) {
        let mut state = State::new();
        state.set_config(0, "imported", &mut Changes::default());
        let (config, (done, finished)) = (self.config.clone(), oneshot::channel());
        let import = async move { drop(done.send(cluster::seed(&config, state).await)) };
        Core::new(&self.host).spawn(Box::pin(import));
        finished.await.unwrap().unwrap();
    }

    /// Returns the first error that no injected fault accounts for.
    pub async fn supervise(&self) -> cluster::Error {
        let (world, disk) = (&self.host.world, &self.host.disk);
        loop {
            world.sleep(world.between(RESTART_DELAY / 10, RESTART_DELAY)).await;
            if self.holds.get() > 0 {
                continue;
            }
            let failures = disk.state().failures;
            // It was killed already if it gave no result.
            let Ok(ended) = self.start().await else { continue };
            self.kill();
            // A bit may also flip after recovery has read it.
            let was_damaged = disk.state().was_damaged;
            let disk_failed = was_damaged || disk.state().failures > failures;
            match ended {
                Ok(Exit::Stopped) => {}
                Err(error) if error.is_damage() => {
                    if !(self.is_alone() && disk.state().undo_flips()) {
                        return error;
                    }
                    world.count("outcome: a lone node refused damaged files");
                }
                Err(error @ cluster::Error::Diverged(_)) => return error,
                Err(error) if !disk_failed => return error,
                Ok(Exit::Restart) if !disk_failed => {
                    return cluster::Error::Raft("it restarted although its disk is sound".into());
                }
                Err(_) | Ok(Exit::Restart) => {
                    world.count("outcome: a node restarted after its disk failed");
                }
            }
        }
    }

    fn is_alone(&self) -> bool {
        self.config.members.is_empty()
    }

    /// Wires the parts together as `node::run` does, with a number of shards chosen anew.
    fn start(&self) -> Ending {
        let shards = self.host.world.rng().random_range(1..=3);
        let cores: Vec<_> = (0..shards).map(|_| Core::new(&self.host)).collect();
        let [client, peer] = [CLIENT_PORT, PEER_PORT].map(|port| address(self.host.id, port));
        self.host.network.bind(client);
        self.host.network.bind(peer);

        let shared = Shared::new(&self.config, shards).unwrap();
        let (hub, links) = Hub::new(shards);
        for (index, (core, link)) in cores.iter().zip(links).enumerate() {
            let listeners = Listeners { plain: Some(BoundSocket::simulated(client)), secure: None };
            core.spawn(Box::pin(shard::run(index, shared.clone(), listeners, link)));
        }
        let (handle, (stop, stop_asked), (ended, ending)) =
            (hub.handle(), oneshot::channel(), oneshot::channel());
        let (secret, peer) = (Some(b"secret".into()), Some(BoundSocket::simulated(peer)));
        let raft = cluster::run(self.config.clone(), secret, peer, hub, stop_asked.map(drop));
        cores[0].spawn(Box::pin(raft.map(|exit| drop(ended.send(exit)))));
        self.process.replace(Some(Process { cores, handle, stop: Some(stop) }));
        ending
    }
}
