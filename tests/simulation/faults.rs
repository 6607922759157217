//! What goes wrong. Faults overlap, and each lifts itself after a while.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use rand::RngExt;
use rand::seq::IndexedRandom;
use ringkeeper::runtime::timeout;
use ringkeeper::shard::link::Role;
use ringkeeper::topology::{Action, Name, QuorumSizes, Traits};

use crate::host::{DISK_TIME_USUAL, HostId, address};
use crate::network::Network;
use crate::node::{Node, PEER_PORT};
use crate::world::World;

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

macro_rules! faults {
    ($($fault:ident $name:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Fault { $($fault,)* }

        impl Fault {
            pub const ALL: &[Self] = &[$(Self::$fault,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$fault => concat!("fault: ", $name),)* }
            }
        }
    };
}

faults! {
    Isolation "a node cut off from its peers",
    Partition "hosts split in two",
    OneWay "links cut one way",
    Delay "a slow link",
    Reset "a dropped connection",
    Stall "a stalled connection",
    Corruption "a bit flipped between peers",
    Pause "a paused process",
    CorePause "a paused core",
    ClockStep "a step of the wall clock",
    Stop "an orderly stop",
    Crash "a crash",
    PowerLoss "power lost on one node",
    Blackout "power lost on all nodes",
    SlowDisk "a slow disk",
    IoErrors "IO errors",
    FullDisk "a full disk",
    BitFlip "a bit flipped on disk",
    Emptied "an emptied directory",
    Reelect "a change of leader on request",
    Priority "another priority",
    Add "a node added",
    Remove "a node removed",
    Promote "a node promoted",
    Demote "a node demoted",
    Requorum "other quorum sizes",
}

impl Fault {
    pub fn destroys_data(self) -> bool {
        matches!(self, Self::BitFlip | Self::Emptied)
    }

    pub fn changes_members(self) -> bool {
        matches!(self, Self::Add | Self::Remove | Self::Promote | Self::Demote | Self::Requorum)
    }
}

pub struct Nemesis {
    pub world: Rc<World>,
    pub network: Rc<Network>,
    pub nodes: Vec<Rc<Node>>,
    /// The only nodes that may lose data: a minority, or a lone node.
    pub victims: Vec<Rc<Node>>,
    /// Until then, a node may hold the only copy of the cluster's data.
    pub is_formed: Cell<bool>,
}

impl Nemesis {
    /// Returns when the last fault has been lifted.
    pub async fn run(&self, faults: &[Fault], duration: Duration) {
        let interval = self.world.between(ms(150), ms(1500));
        let injections = FuturesUnordered::new();
        let mut start = Duration::ZERO;
        while start < duration && !faults.is_empty() {
            start += interval.mul_f64(self.world.rng().random_range(0.0..2.0));
            let fault = *faults.choose(&mut *self.world.rng()).unwrap();
            injections.push(async move {
                self.world.sleep(start).await;
                if self.inject(fault).await.is_some() {
                    self.world.count(fault.name());
                }
            });
        }
        injections.collect::<()>().await;
        self.world.sleep(duration.saturating_sub(self.world.now())).await;
    }

    /// `None` if there was nothing to do it to.
    async fn inject(&self, fault: Fault) -> Option<()> {
        let (world, node, span) =
            (&self.world, self.target(), self.world.between(ms(20), ms(6000)));
        let (host, name) = (&node.host, Name::Id(node.config.id));
        let (id, other) = (host.id, world.rng().random_range(0..=self.nodes.len() as HostId));
        tracing::warn!(?fault, node = id, other, ?span, "injecting");
        match fault {
            Fault::Isolation => {
                self.cut(span, |from, to| from.min(to) > 0 && [from, to].contains(&id)).await;
            }
            Fault::Partition => {
                let sides: u8 = world.rng().random();
                self.cut(span, |from, to| (sides >> from ^ sides >> to) & 1 == 1).await;
            }
            Fault::OneWay => {
                let kind = world.rng().random_range(0..3);
                let cut = |from, to| [from == id, to == id, (from, to) == (id, other)][kind];
                self.cut(span, cut).await;
            }
            Fault::Delay => {
                let (from, to) = if world.one_in(2) { (id, other) } else { (other, id) };
                self.network.link(from, to).delay.set(world.between(ms(5), ms(800)));
                world.sleep(span).await;
                self.network.link(from, to).delay.take();
            }
            Fault::Reset => self.network.any_pipe(|_| true)?.reset(),
            Fault::Stall => {
                self.network.any_pipe(|_| true)?.stall(span);
                world.sleep(span).await;
            }
            Fault::Corruption => {
                self.network.any_pipe(|pipe| pipe.from.min(pipe.to) > 0)?.corrupt()
            }
            Fault::Pause | Fault::CorePause => {
                let cores = node.cores();
                let one = cores.choose(&mut *world.rng())?;
                let paused = if fault == Fault::Pause { &cores } else { std::slice::from_ref(one) };
                for core in paused {
                    core.frozen_until.update(|until| until.max(world.now() + span));
                }
                world.sleep(span).await;
            }
            Fault::ClockStep => {
                host.wall_offset_ms.set(world.rng().random_range(-3_600_000..3_600_000));
            }
            Fault::Stop => node.handle().map(|_| node.ask_to_stop())?,
            Fault::Crash => {
                self.await_delicate_moment(node).await;
                node.handle()?;
                self.keep_down(node, span).await;
            }
            Fault::PowerLoss => {
                self.await_delicate_moment(node).await;
                self.cut_power(node, span).await;
                // And again while it recovers.
                while world.one_in(3) {
                    self.await_delicate_moment(node).await;
                    self.cut_power(node, ms(1)).await;
                }
            }
            Fault::Blackout => {
                self.await_delicate_moment(node).await;
                let outage = |node| self.cut_power(node, world.between(ms(10), ms(1500)));
                join_all(self.nodes.iter().map(|node| outage(node))).await;
            }
            Fault::SlowDisk => {
                host.disk_time_max.set(world.between(ms(10), ms(2000)));
                world.sleep(span).await;
                host.disk_time_max.set(DISK_TIME_USUAL);
            }
            Fault::IoErrors => {
                host.disk.state().flakiness += 1;
                world.sleep(span).await;
                host.disk.state().flakiness -= 1;
            }
            Fault::FullDisk => {
                host.disk.state().free_sectors = Some(world.rng().random_range(0..16));
                world.sleep(span).await;
                host.disk.state().free_sectors = None;
            }
            Fault::BitFlip => {
                let victim = self.victim()?;
                victim.host.disk.state().flip_a_bit("").then_some(())?;
                // Most damage shows only at a start.
                if !world.one_in(4) {
                    self.keep_down(victim, span).await;
                }
            }
            Fault::Emptied => {
                let victim = self.victim().filter(|_| self.nodes.len() > 1)?;
                victim.kill();
                victim.host.disk.state().empty();
                self.keep_down(victim, span).await;
            }
            Fault::Reelect => self.act(Action::Reelect(world.one_in(2).then_some(name))).await?,
            Fault::Priority => {
                let priority = Some(world.rng().random_range(1..4));
                self.act(Action::Set(name, Traits { priority, ..Traits::default() })).await?;
            }
            Fault::Add => {
                let idle: Vec<_> = self.nodes.iter().filter(|it| it.role().is_none()).collect();
                let peer = address(idle.choose(&mut *world.rng())?.host.id, PEER_PORT).to_string();
                let (watcher, traits) = (world.one_in(3), Traits::default());
                self.act(Action::Add { peer, id: None, watcher, traits }).await?;
            }
            Fault::Remove => self.act(Action::Remove(name)).await?,
            Fault::Promote => {
                let watcher = self.nodes.iter().find(|it| it.role() == Some(Role::Observer))?;
                self.act(Action::Promote(Name::Id(watcher.config.id))).await?;
            }
            Fault::Demote => self.act(Action::Demote(name)).await?,
            Fault::Requorum => {
                let [election, commit] = [(); 2].map(|()| world.rng().random_range(2..5));
                let sizes = (!world.one_in(4)).then_some(QuorumSizes { election, commit });
                self.act(Action::SetQuorums(sizes)).await?;
            }
        }
        Some(())
    }

    /// Often the leader.
    fn target(&self) -> &Node {
        let leader = self.nodes.iter().find(|node| node.role() == Some(Role::Leader));
        let leader = leader.filter(|_| self.world.one_in(3));
        leader.unwrap_or_else(|| self.nodes.choose(&mut *self.world.rng()).unwrap())
    }

    fn victim(&self) -> Option<&Rc<Node>> {
        self.is_formed.update(|was| was || self.nodes.iter().all(|node| node.role().is_some()));
        self.victims.choose(&mut *self.world.rng()).filter(|_| self.is_formed.get())
    }

    async fn cut(&self, span: Duration, is_cut: impl Fn(HostId, HostId) -> bool) {
        let hosts = || 0..=self.nodes.len() as HostId;
        let pairs = hosts().flat_map(|from| hosts().map(move |to| (from, to)));
        let links = pairs.filter(|(from, to)| is_cut(*from, *to));
        let links: Vec<_> = links.map(|(from, to)| self.network.link(from, to)).collect();
        links.iter().for_each(|link| link.cuts.update(|cuts| cuts + 1));
        self.world.sleep(span).await;
        links.iter().for_each(|link| link.cuts.update(|cuts| cuts - 1));
        self.network.retransmit();
    }

    /// Waits for a call to the disk, and often for one that leaves a directory unsynced.
    async fn await_delicate_moment(&self, node: &Node) {
        let endings = [None, None, None, Some(""), Some(".snapshot"), Some(".tmp")];
        let ending = *endings.choose(&mut *self.world.rng()).unwrap();
        let rarity = *[1, 4, 16].choose(&mut *self.world.rng()).unwrap();
        let moment = async {
            loop {
                node.host.disk_is_busy.notified().await;
                let fits = ending.is_none_or(|it| node.host.disk.state().has_unsynced_name(it));
                if fits && self.world.one_in(rarity) {
                    break;
                }
            }
        };
        timeout(ms(1000), moment).await.ok();
    }

    async fn keep_down(&self, node: &Node, span: Duration) {
        node.kill();
        node.holds.update(|holds| holds + 1);
        self.world.sleep(span).await;
        node.holds.update(|holds| holds - 1);
    }

    async fn cut_power(&self, node: &Node, span: Duration) {
        tracing::warn!(node = node.host.id, "cutting power");
        self.network.set_power(node.host.id, false);
        node.kill();
        if node.host.disk.state().lose_power() {
            self.world.count("outcome: a loss of power caught unsynced data");
        }
        self.keep_down(node, span).await;
        self.network.set_power(node.host.id, true);
    }

    /// Asks any node that serves. `None` if the cluster refuses.
    async fn act(&self, action: Action) -> Option<()> {
        let serving: Vec<_> = self.nodes.iter().filter(|node| node.role().is_some()).collect();
        let control = serving.choose(&mut *self.world.rng())?.handle()?.control;
        let answer = control.act(action.clone()).await.map(drop);
        tracing::warn!(?action, ?answer, "asked");
        answer.ok()
    }
}
