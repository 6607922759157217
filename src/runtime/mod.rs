//! The seam between the server and the machine: cores, clock, randomness, sockets and files.
//!
//! Nothing outside this module names glommio, and nothing in it knows ZooKeeper or Raft. Each core
//! runs on a [`backend`].

pub mod backend;
mod disk;
mod epoll;
mod executor;
pub mod fs;
mod net;
mod pool;
mod ring;
#[cfg(test)]
mod tests;
mod time;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

pub use disk::create_directory_blocking;
pub use executor::{
    ExecutorOptions, StartError, block_on, blocking, give_way, is_crowded, spawn, start_core,
    yield_if_needed, yield_now,
};
pub use net::{BoundSocket, Listener, Stream};
pub use time::{Elapsed, Sleep, Timeout, now, sleep, sleep_until, timeout, unix_time_ms};

/// A value from a cryptographically secure generator.
pub fn random<T>() -> T
where
    rand::distr::StandardUniform: rand::distr::Distribution<T>,
{
    match backend::current() {
        None => rand::random(),
        Some(backend) => StdRng::from_seed(backend.random_seed()).random(),
    }
}
