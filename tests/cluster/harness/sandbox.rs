//! What keeps tests that run at the same time apart.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::{process, thread};

use ringkeeper::config::Address;
use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit};

/// Starved nodes hold elections, so `--test-threads` alone does not decide how many run.
static TURNS: LazyLock<Semaphore> = LazyLock::new(|| {
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    Semaphore::new((cpus / 2).clamp(2, 4))
});

/// Below the kernel's ephemeral range, and above the ports of well-known servers.
static NEXT_PORT: AtomicU16 = AtomicU16::new(21_000);

/// A test's turn to run, its folder and its addresses.
pub struct Sandbox {
    folder: TempDir,
    _turn: SemaphorePermit<'static>,
}

impl Sandbox {
    pub async fn new() -> Self {
        let turn = TURNS.acquire().await.unwrap();
        // The system's temporary folder may be a tmpfs, which has no direct IO.
        Self { folder: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), _turn: turn }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// An address that nobody else has: the loopback host spells this process's id, which has at
    /// most 22 bits, and no port is handed out twice.
    pub fn address(&self) -> Address {
        let host = Ipv4Addr::from_bits(Ipv4Addr::new(127, 64, 0, 0).to_bits() | process::id());
        SocketAddr::from((host, NEXT_PORT.fetch_add(1, Ordering::Relaxed))).into()
    }
}
