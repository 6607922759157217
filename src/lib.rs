//! Ringkeeper, a replacement for Apache ZooKeeper. `ARCHITECTURE.md` is the map.

pub mod admin;
pub mod cli;
pub mod cluster;
pub mod config;
pub mod limits;
pub mod meters;
pub mod migrate;
pub mod node;
pub mod runtime;
pub mod shard;
pub mod state;
pub mod storage;
mod tls;
pub mod topology;
pub mod wire;
