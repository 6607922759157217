//! How many clients and how much data this process has room for.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

use crate::config::Clients;
use crate::limits::{MEMORY_RESERVED_BYTES, RESERVED_FILES, RESERVED_FILES_PER_SHARD};

#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub connections: usize,
    /// For znodes, sessions and watches.
    pub memory_bytes: usize,
}

impl Capacity {
    pub(super) fn new(clients: &Clients, shards: usize) -> Self {
        // The node raises its limit to the hard one.
        let files = getrlimit(Resource::Nofile).maximum.map_or(usize::MAX, |files| files as usize);
        let reserved = RESERVED_FILES + shards * RESERVED_FILES_PER_SHARD;
        let connections = files - reserved.min(files / 2);
        Self {
            connections: connections.min(clients.connections_max.unwrap_or(usize::MAX)),
            memory_bytes: clients.memory_mib.map_or_else(default_budget, |mib| mib << 20),
        }
    }
}

/// A quarter is left for the old versions that snapshots and slow readers hold.
fn default_budget() -> usize {
    let machine = rustix::system::sysinfo();
    let installed = machine.totalram as usize * machine.mem_unit as usize;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = cgroup_limit(Path::new("/sys/fs/cgroup"), &groups);
    let usable = installed.min(limit.unwrap_or(usize::MAX));
    (usable - MEMORY_RESERVED_BYTES.min(usable / 2)) / 4 * 3
}

/// The lowest memory limit of a process's control groups and their ancestors, in either version.
fn cgroup_limit(mount: &Path, groups: &str) -> Option<usize> {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit =
            |group| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(limit).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_on_the_way_to_the_root_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("pods/memory.max", "2000\n"),
            ("pods/one/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "3000\n"),
        ] {
            let file = mount.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
        let limit = |groups| cgroup_limit(mount.path(), groups);
        assert_eq!(limit("0::/pods/one\n"), Some(2000));
        assert_eq!(limit("5:cpu:/pods\n4:memory:/docker/unseen\n"), Some(3000));
        assert_eq!(limit("0::/\n"), None);
    }
}
