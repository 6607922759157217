//! One run of a workload against one ensemble.

mod connection;
mod pulse;
mod report;
mod schedule;
mod tally;
mod worker;

pub use report::{Point, Report, Summary, summary_table};

use std::net::SocketAddr;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::ProgressBar;

use self::connection::Connection;
use self::pulse::Pulse;
use self::schedule::{Nanos, Schedule};
use self::tally::Tally;
use self::worker::Worker;
use crate::args::Load;
use crate::client::{Endpoint, Session};
use crate::workload::Scene;
use crate::{cpu, output, process, tree};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

/// What every connection of a run needs to know.
struct Shared {
    servers: Vec<SocketAddr>,
    scene: Scene,
    schedule: Schedule,
    depth: usize,
    session_timeout: Duration,
    pulse: Pulse,
}

/// CPU time used during the measured window.
struct CpuUsed {
    /// `None` without pids, or if one of the processes ended.
    servers: Option<Duration>,
    own: Duration,
}

pub fn run(label: &str, servers: &[SocketAddr], pids: &[u32], load: &Load) -> Result<Report> {
    cpu::used_by(pids)?;
    // Each thread has an epoll and a timer.
    process::allow_connections(load.connections + load.idle + 2 * load.threads)?;
    let window =
        load.warm_up.as_nanos() as Nanos..(load.warm_up + load.duration).as_nanos() as Nanos;
    let bar = output::progress(label, window.end);
    let shared = Shared {
        servers: servers.to_vec(),
        scene: Scene {
            workload: load.workload,
            root: tree::fresh_root(),
            value_bytes: load.value_bytes,
        },
        schedule: Schedule { window, connections: load.connections, rate: load.rate },
        depth: load.depth,
        session_timeout: load.session_timeout,
        pulse: Pulse::default(),
    };
    let root = &shared.scene.root;

    bar.set_message("connecting");
    let open = |server| Session::open(&Endpoint::plain(server));
    // Find an unreachable server before anything is created.
    servers.iter().try_for_each(|&server| open(server).map(drop))?;
    open(servers[0])?
        .call(|pipeline| shared.scene.prepare(pipeline, load.connections))
        .with_context(|| format!("cannot create the nodes under {root}"))?;
    let (tally, cpu) = thread::scope(|scope| {
        drive(scope, &shared, load, pids, &bar).inspect_err(|_| shared.pulse.abandon())
    })?;

    if load.clean_up {
        bar.set_message("cleaning up");
        // The first server may be one that was stopped on purpose during the run.
        let session = servers.iter().find_map(|&server| open(server).ok());
        session
            .context("no server gives a session")
            .and_then(|mut session| tree::remove(&mut session, root))
            .with_context(|| format!("cannot clean up {root}"))?;
    }
    let pause = shared.pulse.longest_pause(&shared.schedule.window);
    Ok(Report::new(load, root, &tally, pause, &cpu))
}

fn drive<'a>(
    scope: &'a Scope<'a, '_>,
    shared: &'a Shared,
    load: &Load,
    pids: &[u32],
    bar: &ProgressBar,
) -> Result<(Tally, CpuUsed)> {
    let mut threads = Vec::new();
    if load.idle > 0 {
        // On a thread of their own, their pings do not delay the measured connections.
        let idle = (0..load.idle).map(|index| Connection::idle(shared, index));
        let worker = Worker::open(shared, idle.collect())?;
        threads.push(scope.spawn(|| worker.run()));
    }
    let workers = (0..load.threads.min(load.connections)).map(|first| {
        let indexes = (first..load.connections).step_by(load.threads);
        Worker::open(shared, indexes.map(|index| Connection::busy(shared, index)).collect())
    });
    let workers = workers.collect::<Result<Vec<_>>>()?;
    shared.pulse.start();
    threads.extend(workers.into_iter().map(|worker| scope.spawn(|| worker.run())));

    let window = &shared.schedule.window;
    show_progress(&shared.pulse, window.start, "warming up", bar);
    let before = (cpu::used_by(pids), cpu::own());
    show_progress(&shared.pulse, window.end, "measuring", bar);
    let servers = before.0.ok().zip(cpu::used_by(pids).ok()).filter(|_| !pids.is_empty());
    let cpu = CpuUsed {
        servers: servers.map(|(before, after)| after.saturating_sub(before)),
        own: cpu::own() - before.1,
    };

    let mut tally = Tally::new(window.clone());
    for thread in threads {
        tally.merge(thread.join().expect("a worker panicked")?);
    }
    Ok((tally, cpu))
}

/// Keeps the bar moving until the run's clock reaches `until`.
fn show_progress(pulse: &Pulse, until: Nanos, stage: &str, bar: &ProgressBar) {
    while let Some(now) = pulse.time(Instant::now()).filter(|&now| now < until) {
        bar.set_position(now);
        let (before, since) = (pulse.answers(), Instant::now());
        thread::sleep(PROGRESS_INTERVAL.min(Duration::from_nanos(until - now)));
        let rate = (pulse.answers() - before) as f64 / since.elapsed().as_secs_f64();
        bar.set_message(format!("{stage}, {rate:.0} requests/s"));
    }
}
