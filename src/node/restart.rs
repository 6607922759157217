//! Starts the process anew in place: after a disk has failed, or to use another number of cores.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

use tokio::sync::watch;

use super::Error;
use crate::config::CorePlan;
use crate::shard::link::RaftStatus;

/// Carries the cluster's limit across a restart, since cores start before the log is read.
const CORES_VARIABLE: &str = "RINGKEEPER_CORES_MAX";

pub fn within_limit(mut plan: Vec<CorePlan>) -> Vec<CorePlan> {
    if let Some(limit) = env::var(CORES_VARIABLE).ok().and_then(|limit| limit.parse::<usize>().ok())
    {
        plan.sort_by_key(|core| !core.runs_raft);
        plan.truncate(limit.max(1));
        plan[0].serves_clients |= plan.len() == 1;
    }
    plan
}

/// Waits until the cluster allows this node other than the `used` of its `available` cores.
pub async fn limit_changed(
    mut status: watch::Receiver<RaftStatus>,
    used: usize,
    available: usize,
) -> usize {
    let allowed =
        |status: &RaftStatus| status.cores_max.map_or(used, |max| available.min(max as usize));
    match status.wait_for(|status| allowed(status) != used).await.map(|status| allowed(&status)) {
        Ok(cores) => cores,
        Err(_) => std::future::pending().await,
    }
}

/// Keeps the process id, so that a supervisor sees no exit. Returns only on failure.
pub fn exec(cores: usize) -> Error {
    tracing::info!(cores, "starting again");
    let mut arguments = env::args_os();
    // This is the running program even if an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(arguments.next().unwrap_or_default()).args(arguments);
    Error::Restart(command.env(CORES_VARIABLE, cores.to_string()).exec())
}
