//! The data directory: its layout, its lock, and the small files that are replaced as a whole.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Error;
use super::error::During;
use super::frame::{self, Format, Frame, Kind, PREAMBLE_BYTES, Salt, Stored};
use crate::limits::ENTRY_BYTES_MAX;
use crate::runtime::fs::{self, Access, Buffer, File, Lock};
use crate::runtime::{now, sleep, unix_time_ms};

/// A killed process keeps its lock until the kernel has torn it down.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
pub(super) const LOG_KEY_NAME: &str = "log.key";
const LOCK_NAME: &str = "lock";
const LOCK_RETRY: Duration = Duration::from_millis(10);

const IDENTITY: SmallFile =
    SmallFile { name: "identity", format: Format { magic: *b"RKIDENT\0", version: 1 } };

/// A file of one frame, directly in the data directory.
pub(super) struct SmallFile {
    pub name: &'static str,
    pub format: Format,
}

/// A node's directories, locked for as long as this, its log or its snapshots are in use.
#[derive(Clone)]
pub struct DataDir(Rc<Inner>);

struct Inner {
    root: PathBuf,
    log: PathBuf,
    snapshots: PathBuf,
    log_in_use: Arc<Mutex<()>>,
    small_files: Mutex<()>,
    _locks: [Lock; 2],
}

impl DataDir {
    /// Creates what is missing, takes the locks and proves that files can be made.
    pub async fn open(data_dir: &Path, log_dir: Option<&Path>) -> Result<Self, Error> {
        Self::open_within(LOCK_PATIENCE, data_dir, log_dir).await
    }

    pub(super) async fn open_within(
        patience: Duration,
        root: &Path,
        log_dir: Option<&Path>,
    ) -> Result<Self, Error> {
        let log = log_dir.unwrap_or(root).join("log");
        let snapshots = root.join("snapshots");
        let locks = [lock(root, patience).await?, lock(&log, patience).await?];
        fs::create_directory(&snapshots).await.during("create the directory", &snapshots)?;
        for directory in [root, &log, &snapshots] {
            // The probe stays empty, so that a full disk can still be opened and tidied.
            let probe = directory.join("probe.tmp");
            File::open(&probe, Access::Create).await.during("write to", directory)?;
            fs::remove(&probe).await.during("write to", directory)?;
            // A killed process may have left renames unsynced, and we are about to rely on them.
            fs::sync_directory(directory).await.during("sync", directory)?;
        }
        Ok(Self(Rc::new(Inner {
            root: root.to_owned(),
            log,
            snapshots,
            log_in_use: Arc::default(),
            small_files: Mutex::default(),
            _locks: locks,
        })))
    }

    pub fn path(&self) -> &Path {
        &self.0.root
    }

    /// Where the log's segments are.
    pub fn log_path(&self) -> &Path {
        &self.0.log
    }

    pub fn snapshots_path(&self) -> &Path {
        &self.0.snapshots
    }

    pub async fn load_identity(&self) -> Result<Option<Vec<u8>>, Error> {
        self.load(&IDENTITY).await
    }

    /// Durable on return. A crash leaves the old identity or the new.
    pub async fn save_identity(&self, identity: &[u8]) -> Result<(), Error> {
        self.save(&IDENTITY, identity).await
    }

    /// Moves the identity, the log and the snapshots into a new folder, and returns it. With a
    /// `log_dir`, the log goes to a folder of the same name there. `successor` runs once the old
    /// identity has gone, before anything else has.
    pub async fn set_aside<E: From<Error>>(
        &self,
        successor: impl AsyncFnOnce() -> Result<(), E>,
    ) -> Result<PathBuf, E> {
        let _closed = self.claim_log().await;
        let folder = format!("aside-{}", unix_time_ms());
        let kept = self.path().join(&folder);
        move_files(self.path(), &kept, |name| name == IDENTITY.name).await?;
        successor().await?;
        let kept_log = self.log_path().with_file_name(&folder).join("log");
        move_files(self.log_path(), &kept_log, |name| name != LOCK_NAME).await?;
        move_files(self.path(), &kept, |name| name == LOG_KEY_NAME).await?;
        move_files(self.snapshots_path(), &kept.join("snapshots"), |_| true).await?;
        Ok(kept)
    }

    /// Waits until a log that was opened here before has finished its last write.
    pub(super) async fn claim_log(&self) -> OwnedMutexGuard<()> {
        self.0.log_in_use.clone().lock_owned().await
    }

    pub(super) async fn load(&self, small: &SmallFile) -> Result<Option<Vec<u8>>, Error> {
        let path = self.path().join(small.name);
        let file = match File::open(&path, Access::Read).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.during("open", &path)?,
        };
        let mut bytes = Vec::new();
        let bytes_max = PREAMBLE_BYTES + frame::HEADER_BYTES + ENTRY_BYTES_MAX;
        file.read_at(0, bytes_max, &mut bytes).await.during("read", &path)?;
        small.format.check(&bytes, &path)?;
        match Stored::decode(&bytes[PREAMBLE_BYTES..], Salt::of(&[])).and_then(|it| it.payload()) {
            None => Err(Error::damaged(&path, PREAMBLE_BYTES as u64, "it fails its checksum")),
            content => Ok(content),
        }
    }

    pub(super) async fn save(&self, small: &SmallFile, content: &[u8]) -> Result<(), Error> {
        let frame = Frame { kind: Kind::Content, index: 0, term: 0, payload: content };
        let mut buffer = Buffer::new(PREAMBLE_BYTES + frame.bytes_max(false));
        buffer[..PREAMBLE_BYTES].copy_from_slice(&small.format.preamble());
        let bytes = frame.encode(Salt::of(&[]), false, &mut buffer[PREAMBLE_BYTES..]).await;
        buffer.pad_from(PREAMBLE_BYTES + bytes);

        let _alone = self.0.small_files.lock().await;
        let draft = self.path().join(format!("{}.tmp", small.name));
        let file = File::open(&draft, Access::Create).await.during("create", &draft)?;
        file.write_at(0, buffer).await.during("write", &draft)?;
        rename_durably(&draft, &self.path().join(small.name)).await
    }
}

async fn lock(directory: &Path, patience: Duration) -> Result<Lock, Error> {
    fs::create_directory(directory).await.during("create the directory", directory)?;
    let path = directory.join(LOCK_NAME);
    let deadline = now() + patience;
    loop {
        match Lock::try_acquire(&path).await.during("write to", directory)? {
            Some(lock) => return Ok(lock),
            None if now() >= deadline => return Err(Error::Locked { path: directory.to_owned() }),
            None => sleep(LOCK_RETRY).await,
        }
    }
}

async fn move_files(from: &Path, to: &Path, wanted: impl Fn(&str) -> bool) -> Result<(), Error> {
    fs::create_directory(to).await.during("create the directory", to)?;
    let files = fs::list(from).await.during("list", from)?;
    for (name, _) in files.iter().filter(|(name, _)| wanted(name)) {
        fs::rename(&from.join(name), &to.join(name)).await.during("move", &from.join(name))?;
    }
    fs::sync_directory(to).await.during("sync", to)?;
    fs::sync_directory(from).await.during("sync", from)
}

/// Renames within one directory.
pub(super) async fn rename_durably(from: &Path, to: &Path) -> Result<(), Error> {
    fs::rename(from, to).await.during("rename", from)?;
    let directory = to.parent().expect("a file is in a directory");
    fs::sync_directory(directory).await.during("sync", directory)
}

/// Names files so that they sort by number.
pub(super) fn numbered_name(number: u64, extension: &str) -> String {
    format!("{number:020}.{extension}")
}

/// The inverse of [`numbered_name`].
pub(super) fn number_in(name: &str, extension: &str) -> Option<u64> {
    let number = name.split_once('.')?.0.parse().ok()?;
    (numbered_name(number, extension) == name).then_some(number)
}
