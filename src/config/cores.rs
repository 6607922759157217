//! Which CPUs a node runs on, and what each of them does.

use std::thread;
use std::time::Duration;

use super::{Config, CoreTuning, Cores, Error, require};

const TIME_SLICE_US: u64 = 500;
const RING_DEPTH: usize = 128;

/// With fewer cores, clients need the Raft core's spare time more than Raft needs its peace.
const DEDICATED_RAFT_CORES_MIN: usize = 4;

/// One executor. Exactly one in a plan runs Raft, and at least one serves clients.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CorePlan {
    pub cpu: usize,
    pub runs_raft: bool,
    pub serves_clients: bool,
    pub time_slice: Duration,
    /// How long to poll for work before sleeping.
    pub spin: Duration,
    pub ring_depth: usize,
}

impl Config {
    /// The plan for the CPUs that this process may use. Call it before pinning the thread.
    pub fn core_plan(&self) -> Result<Vec<CorePlan>, Error> {
        let allowed = core_affinity::get_core_ids().unwrap_or_default();
        let allowed: Vec<usize> = allowed.iter().map(|core| core.id).collect();
        let parallelism = thread::available_parallelism().map_or(allowed.len(), usize::from);
        plan(&self.cores, &allowed, parallelism, self.id)
    }
}

/// Fits a validated `[cores]` table to a machine, in order of CPU number.
///
/// `parallelism` is how many of the `allowed` CPUs a quota lets the process keep busy.
pub fn plan(
    cores: &Cores,
    allowed: &[usize],
    parallelism: usize,
    node_id: u32,
) -> Result<Vec<CorePlan>, Error> {
    require!(!allowed.is_empty(), "cannot list this process's CPUs; allow sched_getaffinity");
    let listed = cores.cpus.iter().flatten().map(|&cpu| ("cores.cpus", cpu));
    for (key, cpu) in listed.chain(cores.singled_out()) {
        require!(
            allowed.contains(&cpu),
            "{key} names CPU {cpu}, but this process may use only {allowed:?}; choose among \
             those, or remove the setting"
        );
    }

    // Nodes take turns along the CPUs, so that those that share a host spread over it. Where the
    // turns wrap around and share CPUs, each lap moves the Raft core on by one.
    let (pool, count) = match &cores.cpus {
        Some(cpus) => (cpus.as_slice(), cpus.len()),
        None => (allowed, parallelism.clamp(1, allowed.len())),
    };
    let start = node_id as usize * count;
    let (lap, first) = (start / pool.len(), start % pool.len());
    let mut cpus: Vec<usize> = cores.singled_out().map(|(_, cpu)| cpu).collect();
    cpus.sort_unstable();
    cpus.dedup();
    for &cpu in pool[first..].iter().chain(&pool[..first]) {
        if cpus.len() < count && !cpus.contains(&cpu) {
            cpus.push(cpu);
        }
    }
    cpus.sort_unstable();
    let raft = cores.raft.unwrap_or(cpus[lap % cpus.len()]);

    let dedicated = cores.dedicated_raft.unwrap_or(cpus.len() >= DEDICATED_RAFT_CORES_MIN);
    require!(
        !dedicated || cpus.len() > 1,
        "cores.dedicated_raft leaves no core for clients, since this node has only CPU {raft}; \
         remove the key, or give the node more CPUs"
    );
    Ok(cpus.into_iter().map(|cpu| cores.plan_one(cpu, cpu == raft, dedicated)).collect())
}

impl Cores {
    /// The CPUs that have a setting of their own, each with the key that names it.
    pub(super) fn singled_out(&self) -> impl Iterator<Item = (&'static str, usize)> {
        let tuned = self.tune.iter().map(|tuning| ("[[cores.tune]]", tuning.cpu));
        self.raft.map(|cpu| ("cores.raft", cpu)).into_iter().chain(tuned)
    }

    /// The tuning keys of `[cores]` itself.
    pub(super) fn shared_tuning(&self) -> CoreTuning {
        let Self { time_slice_us, spin_us, ring_depth, .. } = *self;
        CoreTuning { time_slice_us, spin_us, ring_depth, ..CoreTuning::default() }
    }

    fn plan_one(&self, cpu: usize, runs_raft: bool, dedicated_raft: bool) -> CorePlan {
        let own = self.tune.iter().find(|tuning| tuning.cpu == cpu).cloned().unwrap_or_default();
        let time_slice_us = own.time_slice_us.or(self.time_slice_us).unwrap_or(TIME_SLICE_US);
        CorePlan {
            cpu,
            runs_raft,
            serves_clients: !(runs_raft && dedicated_raft),
            time_slice: Duration::from_micros(time_slice_us),
            spin: Duration::from_micros(own.spin_us.or(self.spin_us).unwrap_or(0)),
            ring_depth: own.ring_depth.or(self.ring_depth).unwrap_or(RING_DEPTH),
        }
    }
}
