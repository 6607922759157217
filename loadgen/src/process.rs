//! Open files of this process, and memory of another.

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Files needed besides the connections.
const SPARE_FILES: usize = 16;

pub fn allow_connections(count: usize) -> Result<()> {
    let needed = count + SPARE_FILES;
    let maximum = getrlimit(Resource::Nofile).maximum;
    let allowed = maximum.unwrap_or(u64::MAX);
    ensure!(
        needed as u64 <= allowed,
        "this run needs {needed} open files and may have {allowed}; \
         use fewer connections or raise `ulimit -Hn`"
    );
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

pub fn resident_bytes(pid: u32) -> Result<u64> {
    let statm = std::fs::read_to_string(format!("/proc/{pid}/statm")).with_context(|| {
        format!("cannot read the memory of process {pid}; give the pid of a running local server")
    })?;
    let pages = statm.split(' ').nth(1).and_then(|pages| pages.parse::<u64>().ok());
    let pages = pages.with_context(|| format!("cannot parse /proc/{pid}/statm"))?;
    Ok(pages * rustix::param::page_size() as u64)
}
