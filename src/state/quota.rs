//! Quotas, which clients set by writing nodes under `/zookeeper/quota`.
//!
//! There is no table of them: that subtree mirrors the paths that have one, so finding a path's
//! quota is a walk down it.

use std::fmt;

use super::node::Node;
use super::path;
use super::tree::{Totals, Tree};

const LIMITS: &str = "zookeeper_limits";
const STATS: &str = "zookeeper_stats";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QuotaUnit {
    Nodes,
    Bytes,
}

/// A write that would take, or took, a subtree beyond its quota.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QuotaBreach {
    /// The root of the subtree.
    pub path: String,
    pub unit: QuotaUnit,
    pub wanted: i64,
    pub limit: i64,
    /// Whether the write was refused.
    pub hard: bool,
}

impl fmt::Display for QuotaBreach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, wanted, limit, .. } = self;
        let kind = if self.hard { "hard" } else { "soft" };
        let unit = if self.unit == QuotaUnit::Nodes { "nodes" } else { "bytes" };
        write!(f, "{wanted} {unit} exceed the {kind} quota of {limit} on {path:?}")
    }
}

pub(super) struct Quota<'a> {
    /// The path that it is set on.
    pub(super) subject: &'a str,
    limits: &'a Node,
    /// The parent of the limits and the stats.
    mirror: &'a Node,
}

impl<'a> Quota<'a> {
    /// The innermost quota over a valid path. As in ZooKeeper, only that one counts.
    pub(super) fn over(tree: &'a Tree, path: &'a str) -> Option<Self> {
        let mut mirror = tree.get(path::QUOTA)?;
        let (mut innermost, mut end) = (None, 0);
        for name in path::names(path) {
            let Some(child) = mirror.child(name) else { break };
            (mirror, end) = (child, end + 1 + name.len());
            if let Some(limits) = mirror.child(LIMITS.as_bytes()) {
                innermost = Some(Self { subject: &path[..end], limits, mirror });
            }
        }
        innermost
    }

    /// What `growth` would break, a hard limit rather than a soft one.
    pub(super) fn breach(&self, tree: &Tree, growth: Totals) -> Option<QuotaBreach> {
        // ZooKeeper cannot enforce a quota that has no stats node.
        self.mirror.child(STATS.as_bytes())?;
        let wanted = usage(tree, self.subject) + growth;
        let measures = [
            (QuotaUnit::Nodes, growth.nodes, wanted.nodes, "countHardLimit", "count"),
            (QuotaUnit::Bytes, growth.bytes, wanted.bytes, "byteHardLimit", "bytes"),
        ];
        let breaches = measures.into_iter().filter_map(|(unit, growth, wanted, hard, soft)| {
            let hard_limit = self.limit(hard);
            let (limit, hard) = (hard_limit.or_else(|| self.limit(soft))?, hard_limit.is_some());
            let path = || self.subject.to_owned();
            (growth != 0 && wanted > limit).then(|| QuotaBreach {
                path: path(),
                unit,
                wanted,
                limit,
                hard,
            })
        });
        breaches.min_by_key(|breach| !breach.hard)
    }

    /// From text like `count=5,bytes=-1=;byteHardLimit=100`. What makes no sense is no limit.
    fn limit(&self, key: &str) -> Option<i64> {
        let text = str::from_utf8(self.limits.data()?).ok()?;
        let value = text.rsplit([',', ';']).find_map(|pair| {
            let mut parts = pair.split('=');
            parts.next().filter(|&name| name == key).and(parts.next())
        })?;
        value.parse().ok().filter(|&limit| limit >= 0)
    }
}

fn usage(tree: &Tree, subject: &str) -> Totals {
    tree.get(subject).map(Node::totals).unwrap_or_default()
}

pub(super) fn stats_path(subject: &str) -> String {
    format!("{}{subject}/{STATS}", path::QUOTA)
}

/// The inverse of [`stats_path`].
pub(super) fn subject_of_stats(path: &str) -> Option<&str> {
    let subject = path.strip_circumfix(path::QUOTA, STATS)?.strip_suffix('/')?;
    subject.starts_with('/').then_some(subject)
}

pub(super) fn stats_text(tree: &Tree, subject: &str) -> String {
    let Totals { nodes, bytes, .. } = usage(tree, subject);
    format!("count={nodes},bytes={bytes}")
}
