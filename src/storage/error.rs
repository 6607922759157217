//! Failures of storage, each one message with the file, the cause and the cure.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {path:?}: {cause}; {}", cure(cause))]
    Io { action: &'static str, path: PathBuf, cause: Arc<io::Error> },

    #[error(
        "{path:?} is locked by another process; stop the server that uses it, \
         or give this one a directory of its own"
    )]
    Locked { path: PathBuf },

    #[error(
        "{path:?} is damaged at offset {offset}: {problem}; \
         restore this node's files from a backup, or refill it from the other members"
    )]
    Damaged { path: PathBuf, offset: u64, problem: &'static str },

    #[error(
        "{path:?} has format version {version}, which this release cannot read; \
         run the release that wrote it, or a later one"
    )]
    Version { path: PathBuf, version: u32 },
}

impl Error {
    /// Whether stored data is wrong or missing, rather than out of reach for now.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged { .. })
    }

    pub fn is_full(&self) -> bool {
        let full = [ErrorKind::StorageFull, ErrorKind::QuotaExceeded];
        matches!(self, Self::Io { cause, .. } if full.contains(&cause.kind()))
    }

    pub(super) fn damaged(path: &Path, offset: u64, problem: &'static str) -> Self {
        Self::Damaged { path: path.to_owned(), offset, problem }
    }
}

fn cure(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::PermissionDenied => {
            "give this user write access, or choose another data_dir or log_dir"
        }
        ErrorKind::ReadOnlyFilesystem => {
            "mount the file system writable, or choose another data_dir or log_dir"
        }
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space on that file system",
        ErrorKind::NotADirectory | ErrorKind::AlreadyExists | ErrorKind::NotFound => {
            "check that data_dir and log_dir name directories that only this server changes"
        }
        _ if cause.raw_os_error() == Some(libc::EMFILE) => "raise the limit on open files",
        _ => "check the disk and the kernel's log",
    }
}

/// Says what was being done when the system refused.
pub(super) trait During<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T, Error>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { action, path: path.to_owned(), cause: Arc::new(cause) })
    }
}
