//! Files and directories. On io_uring data moves through the ring; all else is a blocking call
//! on another thread.

use std::io;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glommio::GlommioError;
use glommio::io::{BufferedFile, DmaBuffer, DmaFile, OpenOptions};

use super::disk::{self, Disk, DiskFile, FILE_MODE};
use super::{backend, blocking};

/// The unit of every write, on any device. A disk that offers 512-byte blocks usually rewrites
/// 4096 bytes to store one, so a smaller unit would put a write's neighbours at risk.
pub const SECTOR_BYTES: usize = 4096;

const READ_PIECE_BYTES: usize = 1 << 20;

/// Memory that can be written with direct IO. Its first content is arbitrary.
pub struct Buffer(Memory);

enum Memory {
    Ring(DmaBuffer),
    Plain(Vec<u8>),
}

impl Buffer {
    /// At least `bytes`, and a whole number of sectors.
    pub fn new(bytes: usize) -> Self {
        let bytes = bytes.max(1).next_multiple_of(SECTOR_BYTES);
        Self(match backend::current() {
            None => Memory::Ring(glommio::allocate_dma_buffer(bytes)),
            Some(_) => Memory::Plain(vec![0; bytes]),
        })
    }

    /// Keeps the first `bytes`, padded with zeros to the end of their last sector.
    pub fn pad_from(&mut self, bytes: usize) {
        let padded = bytes.next_multiple_of(SECTOR_BYTES);
        match &mut self.0 {
            Memory::Ring(memory) => memory.trim_to_size(padded),
            Memory::Plain(memory) => memory.truncate(padded),
        }
        self[bytes..].fill(0);
    }

    fn into_vec(self) -> Vec<u8> {
        match self.0 {
            Memory::Ring(memory) => memory.as_bytes().to_vec(),
            Memory::Plain(memory) => memory,
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Memory::Ring(memory) => memory.as_bytes(),
            Memory::Plain(memory) => memory,
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Memory::Ring(memory) => memory.as_bytes_mut(),
            Memory::Plain(memory) => memory,
        }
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
    handle: Handle,
    path: PathBuf,
}

enum Handle {
    Direct(DmaFile),
    /// For file systems that refuse `O_DIRECT`.
    Buffered(BufferedFile),
    /// Without io_uring.
    Blocking(Arc<dyn DiskFile>),
}

impl File {
    pub async fn open(path: &Path, access: Access) -> io::Result<Self> {
        if backend::current().is_some() {
            let file = on_disk(path, move |disk, path| disk.open(path, access)).await?;
            return Ok(Self { handle: Handle::Blocking(file), path: path.to_owned() });
        }
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(access != Access::Read)
            .create(access == Access::Create)
            .truncate(access == Access::Create)
            .custom_flags(access.flags())
            .mode(FILE_MODE);
        let handle = match options.dma_open(path).await.map_err(cause) {
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                Handle::Buffered(options.buffered_open(path).await.map_err(cause)?)
            }
            opened => Handle::Direct(opened?),
        };
        Ok(Self { handle, path: path.to_owned() })
    }

    /// The name under which the file was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Appends `bytes` bytes from any `offset` to `out`, or fewer where the file ends.
    pub async fn read_at(&self, offset: u64, bytes: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let mut skip = offset as usize % SECTOR_BYTES;
        let mut position = offset - skip as u64;
        let mut left = skip + bytes;
        while left > skip {
            let asked = left.next_multiple_of(SECTOR_BYTES).min(READ_PIECE_BYTES);
            let piece = match &self.handle {
                Handle::Direct(file) => file.read_at_aligned(position, asked).await,
                Handle::Buffered(file) => file.read_at(position, asked).await,
                Handle::Blocking(file) => {
                    let piece = on_file(file, move |file| file.read_at(offset, bytes)).await?;
                    out.extend_from_slice(&piece);
                    break;
                }
            }
            .map_err(cause)?;
            out.extend_from_slice(piece.get(skip..left.min(piece.len())).unwrap_or_default());
            if piece.len() < asked {
                break;
            }
            (position, left, skip) = (position + asked as u64, left.saturating_sub(asked), 0);
        }
        Ok(())
    }

    /// Writes all of `buffer` at a sector boundary.
    pub async fn write_at(&self, offset: u64, buffer: Buffer) -> io::Result<()> {
        assert!(offset.is_multiple_of(SECTOR_BYTES as u64));
        let bytes = buffer.len();
        let written = match (&self.handle, buffer) {
            (Handle::Direct(file), Buffer(Memory::Ring(memory))) => {
                file.write_at(memory, offset).await
            }
            (Handle::Direct(_), _) => unreachable!("a buffer stays on the thread that made it"),
            (Handle::Buffered(file), buffer) => file.write_at(buffer.into_vec(), offset).await,
            (Handle::Blocking(file), buffer) => {
                let memory = buffer.into_vec();
                return on_file(file, move |file| file.write_at(offset, &memory)).await;
            }
        }
        .map_err(cause)?;
        if written < bytes {
            let message = format!("there was room for only {written} of {bytes} bytes");
            return Err(io::Error::new(io::ErrorKind::StorageFull, message));
        }
        Ok(())
    }

    pub async fn sync(&self) -> io::Result<()> {
        match &self.handle {
            Handle::Direct(file) => file.fdatasync().await,
            Handle::Buffered(file) => file.fdatasync().await,
            Handle::Blocking(file) => return on_file(file, |file| file.sync()).await,
        }
        .map_err(cause)
    }

    /// Dropping closes too, but later. Whoever lets go of a removed file last pays for freeing its
    /// blocks, so closing first keeps that work off the executor.
    pub async fn close(self) -> io::Result<()> {
        match self.handle {
            Handle::Direct(file) => file.close().await,
            Handle::Buffered(file) => file.close().await,
            Handle::Blocking(file) => {
                blocking(move || drop(file)).await;
                Ok(())
            }
        }
        .map_err(cause)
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
    let disk = current_disk();
    let remove = move || drop(disk.remove(&path));
    match backend::current() {
        None => drop(std::thread::Builder::new().spawn(remove)),
        Some(backend) => drop(backend.blocking(Box::new(remove))),
    }
}

fn current_disk() -> Arc<dyn Disk> {
    backend::current().map_or_else(|| Arc::new(disk::System) as _, |backend| backend.disk())
}

async fn on_disk<T: Send + 'static>(
    path: &Path,
    call: impl FnOnce(&dyn Disk, &Path) -> T + Send + 'static,
) -> T {
    let (disk, path) = (current_disk(), path.to_owned());
    blocking(move || call(&*disk, &path)).await
}

async fn on_file<T: Send + 'static>(
    file: &Arc<dyn DiskFile>,
    call: impl FnOnce(&dyn DiskFile) -> T + Send + 'static,
) -> T {
    let file = file.clone();
    blocking(move || call(&*file)).await
}

/// The system's own error, without glommio's remarks: callers name the file themselves.
fn cause(error: GlommioError<()>) -> io::Error {
    match error {
        GlommioError::EnhancedIoError { source, .. } => source,
        other => other.into(),
    }
}
