//! Shards joined to a real state by a Raft core of a few lines, under a clock that tests advance.

mod clickhouse;
mod hostile;
mod order;
mod pressure;
mod requests;
mod rig;
mod security;
mod sessions;
mod sockets;
mod watching;
mod words;
