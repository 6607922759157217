//! Wires a node together: ports, cores, and the housekeeping that stays on the calling thread.

mod ports;
mod restart;

use std::io;
use std::sync::Arc;

use futures_util::FutureExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use self::ports::Ports;
use crate::admin::{self, App, Tokens};
use crate::cluster::{self, Exit, Hub};
use crate::config::{self, Config};
use crate::runtime::{self, ExecutorOptions, StartError};
use crate::shard::{self, Shared, TlsError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Port(#[from] ports::Error),
    #[error(transparent)]
    Core(#[from] StartError),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error("cannot start the process anew: {0}")]
    Restart(io::Error),
    #[error("cannot set up the housekeeping thread: {0}")]
    Housekeeping(#[from] io::Error),
}

/// Serves until SIGTERM or SIGINT. The cores stop only with the process, which is always safe.
pub fn run(config: Config) -> Result<(), Error> {
    abort_on_panic();
    // Faulting in one huge page stalls a core for milliseconds, which shows in TP99.
    rustix::thread::disable_transparent_huge_pages(true).ok();
    let (full_plan, secret) = (config.core_plan()?, config.secret()?);
    let plan = restart::within_limit(full_plan.clone());
    let shard_count = plan.iter().filter(|core| core.serves_clients).count();
    let shared = Shared::new(&config, shard_count)?;
    raise_file_limit();
    let Ports { clients, peer, admin, metrics } = Ports::open(&config, shard_count)?;

    let (hub, links) = Hub::new(shard_count);
    let app = App {
        shared: shared.clone(),
        cluster: hub.handle(),
        config: Arc::new(config.clone()),
        tokens: Arc::new(Tokens::load(&config)?),
    };
    let status = app.cluster.status.clone();
    let (stop, stop_asked) = oneshot::channel();
    let (raft_ended, raft_result) = oneshot::channel();
    let mut shards = clients.into_iter().zip(links).enumerate();
    let mut raft = Some((config.clone(), secret, peer, hub, stop_asked, raft_ended));
    for core in &plan {
        let shard = core.serves_clients.then(|| shards.next()).flatten();
        let (raft, shared) = (raft.take_if(|_| core.runs_raft), shared.clone());
        runtime::start_core(executor_options(core), async move || {
            if let Some((index, (listeners, link))) = shard {
                runtime::spawn(shard::run(index, shared, listeners, link));
            }
            if let Some((config, secret, peer, hub, stop_asked, ended)) = raft {
                let stop = async { stop_asked.await.unwrap_or_default() };
                ended.send(cluster::run(config, secret, peer, hub, stop).await).ok();
            }
            std::future::pending().await
        })?;
    }
    tracing::info!(
        id = config.id,
        client = %config.client_address(),
        cores = plan.len(),
        clients_max = shared.capacity.connections,
        memory_mib = shared.capacity.memory_bytes >> 20,
        "Ringkeeper {} is starting",
        env!("CARGO_PKG_VERSION"),
    );

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        admin::start(app, admin, metrics)?;
        tokio::spawn(reload_tls(shared));
        let signalled = stop_signal()?;
        let ended = raft_result.map(|ended| ended.expect("the Raft core reports before it ends"));
        let mut ended = std::pin::pin!(ended);
        let cores = tokio::select! {
            exit = &mut ended => return match exit? {
                Exit::Restart => Err(restart::exec(plan.len())),
                Exit::Stopped => Ok(()),
            },
            () = signalled => None,
            cores = restart::limit_changed(status, plan.len(), full_plan.len()) => Some(cores),
        };
        tracing::info!("stopping");
        stop.send(()).ok();
        ended.await?;
        cores.map_or(Ok(()), |cores| Err(restart::exec(cores)))
    })
}

fn executor_options(core: &config::CorePlan) -> ExecutorOptions {
    let config::CorePlan { cpu, time_slice, spin, ring_depth, .. } = *core;
    ExecutorOptions { cpu: Some(cpu), time_slice, spin, ring_depth }
}

/// A node with one dead task could linger as a leader that does nothing.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

/// Takes all the open files that the process is allowed.
fn raise_file_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

async fn reload_tls(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(crate::tls::RELOAD_INTERVAL).await;
        shared.reload_tls();
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;
    use std::{env, thread};

    use super::*;

    #[test]
    fn a_panic_on_any_thread_ends_the_process() {
        const IS_CHILD: &str = "RINGKEEPER_TEST_PANICS";
        if env::var_os(IS_CHILD).is_some() {
            setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
            abort_on_panic();
            thread::spawn(|| panic!("a broken invariant")).join().unwrap_err();
            return;
        }
        let mut this_test = Command::new(env::current_exe().unwrap());
        this_test.args(["--exact", thread::current().name().unwrap()]).env(IS_CHILD, "");
        assert_eq!(this_test.output().unwrap().status.signal(), Some(libc::SIGABRT));
    }
}
