//! Times each kind of request, alone or pipelined, on a tree of a chosen size.

mod probes;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use serde::Serialize;

use self::probes::{CLICKHOUSE, Probe, ZOOKEEPER};
use crate::args::Requests;
use crate::client::{Endpoint, Session};
use crate::output::{self, figure};
use crate::protocol::{Pipeline, op};
use crate::stats::{histogram, quantile_ms};
use crate::{process, tree};

/// Leaves under each folder of the big subtree.
const FOLDER_LEAVES: usize = 1000;

#[derive(Serialize)]
pub struct Timings {
    nodes: usize,
    depth: usize,
    root: String,
    requests: Vec<Timing>,
}

#[derive(Serialize)]
struct Timing {
    name: &'static str,
    samples: u64,
    median_us: Option<f64>,
    tp99_us: Option<f64>,
    requests_per_second: Option<f64>,
    error: Option<String>,
}

/// The tree that the probes work on. Each leaves it as it found it.
struct Bench<'a> {
    args: &'a Requests,
    endpoint: Endpoint,
    root: String,
}

type Samples = Result<Histogram<u64>>;

pub fn run(args: &Requests) -> Result<Timings> {
    process::allow_connections(args.depth)?;
    let endpoint = Endpoint::new(&args.target)?;
    let flags = Session::open(&endpoint)?.feature_flags()?;
    let advertised =
        |flag: usize| flags.get(flag / 8).is_some_and(|b| b & (0x80 >> (flag % 8)) != 0);
    let extensions = CLICKHOUSE.iter().filter(|(flag, _)| advertised(*flag));
    let only = args.only.as_deref().unwrap_or("");
    let probes: Vec<_> = (ZOOKEEPER.iter().map(|probe| (probe, false)))
        .chain(extensions.map(|(_, probe)| (probe, true)))
        .filter(|((name, _), _)| name.contains(only))
        .collect();
    ensure!(!probes.is_empty(), "no request's name contains {only:?}; leave out --only to see all");

    let bench = Bench { args, endpoint, root: tree::fresh_root() };
    bench.fill().with_context(|| format!("cannot create the nodes under {}", bench.root))?;
    let bar = output::progress("timing", probes.len() as u64);
    let mut requests = Vec::new();
    for (probe, clickhouse) in bar.wrap_iter(probes.into_iter()) {
        bar.set_message(probe.0);
        requests.push(bench.time(probe, clickhouse)?);
    }
    if args.clean_up {
        tree::remove(&mut Session::open(&bench.endpoint)?, &bench.root)
            .with_context(|| format!("cannot clean up {}", bench.root))?;
    }
    Ok(Timings { nodes: args.nodes, depth: args.depth, root: bench.root, requests })
}

impl Bench<'_> {
    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    fn folder(&self, leaf: usize) -> String {
        self.path(&format!("big/{:06}", leaf / FOLDER_LEAVES))
    }

    fn leaf(&self, leaf: usize) -> String {
        format!("{}/{leaf:010}", self.folder(leaf))
    }

    fn any_leaf(&self) -> String {
        self.leaf(fastrand::usize(..self.args.nodes))
    }

    /// The leaves and their folders.
    fn descendants(&self) -> usize {
        self.args.nodes + self.args.nodes.div_ceil(FOLDER_LEAVES)
    }

    fn fill(&self) -> Result<()> {
        let mut session = Session::open(&self.endpoint)?;
        session.call(|p| {
            p.create(&self.root, 0);
            p.create(self.path("big"), 0);
            tree::create_list(p, &self.root, self.args.value_bytes);
        })?;
        let (nodes, steps) = (self.args.nodes, tree::steps_per_multi(self.args.value_bytes));
        let bar = output::progress("filling", nodes as u64);
        for first in (0..nodes).step_by(steps) {
            bar.set_position(first as u64);
            session.call(|p| {
                p.multi(op::MULTI, |p| {
                    for leaf in first..nodes.min(first + steps) {
                        if leaf % FOLDER_LEAVES == 0 {
                            p.create(self.folder(leaf), 0);
                        }
                        p.create(self.leaf(leaf), self.args.value_bytes);
                    }
                });
            })?;
        }
        Ok(())
    }

    /// Each probe has a new session, so that no watch or failure carries over.
    fn time(&self, &(name, probe): &Probe, clickhouse: bool) -> Result<Timing> {
        let mut session = Session::open(&self.endpoint)?;
        if clickhouse {
            session.feature_flags()?;
        }
        let samples = probe(self, &mut session);
        let micros = |quantile| samples.as_ref().ok().map(|all| quantile_ms(all, quantile) * 1e3);
        Ok(Timing {
            name,
            samples: samples.as_ref().map_or(0, Histogram::len),
            median_us: micros(0.5),
            tp99_us: micros(0.99),
            requests_per_second: samples
                .as_ref()
                .ok()
                .map(|all| self.args.depth as f64 * 1e9 / all.mean()),
            error: samples.err().map(|error| format!("{error:#}")),
        })
    }

    /// `once` makes as many requests as the depth, and returns their time.
    fn sample(&self, mut once: impl FnMut() -> Result<Duration>) -> Samples {
        let (mut samples, start) = (histogram(), Instant::now());
        loop {
            samples.saturating_record(once()?.as_nanos() as u64);
            if samples.len() == self.args.samples as u64 || start.elapsed() > self.args.time_limit {
                return Ok(samples);
            }
        }
    }

    /// Times a request that needs nothing undone, on a random leaf.
    fn repeat(&self, session: &mut Session, request: impl Fn(&mut Pipeline, &str)) -> Samples {
        self.sample(|| self.burst(session, &request))
    }

    fn burst(
        &self,
        session: &mut Session,
        request: impl Fn(&mut Pipeline, &str),
    ) -> Result<Duration> {
        session.call(|p| (0..self.args.depth).for_each(|_| request(p, &self.any_leaf())))
    }

    /// Times `request` between two untimed steps. All three get the path of a missing node.
    fn between(
        &self,
        session: &mut Session,
        before: impl Fn(&mut Pipeline, &str),
        request: impl Fn(&mut Pipeline, &str),
        after: impl Fn(&mut Pipeline, &str),
    ) -> Samples {
        self.sample(|| {
            let missing = |_| format!("{}-{:016x}", self.any_leaf(), fastrand::u64(..));
            let paths: Vec<_> = (0..self.args.depth).map(missing).collect();
            let mut on_each = |step: &dyn Fn(&mut Pipeline, &str)| {
                session.call(|p| paths.iter().for_each(|path| step(p, path)))
            };
            on_each(&before)?;
            let took = on_each(&request)?;
            on_each(&after)?;
            Ok(took)
        })
    }
}

impl Timings {
    pub fn table(&self) -> String {
        let title = format!("Request, {} at a time, on {} nodes", self.depth, self.nodes);
        let header = [&title, "Samples", "Median, µs", "TP99, µs", "Requests/s"].map(str::to_owned);
        let rows = self.requests.iter().map(|timing| {
            let name = match &timing.error {
                Some(error) => format!("{} failed: {error}", timing.name),
                None => timing.name.to_owned(),
            };
            let figures = [timing.median_us, timing.tp99_us, timing.requests_per_second];
            [name, timing.samples.to_string()].into_iter().chain(figures.map(figure)).collect()
        });
        output::table(header.into(), rows.collect())
    }
}
