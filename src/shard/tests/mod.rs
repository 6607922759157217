//! Shards joined to a real state by a Raft core of a few lines, under a clock that tests advance.

mod clickhouse;
mod crowds;
mod hostile;
mod order;
mod overload;
mod pressure;
mod requests;
mod rig;
mod security;
mod sessions;
mod sockets;
mod watching;
mod words;
