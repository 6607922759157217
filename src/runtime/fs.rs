//! Files and directories. Data moves through the ring; the rest runs on the blocking thread.

use std::fs::{DirBuilder, TryLockError};
use std::io;
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use glommio::GlommioError;
use glommio::io::{BufferedFile, DmaBuffer, DmaFile, OpenOptions};

use super::blocking;

/// The unit of every write, on any device. A disk that offers 512-byte blocks usually rewrites
/// 4096 bytes to store one, so a smaller unit would put a write's neighbours at risk.
pub const SECTOR_BYTES: usize = 4096;

const READ_PIECE_BYTES: usize = 1 << 20;
const FILE_MODE: u32 = 0o600;
const DIRECTORY_MODE: u32 = 0o700;

/// Memory that can be written with direct IO. Its first content is arbitrary.
pub struct Buffer(DmaBuffer);

impl Buffer {
    /// At least `bytes`, and a whole number of sectors.
    pub fn new(bytes: usize) -> Self {
        Self(glommio::allocate_dma_buffer(bytes.max(1).next_multiple_of(SECTOR_BYTES)))
    }

    /// Keeps the first `bytes`, padded with zeros to the end of their last sector.
    pub fn pad_from(&mut self, bytes: usize) {
        self.0.trim_to_size(bytes.next_multiple_of(SECTOR_BYTES));
        self[bytes..].fill(0);
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.0.as_bytes_mut()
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

pub struct File {
    handle: Handle,
    path: PathBuf,
}

enum Handle {
    Direct(DmaFile),
    /// For file systems that refuse `O_DIRECT`.
    Buffered(BufferedFile),
}

impl File {
    pub async fn open(path: &Path, access: Access) -> io::Result<Self> {
        let durable = matches!(access, Access::Durable | Access::Create);
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(access != Access::Read)
            .create(access == Access::Create)
            .truncate(access == Access::Create)
            .custom_flags(if durable { libc::O_DSYNC } else { 0 })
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
        let written = match &self.handle {
            Handle::Direct(file) => file.write_at(buffer.0, offset).await,
            Handle::Buffered(file) => file.write_at(buffer.to_vec(), offset).await,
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
        }
        .map_err(cause)
    }

    /// Dropping closes too, but later. Whoever lets go of a removed file last pays for freeing its
    /// blocks, so closing first keeps that work off the executor.
    pub async fn close(self) -> io::Result<()> {
        match self.handle {
            Handle::Direct(file) => file.close().await,
            Handle::Buffered(file) => file.close().await,
        }
        .map_err(cause)
    }
}

/// An exclusive lock on a file, held until it is dropped or the process ends.
pub struct Lock {
    _file: std::fs::File,
}

impl Lock {
    /// Creates the file if need be. `None` while someone else holds it.
    pub async fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        on_path(path, |path| {
            let mut options = std::fs::OpenOptions::new();
            let file = options.write(true).create(true).mode(FILE_MODE).open(path)?;
            match file.try_lock() {
                Ok(()) => Ok(Some(Self { _file: file })),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        })
        .await
    }
}

/// Durably creates a directory and those of its ancestors that are missing.
pub async fn create_directory(path: &Path) -> io::Result<()> {
    on_path(path, |path| {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|ancestor| !ancestor.exists()).count();
        DirBuilder::new().recursive(true).mode(DIRECTORY_MODE).create(&path)?;
        path.ancestors().skip(1).take(missing).try_for_each(sync_path)
    })
    .await
}

/// Makes the creations, renames and removals in a directory durable.
pub async fn sync_directory(path: &Path) -> io::Result<()> {
    on_path(path, sync_path).await
}

/// The name and size of each file in a directory, in no particular order.
pub async fn list(path: &Path) -> io::Result<Vec<(String, u64)>> {
    on_path(path, |path| {
        let mut files = Vec::new();
        for entry in std::fs::read_dir(path)? {
            let entry = entry?;
            match entry.metadata() {
                Ok(metadata) => {
                    files.push((entry.file_name().to_string_lossy().into_owned(), metadata.len()));
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(files)
    })
    .await
}

pub async fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let to = to.to_owned();
    on_path(from, |from| std::fs::rename(from, to)).await
}

/// Removes a file, if it is there.
pub async fn remove(path: &Path) -> io::Result<()> {
    match on_path(path, |path| std::fs::remove_file(path)).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Removes a file soon, on a best effort. For destructors, which cannot wait and may run after
/// their executor has stopped.
pub fn discard(path: PathBuf) {
    drop(std::thread::Builder::new().spawn(move || std::fs::remove_file(path)));
}

async fn on_path<T: Send + 'static>(
    path: &Path,
    call: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let path = path.to_owned();
    blocking(move || call(&path)).await
}

fn sync_path(path: &Path) -> io::Result<()> {
    std::fs::File::open(path)?.sync_all()
}

/// The system's own error, without glommio's remarks: callers name the file themselves.
fn cause(error: GlommioError<()>) -> io::Error {
    match error {
        GlommioError::EnhancedIoError { source, .. } => source,
        other => other.into(),
    }
}
