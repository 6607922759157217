//! Files and directories. On io_uring writes go through the ring; all else is a blocking call
//! on another thread.

use std::io;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{Disk, DiskFile};
use super::{backend, blocking};

/// The unit of every write, on any device. A disk that offers 512-byte blocks usually rewrites
/// 4096 bytes to store one, so a smaller unit would put a write's neighbours at risk.
pub const SECTOR_BYTES: usize = 4096;

/// Memory that can be used for direct IO.
pub struct Buffer {
    /// Ends with the buffer. What comes before `start` only aligns it.
    memory: Vec<u8>,
    start: usize,
}

impl Buffer {
    /// Zeros: at least `bytes`, and a whole number of sectors.
    pub fn new(bytes: usize) -> Self {
        let bytes = bytes.max(1).next_multiple_of(SECTOR_BYTES);
        let mut memory: Vec<u8> = Vec::with_capacity(bytes + SECTOR_BYTES);
        let start = memory.as_ptr().align_offset(SECTOR_BYTES);
        memory.resize(start + bytes, 0);
        Self { memory, start }
    }

    /// Keeps the first `bytes`, padded with zeros to the end of their last sector.
    pub fn pad_from(&mut self, bytes: usize) {
        self.memory.truncate(self.start + bytes.next_multiple_of(SECTOR_BYTES));
        self[bytes..].fill(0);
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.start..]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..]
    }
}

/// What a file is opened for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Writes are durable after [`File::sync`].
    Write,
    /// Each write is durable when it completes.
    Durable,
    /// As `Durable`, on a file that is created or emptied.
    Create,
}

impl Access {
    pub fn is_durable(self) -> bool {
        matches!(self, Self::Durable | Self::Create)
    }

    pub(super) fn flags(self) -> i32 {
        if self.is_durable() { libc::O_DSYNC } else { 0 }
    }
}

pub struct File {
    handle: Arc<dyn DiskFile>,
    path: PathBuf,
}

impl File {
    pub async fn open(path: &Path, access: Access) -> io::Result<Self> {
        let handle = on_disk(path, move |disk, path| disk.open(path, access)).await?;
        Ok(Self { handle, path: path.to_owned() })
    }

    /// The name under which the file was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Appends `bytes` bytes from any `offset` to `out`, or fewer where the file ends.
    pub async fn read_at(&self, offset: u64, bytes: usize, out: &mut Vec<u8>) -> io::Result<()> {
        out.extend(on_file(&self.handle, move |file| file.read_at(offset, bytes)).await?);
        Ok(())
    }

    /// Writes all of `buffer` at a sector boundary.
    pub async fn write_at(&self, offset: u64, buffer: Buffer) -> io::Result<()> {
        assert!(offset.is_multiple_of(SECTOR_BYTES as u64));
        let written = backend::of_core().write(self.handle.clone(), offset, buffer);
        written.await
    }

    pub async fn sync(&self) -> io::Result<()> {
        on_file(&self.handle, |file| file.sync()).await
    }

    /// Whoever lets go of a removed file last pays for freeing its blocks. Unlike dropping, this
    /// keeps that work off the core.
    pub async fn close(self) {
        blocking(move || drop(self)).await;
    }
}

/// An exclusive lock on a file, held until it is dropped or the process ends.
pub struct Lock {
    _held: Box<dyn Send + Sync>,
}

impl Lock {
    /// Creates the file if need be. `None` while someone else holds it.
    pub async fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        let held = on_disk(path, |disk, path| disk.try_lock(path)).await?;
        Ok(held.map(|held| Self { _held: held }))
    }
}

/// Durably creates a directory and those of its ancestors that are missing.
pub async fn create_directory(path: &Path) -> io::Result<()> {
    on_disk(path, |disk, path| disk.create_directory(path)).await
}

/// Makes the creations, renames and removals in a directory durable.
pub async fn sync_directory(path: &Path) -> io::Result<()> {
    on_disk(path, |disk, path| disk.sync_directory(path)).await
}

/// The name and size of each file and directory in a directory, in no particular order.
pub async fn list(path: &Path) -> io::Result<Vec<(String, u64)>> {
    on_disk(path, |disk, path| disk.list(path)).await
}

/// Moves a file, or a directory with all that is in it, within one file system.
pub async fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let to = to.to_owned();
    on_disk(from, move |disk, from| disk.rename(from, &to)).await
}

/// Removes a file, if it is there.
pub async fn remove(path: &Path) -> io::Result<()> {
    match on_disk(path, |disk, path| disk.remove(path)).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// The room that an ordinary user has left on the file system that holds `path`.
pub async fn free_bytes(path: &Path) -> io::Result<u64> {
    on_disk(path, |disk, path| disk.free_bytes(path)).await
}

/// Removes a file soon, on a best effort. For destructors, which cannot wait and may run after
/// their executor has stopped.
pub fn discard(path: PathBuf) {
    if let Some(backend) = backend::current() {
        let disk = backend.disk();
        drop(backend.blocking(Box::new(move || drop(disk.remove(&path)))));
    }
}

async fn on_disk<T: Send + 'static>(
    path: &Path,
    call: impl FnOnce(&dyn Disk, &Path) -> T + Send + 'static,
) -> T {
    let (disk, path) = (backend::of_core().disk(), path.to_owned());
    blocking(move || call(&*disk, &path)).await
}

async fn on_file<T: Send + 'static>(
    file: &Arc<dyn DiskFile>,
    call: impl FnOnce(&dyn DiskFile) -> T + Send + 'static,
) -> T {
    let file = file.clone();
    blocking(move || call(&*file)).await
}
