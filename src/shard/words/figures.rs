//! The node's figures: the sums of every shard's counters, and the Raft core's status.

use std::fmt;
use std::time::Instant;

use rustix::process::{Resource, getrlimit};

use crate::meters::{Counter, Distribution};
use crate::runtime;
use crate::shard::counters::Counters;
use crate::shard::link::{RaftStatus, Role};
use crate::shard::{Service, Shared};
use crate::state::Zxid;

/// Clients choose their features by the leading number, and tools expect the comma and a date.
/// The date is fixed so that builds are reproducible.
pub const VERSION: &str =
    concat!("3.9.5-ringkeeper-", env!("CARGO_PKG_VERSION"), ", built on 1970-01-01 00:00 UTC");

/// The value of one line of `mntr`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Figure {
    Integer(i64),
    Decimal(f64),
    Text(&'static str),
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            // Like Java, it keeps the ".0".
            Self::Decimal(value) => write!(f, "{value:?}"),
            Self::Text(text) => f.write_str(text),
        }
    }
}

pub struct Latency {
    pub min_ms: u64,
    pub mean_ms: Figure,
    pub max_ms: u64,
}

pub fn mode(service: Service) -> &'static str {
    match service {
        Service::None => "looking",
        Service::ReadOnly => "read-only",
        Service::Full(Role::Standalone) => "standalone",
        Service::Full(Role::Leader) => "leader",
        Service::Full(Role::Follower) => "follower",
        Service::Full(Role::Observer) => "observer",
    }
}

/// ZooKeeper counts the root twice.
pub fn node_count(counters: &Counters) -> u64 {
    counters.nodes.get() + 1
}

/// The last, least and greatest, which are -1 before the first.
pub fn proposal_sizes(status: &RaftStatus) -> [i64; 3] {
    status.proposal_bytes.map_or([-1; 3], |sizes| sizes.map(|size| size as i64))
}

impl Shared {
    /// The lines of `mntr`, without the `zk_` of their keys. Any thread may ask, at any time.
    pub fn figures(&self) -> Vec<(&'static str, Figure)> {
        self.figures_at(runtime::now())
    }

    pub(super) fn figures_at(&self, now: Instant) -> Vec<(&'static str, Figure)> {
        let (service, status, latency) = (self.service(), self.status(), self.latency());
        let tree = self.newest();
        let connections = self.total(|counters| &counters.connections);
        // Listing the directory would take time. Linux gives the count as its size since 6.2.
        let files = std::fs::metadata("/proc/self/fd").map_or(0, |directory| directory.len());
        let files_max = getrlimit(Resource::Nofile).current.unwrap_or(i64::MAX as u64);

        let mut counts = vec![
            ("max_latency", latency.max_ms),
            ("min_latency", latency.min_ms),
            ("packets_received", self.total(|counters| &counters.packets_received)),
            ("packets_sent", self.total(|counters| &counters.packets_sent)),
            ("num_alive_connections", connections),
            ("outstanding_requests", self.total(|counters| &counters.outstanding)),
            ("znode_count", node_count(tree)),
            ("watch_count", self.total(|counters| &counters.watches)),
            ("ephemerals_count", tree.ephemerals.get()),
            ("approximate_data_size", tree.data_bytes.get()),
            ("open_file_descriptor_count", files.max(connections)),
            ("max_file_descriptor_count", files_max),
            ("uptime", self.uptime_ms(now)),
            ("global_sessions", tree.sessions.get()),
            ("local_sessions", self.total(|counters| &counters.local_sessions)),
            ("auth_failed_count", self.total(|counters| &counters.auth_failures)),
            ("connection_rejected", self.total(|counters| &counters.connections_rejected)),
            ("bytes_received_count", self.total(|counters| &counters.bytes_received)),
            ("response_bytes", self.total(|counters| &counters.bytes_sent)),
            ("commit_count", status.meters.entry_commands.sum),
        ];
        let mut figures =
            vec![("version", Figure::Text(VERSION)), ("server_state", Figure::Text(mode(service)))];
        let peer_state = match service {
            Service::Full(Role::Standalone) => None,
            Service::Full(Role::Leader) => Some("leading - broadcast"),
            Service::Full(Role::Follower) => Some("following - broadcast"),
            Service::Full(Role::Observer) => Some("observing - broadcast"),
            Service::None | Service::ReadOnly => Some("looking - election"),
        };
        if let Some(peer_state) = peer_state {
            figures.push(("peer_state", Figure::Text(peer_state)));
            counts.push(("quorum_size", status.voters as u64));
        }
        figures.push(("avg_latency", latency.mean_ms));
        figures.extend(counts.into_iter().map(|(key, count)| (key, Figure::Integer(count as i64))));
        if service == Service::Full(Role::Leader) {
            let [last, least, most] = proposal_sizes(&status);
            let leader = [
                ("learners", status.learners as i64),
                ("followers", status.learners as i64),
                ("synced_followers", status.synced_followers as i64),
                ("synced_observers", status.synced_observers as i64),
                ("last_proposal_size", last),
                ("min_proposal_size", least),
                ("max_proposal_size", most),
            ];
            figures.extend(leader.map(|(key, value)| (key, Figure::Integer(value))));
        }
        figures
    }

    pub fn zxid(&self) -> Zxid {
        self.newest().zxid.get() as Zxid
    }

    /// Of reads and of writes, since the start.
    pub fn latencies_us(&self) -> [Distribution; 2] {
        self.desks.iter().fold(Default::default(), |[reads, writes], desk| {
            let Counters { read_latency_us, write_latency_us, .. } = &desk.counters;
            [reads.merge(read_latency_us.read()), writes.merge(write_latency_us.read())]
        })
    }

    pub fn connections_by_shard(&self) -> impl Iterator<Item = u64> {
        self.desks.iter().map(|desk| desk.counters.connections.get())
    }

    /// Connections that watch, watched paths, and watches.
    pub fn watch_counts(&self) -> [u64; 3] {
        [
            self.total(|counters| &counters.watchers),
            self.total(|counters| &counters.watched_paths),
            self.total(|counters| &counters.watches),
        ]
    }

    /// Of the shard that has the newest version of the state.
    fn newest(&self) -> &Counters {
        let all = self.desks.iter().map(|desk| &desk.counters);
        all.max_by_key(|counters| counters.zxid.get()).expect("a node has a shard")
    }

    pub(super) fn total(&self, counter: impl Fn(&Counters) -> &Counter) -> u64 {
        self.desks.iter().map(|desk| counter(&desk.counters).get()).sum()
    }

    pub(super) fn uptime_ms(&self, now: Instant) -> u64 {
        now.saturating_duration_since(self.started.0).as_millis() as u64
    }

    pub(super) fn latency(&self) -> Latency {
        let all = self.desks.iter().map(|desk| &desk.counters);
        let busy = all.filter(|counters| counters.replies.get() > 0);
        let min_us = busy.clone().map(|counters| counters.latency_min_us.get()).min();
        let max_us = busy.map(|counters| counters.latency_max_us.get()).max();
        let replies = self.total(|counters| &counters.replies);
        let mean_us = self.total(|counters| &counters.latency_sum_us) / replies.max(1);
        Latency {
            min_ms: min_us.unwrap_or(0) / 1000,
            mean_ms: Figure::Decimal(mean_us as f64 / 1000.0),
            max_ms: max_us.unwrap_or(0) / 1000,
        }
    }
}
