//! A way to open a node's files without changing them.
//!
//! Opening a log or snapshots tidies and writes. Tools run that very code, so that they find just
//! what a start would find, but on a disk that opens files only to read and discards all else.

use std::fs::{self, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, ready};

use crate::runtime::BoundSocket;
use crate::runtime::backend::{self, Acceptor, Backend, Disk, DiskFile, Socket};
use crate::runtime::fs::Access;

/// Runs `work` on this thread, where nothing that it does through this module reaches a disk.
pub fn without_writing<T>(work: impl Future<Output = T>) -> T {
    let _entered = backend::enter(Rc::new(Onlooker));
    let executor = tokio::runtime::Builder::new_current_thread().enable_time().build();
    tokio::task::LocalSet::new().block_on(&executor.expect("it needs no descriptor"), work)
}

/// A machine with no network, and a disk that takes no writes.
struct Onlooker;

impl Backend for Onlooker {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn unix_time_ms(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
    }

    fn random_seed(&self) -> [u8; 32] {
        rand::random()
    }

    fn timer(&self, deadline: Instant) -> LocalBoxFuture<'static, ()> {
        tokio::time::sleep_until(deadline.into()).boxed_local()
    }

    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        tokio::task::spawn_local(task);
    }

    fn slice_is_over(&self) -> bool {
        false
    }

    fn yield_now(&self) -> LocalBoxFuture<'static, ()> {
        tokio::task::yield_now().boxed_local()
    }

    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> LocalBoxFuture<'static, ()> {
        work();
        ready(()).boxed_local()
    }

    fn listen(&self, _: BoundSocket) -> Box<dyn Acceptor> {
        unreachable!("storage opens no port")
    }

    fn connect(&self, _: &str) -> LocalBoxFuture<'static, io::Result<Box<dyn Socket>>> {
        unreachable!("storage makes no connection")
    }

    fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(Self)
    }
}

impl Disk for Onlooker {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn DiskFile>> {
        let file = (access == Access::Read).then(|| fs::File::open(path)).transpose()?;
        Ok(Arc::new(Unchanging(file)))
    }

    /// Readers share the lock with each other, but not with a server. A copy may have none.
    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        let file = match fs::File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Some(Box::new(()))),
            opened => opened?,
        };
        match file.try_lock_shared() {
            Ok(()) => Ok(Some(Box::new(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn list(&self, path: &Path) -> io::Result<Vec<(String, u64)>> {
        let describe = |entry: fs::DirEntry| {
            Ok((entry.file_name().to_string_lossy().into_owned(), entry.metadata()?.len()))
        };
        match fs::read_dir(path) {
            // A start would have made it.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| describe(entry?)).collect(),
        }
    }

    fn create_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn remove(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn free_bytes(&self, _: &Path) -> io::Result<u64> {
        Ok(u64::MAX)
    }
}

/// A file that was opened to read, or else nothing at all.
struct Unchanging(Option<fs::File>);

impl DiskFile for Unchanging {
    fn read_at(&self, offset: u64, bytes: usize) -> io::Result<Vec<u8>> {
        self.0.as_ref().map_or(Ok(Vec::new()), |file| DiskFile::read_at(file, offset, bytes))
    }

    fn write_at(&self, _: u64, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
