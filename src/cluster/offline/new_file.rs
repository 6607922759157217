//! A file that only its owner can read, and that appears whole or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;
use tempfile::{NamedTempFile, TempPath};

use super::Error;

/// One large flush at the end would hold up a log on the same disk.
const UNSYNCED_BYTES_MAX: usize = 1 << 20;

pub struct NewFile {
    file: File,
    /// Mostly `None`: a draft with no name leaves nothing behind, however the process ends.
    draft: Option<TempPath>,
    path: PathBuf,
    unsynced_bytes: usize,
}

impl NewFile {
    /// Refuses a name that is taken, now or at the commit.
    pub fn create(path: &Path) -> Result<Self, Error> {
        if path.symlink_metadata().is_ok() {
            return Err(Error::Exists(path.to_owned()));
        }
        let (file, draft) = open_draft(directory_of(path)).map_err(Error::write(path))?;
        Ok(Self { file, draft, path: path.to_owned(), unsynced_bytes: 0 })
    }

    /// Durable on return.
    pub fn commit(self) -> Result<(), Error> {
        let Self { file, draft, path, .. } = self;
        let place = || {
            file.sync_all()?;
            if let Some(draft) = draft {
                draft.persist_noclobber(&path)?;
            } else {
                let nameless = format!("/proc/self/fd/{}", file.as_raw_fd());
                rustix::fs::linkat(CWD, nameless, CWD, &path, AtFlags::SYMLINK_FOLLOW)?;
            }
            File::open(directory_of(&path))?.sync_all()
        };
        place().map_err(Error::write(&path))
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced_bytes > UNSYNCED_BYTES_MAX {
            self.flush()?;
        }
        self.file.write(bytes).inspect(|written| self.unsynced_bytes += written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.unsynced_bytes = 0;
        self.file.sync_data()
    }
}

fn open_draft(directory: &Path) -> io::Result<(File, Option<TempPath>)> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    match rustix::fs::open(directory, flags, Mode::RUSR | Mode::WUSR) {
        // NFS, where many backups go, has no nameless files.
        Err(Errno::OPNOTSUPP) => {
            let (file, draft) = NamedTempFile::new_in(directory)?.into_parts();
            Ok((file, Some(draft)))
        }
        opened => Ok((opened?.into(), None)),
    }
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
