//! CPU time and memory, from the kernel's own accounts, which cost the cores nothing.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rustix::param::{clock_ticks_per_second, page_size};

pub struct Usage {
    name: String,
    pub cpu_seconds: f64,
    pub resident_bytes: f64,
}

pub fn usage() -> Option<Usage> {
    read(Path::new("/proc/self"))
}

/// By CPU number. A core's helper threads inherit its name, and count towards it.
pub fn cpu_seconds_by_core() -> BTreeMap<u32, f64> {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let mut cores = BTreeMap::new();
    for thread in threads.filter_map(|thread| read(&thread.path())) {
        if let Some(Ok(cpu)) = thread.name.strip_prefix("core-").map(str::parse) {
            *cores.entry(cpu).or_default() += thread.cpu_seconds;
        }
    }
    cores
}

/// The fields are numbered as in proc_pid_stat(5).
fn read(directory: &Path) -> Option<Usage> {
    let stat = fs::read_to_string(directory.join("stat")).ok()?;
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let field = |number: usize| rest.split(' ').nth(number - 3)?.parse::<f64>().ok();
    Some(Usage {
        name: name.to_owned(),
        cpu_seconds: (field(14)? + field(15)?) / clock_ticks_per_second() as f64,
        resident_bytes: field(24)? * page_size() as f64,
    })
}
