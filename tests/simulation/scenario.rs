//! What a seed stands for, and how one run goes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, select_all};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use ringkeeper::cluster;
use ringkeeper::config::{Address, Config, Member};
use ringkeeper::runtime::{self, backend::Backend};
use ringkeeper::topology::Action;
use tokio::sync::oneshot;

use crate::faults::{Fault, Nemesis};
use crate::history::{self, Plan, Rule, Violation};
use crate::host::{Core, Host, HostId, address};
use crate::network::Network;
use crate::node::{CLIENT_PORT, Node, PEER_PORT};
use crate::planted::Bug;
use crate::world::{Counts, World};

/// For service to return once the faults are over.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub struct Scenario {
    pub seed: u64,
    pub founders: HostId,
    /// Passive nodes that wait to be added.
    pub spares: HostId,
    /// Whether some founders begin with an imported state.
    pub imports: bool,
    pub faults: Vec<Fault>,
    pub duration: Duration,
    /// Faults by hand, before those of the seed.
    pub script: Option<Script>,
    pub bug: Option<Bug>,
}

pub type Script = for<'a> fn(&'a Nemesis, u64) -> LocalBoxFuture<'a, ()>;

pub struct Report {
    pub verdict: Result<(), Violation>,
    pub counts: Counts,
    pub trace_hash: u64,
}

impl Scenario {
    /// Each seed leaves some faults out, since the others then reach deeper.
    pub fn of(seed: u64) -> Self {
        let rng = &mut SmallRng::seed_from_u64(!seed);
        let founders = *[1, 3, 3, 3, 5].choose(rng).unwrap();
        // No minority stays a minority while the members change.
        let changes_members = rng.random_ratio(1, 4);
        let share = rng.random_range(0.15..0.8);
        let mut wanted = |fault: &Fault| match changes_members {
            true => {
                fault.changes_members() || (!fault.destroys_data() && rng.random_bool(share / 2.0))
            }
            false => !fault.changes_members() && rng.random_bool(share),
        };
        let faults = Fault::ALL.iter().copied().filter(&mut wanted).collect();
        let spares = if changes_members && founders < 5 { 2 } else { 0 };
        let duration = Duration::from_secs(rng.random_range(4..16));
        let imports = rng.random_ratio(1, 6);
        Self { founders, spares, imports, faults, duration, ..Self::calm(seed) }
    }

    /// Three nodes, to which nothing happens.
    pub fn calm(seed: u64) -> Self {
        let (spares, imports, faults, duration, script, bug) = Default::default();
        Self { seed, founders: 3, spares, imports, faults, duration, script, bug }
    }

    /// A panic anywhere counts as a failure to serve.
    pub fn run(&self) -> Report {
        let world = World::new(self.seed);
        let verdict = catch_unwind(AssertUnwindSafe(|| self.run_in(&world))).unwrap_or_else(|_| {
            Err(Violation { rule: Rule::Recovery, detail: "a task panicked".into() })
        });
        Report { verdict, counts: world.counts.take(), trace_hash: world.trace_hash() }
    }

    fn run_in(&self, world: &Rc<World>) -> Result<(), Violation> {
        let latency_max = world.between(Duration::from_micros(100), Duration::from_millis(15));
        let network = Network::new(world, latency_max);
        let node = |id| Node::new(Host::new(id, &network, self.bug), self.config(id, world));
        let nodes: Vec<_> = (1..=self.founders + self.spares).map(node).collect();
        let minority = usize::from(self.founders / 2).max(1);
        let victims = nodes.sample(&mut *world.rng(), minority).cloned().collect();
        let (world, is_formed) = (world.clone(), false.into());
        let nemesis = Rc::new(Nemesis { world: world.clone(), network, nodes, victims, is_formed });

        // Clients and the operator share host 0.
        let operator = Core::new(&Host::new(0, &nemesis.network, self.bug));
        let (done, mut verdict) = oneshot::channel();
        let (scenario, cluster) = (self.clone(), nemesis.clone());
        operator.spawn(Box::pin(async move { drop(done.send(scenario.play(&cluster).await)) }));
        let verdict = loop {
            match verdict.try_recv() {
                Ok(verdict) => break verdict,
                Err(_) => world.step(),
            }
        };
        nemesis.nodes.iter().for_each(|node| node.kill());
        world.kill(|_| true);
        verdict
    }

    fn config(&self, id: HostId, world: &World) -> Config {
        let at = |id, port| address(id, port).to_string().parse::<Address>().unwrap();
        let mut config = Config { id: id.into(), data_dir: "/data".into(), ..Config::default() };
        config.log_dir = world.one_in(3).then(|| "/fast".into());
        config.listen.client = Some(at(id, CLIENT_PORT));
        config.passive = id > self.founders;
        if config.passive || self.founders == 1 {
            config.listen.peer = Some(at(id, PEER_PORT));
        } else {
            let member = |id: HostId| Member::voter(id.into(), at(id, PEER_PORT));
            config.members = (1..=self.founders).map(member).collect();
        }
        // Sizes of 0, which no config file may have, give segments of four sectors and several
        // snapshots a second.
        config.storage.segment_mib = world.one_in(8).into();
        config.storage.snapshot_log_mib = world.one_in(4).into();
        config.storage.snapshots_kept = world.rng().random_range(1..=3);
        config.storage.compress = world.one_in(2);
        config.clients.min_session_timeout_ms = 1000;
        config.clients.words = vec!["hash".into()];
        config
    }

    async fn play(&self, nemesis: &Nemesis) -> Result<(), Violation> {
        for founder in &nemesis.nodes[..self.founders.into()] {
            if self.imports && !nemesis.world.one_in(3) {
                founder.import().await;
            }
        }
        let supervisors = nemesis.nodes.iter().map(|node| node.supervise().boxed_local());
        tokio::select! {
            biased;
            (error, place, _) = select_all(supervisors) => {
                let diverged = matches!(error, cluster::Error::Diverged(_));
                let rule = if diverged { Rule::Agreement } else { Rule::Recovery };
                Err(Violation { rule, detail: format!("node {} stopped: {error}", place + 1) })
            }
            verdict = self.judge(nemesis) => verdict,
        }
    }

    async fn judge(&self, nemesis: &Nemesis) -> Result<(), Violation> {
        let Nemesis { world, nodes, .. } = nemesis;
        let client_port = |id| address(id, CLIENT_PORT).to_string();
        let (clients, seed) = (world.rng().random_range(2..=5), self.seed);
        let plan = Plan {
            addresses: nodes.iter().map(|node| client_port(node.host.id)).collect(),
            clients,
            pace: world.between(Duration::from_millis(60), Duration::from_millis(500)),
            session_timeout: world.between(Duration::from_secs(1), Duration::from_secs(5)),
            patience: PATIENCE,
            seed,
        };
        let faults = async {
            if let Some(script) = self.script {
                script(nemesis, self.seed).await;
            }
            nemesis.run(&self.faults, self.duration).await;
            tracing::warn!("the faults are over");
        };
        let summary = history::check(&history::record(plan, faults).await?)?;
        let checked = summary.into_iter().map(|(what, count)| (format!("checked: {what}"), count));
        world.counts.borrow_mut().extend(checked);

        // A change of members whose asker got no answer may still be under way.
        let mut asked = members(nemesis).await;
        while let Err(violation) = history::await_agreement(
            &Vec::from_iter(asked.iter().copied().map(client_port)),
            PATIENCE,
        )
        .await
        {
            match runtime::timeout(PATIENCE, members(nemesis)).await {
                Ok(present) if present != asked => asked = present,
                _ => return Err(violation),
            }
        }
        nodes.iter().try_for_each(|node| check_files(node, world))
    }
}

async fn members(nemesis: &Nemesis) -> Vec<HostId> {
    loop {
        for control in nemesis.nodes.iter().filter_map(|node| Some(node.handle()?.control)) {
            if let Ok(topology) = control.act(Action::Show).await
                && topology.leader.is_some()
            {
                return topology.nodes.iter().map(|node| node.id as HostId).collect();
            }
        }
        nemesis.world.sleep(Duration::from_millis(100)).await;
    }
}

/// Nothing but a flipped bit may look like damage.
fn check_files(node: &Node, world: &World) -> Result<(), Violation> {
    let disk = node.host.disk.state();
    if disk.has_name(|name| name.starts_with("aside-") || name.ends_with(".damaged")) {
        if !disk.was_damaged {
            let detail = format!("node {} set sound files aside", node.host.id);
            return Err(Violation { rule: Rule::Durable, detail });
        }
        world.count("outcome: a node set damaged files aside");
    }
    Ok(())
}
