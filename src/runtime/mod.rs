//! The seam between the server and the machine: cores, clock, randomness, sockets and files.
//!
//! Nothing outside this module names glommio, and nothing in it knows ZooKeeper or Raft.

mod executor;
pub mod fs;
mod net;
mod time;

pub use executor::{
    ExecutorOptions, StartError, block_on, blocking, spawn, start_core, yield_if_needed, yield_now,
};
pub use net::{BoundSocket, Listener, Stream};
pub use time::{Elapsed, Sleep, Timeout, now, sleep, sleep_until, timeout, unix_time_ms};

/// A value from a cryptographically secure generator.
pub fn random<T>() -> T
where
    rand::distr::StandardUniform: rand::distr::Distribution<T>,
{
    rand::random()
}
