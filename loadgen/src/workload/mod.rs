//! The workloads: which nodes they need and which requests they send.
//!
//! A connection creates and deletes only under a home of its own. A session's requests take
//! effect in order, so every answer is known in advance, however many are in flight.

mod generator;

pub use generator::Generator;

use crate::protocol::Pipeline;
use crate::tree;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Workload {
    /// Only creates, each connection under its own parent
    Create,
    /// 45% get, 45% list of 100 children, 8% set, 1% create, 1% delete
    Mixed,
    /// 50% set, 25% create, 25% delete: only writes, on a tree that does not grow
    Churn,
    /// One multi of a check, a sequential create, a create, a set and a delete
    Insert,
    /// What inserting ClickHouse replicas send, on long paths and with watches
    Clickhouse,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    /// Adds an entry to the connection's queue.
    Create,
    /// Deletes the oldest entry.
    Delete,
    GetListed,
    SetListed,
    List,
    Insert,
    GetMetadata,
    WatchLog,
    WatchQueue,
    ListParts,
    ExistsHost,
    WatchNextEntry,
    MovePointer,
    Enqueue,
    CommitPart,
}

impl Workload {
    /// Each action and its share in percent.
    fn mix(self) -> &'static [(Action, usize)] {
        use Action::*;
        match self {
            Self::Create => &[(Create, 100)],
            Self::Mixed => &[(GetListed, 45), (List, 45), (SetListed, 8), (Create, 1), (Delete, 1)],
            Self::Churn => &[(SetListed, 50), (Create, 25), (Delete, 25)],
            Self::Insert => &[(Insert, 100)],
            // Create and Enqueue together balance Delete, so the queue stays short.
            Self::Clickhouse => &[
                (GetMetadata, 24),
                (WatchLog, 8),
                (WatchQueue, 12),
                (ListParts, 11),
                (MovePointer, 8),
                (Enqueue, 4),
                (CommitPart, 6),
                (ExistsHost, 9),
                (WatchNextEntry, 4),
                (Delete, 9),
                (Create, 5),
            ],
        }
    }
}

/// What the connections of one run share.
pub struct Scene {
    pub workload: Workload,
    pub root: String,
    pub value_bytes: usize,
}

impl Scene {
    /// Creates the nodes that belong to no single connection.
    pub fn prepare(&self, pipeline: &mut Pipeline, connections: usize) {
        let root = &self.root;
        pipeline.create(root, 0);
        match self.workload {
            Workload::Create | Workload::Insert => {}
            Workload::Mixed | Workload::Churn => {
                tree::create_list(pipeline, root, self.value_bytes)
            }
            Workload::Clickhouse => {
                for folder in ["clickhouse", "clickhouse/tables", "clickhouse/tables/shard_01"] {
                    pipeline.create(format_args!("{root}/{folder}"), 0);
                }
                for table in (0..connections).step_by(2).map(|first| self.table(first)) {
                    pipeline.create(&table, 0);
                    for node in ["metadata", "log", "replicas"] {
                        pipeline.create(format_args!("{table}/{node}"), self.value_bytes);
                    }
                }
            }
        }
    }

    /// Connections pair up as the two replicas of a table.
    fn table(&self, connection: usize) -> String {
        format!("{}/clickhouse/tables/shard_01/events_{:04}", self.root, connection / 2)
    }
}

impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
