//! File calls that block, and so run off the cores.

use std::fs::{self, DirBuilder, OpenOptions, TryLockError};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use super::fs::{Access, Buffer, SECTOR_BYTES};

const FILE_MODE: u32 = 0o600;
const DIRECTORY_MODE: u32 = 0o700;

/// A file system. The functions of [`super::fs`] say what each call promises.
pub trait Disk: Send + Sync {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn DiskFile>>;
    /// The lock lasts until the value is dropped.
    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Send + Sync>>>;
    fn create_directory(&self, path: &Path) -> io::Result<()>;
    fn sync_directory(&self, path: &Path) -> io::Result<()>;
    fn list(&self, path: &Path) -> io::Result<Vec<(String, u64)>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn free_bytes(&self, path: &Path) -> io::Result<u64>;
}

pub trait DiskFile: Send + Sync {
    /// Fewer than `bytes` only where the file ends.
    fn read_at(&self, offset: u64, bytes: usize) -> io::Result<Vec<u8>>;
    /// `bytes` is a [`Buffer`].
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;

    /// `None` for a file that the kernel does not know.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

/// [`super::fs::create_directory`] for a thread that is no core.
pub fn create_directory_blocking(path: &Path) -> io::Result<()> {
    System.create_directory(path)
}

/// The kernel's file systems.
pub(super) struct System;

impl Disk for System {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn DiskFile>> {
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(access != Access::Read)
            .create(access == Access::Create)
            .truncate(access == Access::Create)
            .mode(FILE_MODE);
        let file = match options.custom_flags(access.flags() | libc::O_DIRECT).open(path) {
            // Some file systems have no direct IO.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                options.custom_flags(access.flags()).open(path)
            }
            opened => opened,
        }?;
        Ok(Arc::new(file))
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        let file = OpenOptions::new().write(true).create(true).mode(FILE_MODE).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|ancestor| !ancestor.exists()).count();
        DirBuilder::new().recursive(true).mode(DIRECTORY_MODE).create(&path)?;
        path.ancestors().skip(1).take(missing).try_for_each(|parent| self.sync_directory(parent))
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    fn list(&self, path: &Path) -> io::Result<Vec<(String, u64)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(path)? {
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
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn free_bytes(&self, path: &Path) -> io::Result<u64> {
        let figures = rustix::fs::statvfs(path)?;
        Ok(figures.f_bavail.saturating_mul(figures.f_frsize))
    }
}

impl DiskFile for fs::File {
    fn read_at(&self, offset: u64, bytes: usize) -> io::Result<Vec<u8>> {
        let wanted = self.metadata()?.len().saturating_sub(offset).min(bytes as u64) as usize;
        let skip = offset as usize % SECTOR_BYTES;
        let (start, mut buffer, mut filled) = (offset - skip as u64, Buffer::new(skip + wanted), 0);
        while wanted > 0 && filled < skip + wanted {
            match FileExt::read_at(self, &mut buffer[filled..], start + filled as u64)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => filled += count,
            }
        }
        Ok(buffer[skip..skip + wanted].to_vec())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.as_fd())
    }
}
