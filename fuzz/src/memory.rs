//! A machine in memory: one disk, one socket, and a clock that stands still.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::future::{pending, ready};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};
use std::time::Instant;

use futures_executor::{LocalPool, LocalSpawner};
use futures_util::future::LocalBoxFuture;
use futures_util::task::LocalSpawnExt;
use ringkeeper::runtime::BoundSocket;
use ringkeeper::runtime::backend::{self, Acceptor, Backend, Disk, DiskFile, Socket};
use ringkeeper::runtime::fs::Access;

pub struct Machine {
    pub disk: Arc<Files>,
    /// What the next connection reads before its end, piece by piece.
    pub arriving: RefCell<VecDeque<VecDeque<u8>>>,
    draws: Cell<u8>,
    started: Instant,
    spawner: LocalSpawner,
}

/// Runs `test` on a new machine.
pub fn run(test: impl AsyncFnOnce(&Machine)) {
    let mut pool = LocalPool::new();
    let (disk, arriving, draws) = Default::default();
    let (started, spawner) = (Instant::now(), pool.spawner());
    let machine = Rc::new(Machine { disk, arriving, draws, started, spawner });
    let _entered = backend::enter(machine.clone());
    pool.run_until(test(&machine));
    drop(pool);
}

impl Backend for Machine {
    fn now(&self) -> Instant {
        self.started
    }

    fn unix_time_ms(&self) -> i64 {
        0
    }

    fn random_seed(&self) -> [u8; 32] {
        self.draws.update(|draws| draws.wrapping_add(1));
        [self.draws.get(); 32]
    }

    fn timer(&self, _: Instant) -> LocalBoxFuture<'static, ()> {
        Box::pin(pending())
    }

    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        self.spawner.spawn_local(task).unwrap();
    }

    fn slice_is_over(&self) -> bool {
        false
    }

    fn yield_now(&self) -> LocalBoxFuture<'static, ()> {
        Box::pin(self.spawner.spawn_local_with_handle(ready(())).unwrap())
    }

    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> LocalBoxFuture<'static, ()> {
        work();
        Box::pin(ready(()))
    }

    fn listen(&self, _: BoundSocket) -> Box<dyn Acceptor> {
        unreachable!("no target listens")
    }

    fn connect(&self, _: &str) -> LocalBoxFuture<'static, io::Result<Box<dyn Socket>>> {
        Box::pin(ready(Ok(Box::new(Pieces(self.arriving.take())) as Box<dyn Socket>)))
    }

    fn disk(&self) -> Arc<dyn Disk> {
        self.disk.clone()
    }
}

struct Pieces(VecDeque<VecDeque<u8>>);

impl Socket for Pieces {
    fn poll_read(&mut self, _: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        while self.0.pop_front_if(|piece| piece.is_empty()).is_some() {}
        Poll::Ready(self.0.front_mut().map_or(Ok(0), |piece| piece.read(buffer)))
    }

    fn poll_write(&mut self, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_close(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[derive(Default)]
pub struct Files(Mutex<BTreeMap<PathBuf, Arc<File>>>);

#[derive(Default)]
pub struct File(Mutex<Vec<u8>>);

impl Files {
    pub fn all(&self) -> MutexGuard<'_, BTreeMap<PathBuf, Arc<File>>> {
        self.0.lock().unwrap()
    }

    /// Makes the file if it is missing.
    pub fn file(&self, path: &Path) -> Arc<File> {
        self.all().entry(path.into()).or_default().clone()
    }
}

impl File {
    pub fn bytes(&self) -> MutexGuard<'_, Vec<u8>> {
        self.0.lock().unwrap()
    }
}

impl Disk for Files {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn DiskFile>> {
        if access == Access::Create {
            self.file(path).bytes().clear();
        }
        Ok(self.all().get(path).ok_or(ErrorKind::NotFound)?.clone())
    }

    fn try_lock(&self, _: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        Ok(Some(Box::new(())))
    }

    fn create_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<(String, u64)>> {
        let entry = |(path, file): (&PathBuf, &Arc<File>)| {
            let name = path.file_name().filter(|_| path.parent() == Some(directory))?;
            Some((name.to_str()?.to_owned(), file.bytes().len() as u64))
        };
        Ok(self.all().iter().filter_map(entry).collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let file = self.all().remove(from).ok_or(ErrorKind::NotFound)?;
        self.all().insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.all().remove(path).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn free_bytes(&self, _: &Path) -> io::Result<u64> {
        Ok(u64::MAX)
    }
}

impl DiskFile for File {
    fn read_at(&self, offset: u64, bytes: usize) -> io::Result<Vec<u8>> {
        let held = self.bytes();
        let rest = held.get(offset as usize..).unwrap_or_default();
        Ok(rest[..bytes.min(rest.len())].to_vec())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (mut held, start) = (self.bytes(), offset as usize);
        if let Some(missing) = (start + bytes.len()).checked_sub(held.len()) {
            held.extend_from_slice(&vec![0; missing]);
        }
        held[start..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
