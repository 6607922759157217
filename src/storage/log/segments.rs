//! The segment files: made, zeroed and recycled in the background, ahead of the writer.
//!
//! Nothing is written to a segment until the file of the next one exists. So the last file is
//! always unused, and a log that has lost its newest segment cannot pass for a shorter one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{OwnedMutexGuard, oneshot};

use super::group::SegmentId;
use crate::runtime;
use crate::runtime::fs::{self, Access, Buffer, File, SECTOR_BYTES};
use crate::storage::directory::{SmallFile, number_in, numbered_name};
use crate::storage::error::During;
use crate::storage::frame::Format;
use crate::storage::{DataDir, Error};

pub const FIRST_NUMBER: u64 = 1;

/// Kept in the data directory, so that the loss of a separate log directory shows.
const KEY: SmallFile = SmallFile {
    name: crate::storage::directory::LOG_KEY_NAME,
    format: Format { magic: *b"RKLOGKY\0", version: 1 },
};
const EXTENSION: &str = "segment";

const SECTOR: u64 = SECTOR_BYTES as u64;
const SEGMENT_BYTES_MIN: u64 = 16 << 10;
/// Offsets in a segment have 32 bits, with room to spare for one oversized group.
const SEGMENT_BYTES_MAX: u64 = 1 << 30;
/// Segments double from this size after each start, so a quiet node writes few zeros.
const STARTING_BYTES: u64 = 256 << 10;
const SPARES_MAX: usize = 8;

const ZERO_PIECE_BYTES: u64 = 256 << 10;
/// At most 64 MB a second: virtual disks throttle bursts, and commits would wait with the zeros.
const ZERO_PAUSE_MIN: Duration = Duration::from_millis(4);
/// Zeroing pauses this many times as long as its last piece took, leaving the disk to commits.
const ZERO_PAUSE_FACTOR: u32 = 2;

pub struct Segments {
    dir: DataDir,
    key: u64,
    is_new: bool,
    segment_bytes: u64,
    /// The size of every file.
    sizes: RefCell<BTreeMap<u64, u64>>,
    /// Files that are no longer needed. They keep their old names until they are used again.
    spares: RefCell<Vec<u64>>,
    _claim: OwnedMutexGuard<()>,
}

/// A segment that is ready for its first group.
pub struct Blank {
    pub id: SegmentId,
    pub file: File,
    pub capacity: u64,
}

/// A segment that is being made ready.
pub struct Preparation {
    hurry: oneshot::Sender<()>,
    done: oneshot::Receiver<Result<Blank, Error>>,
}

impl Preparation {
    /// Takes the segment as far as it is zeroed. Writing past that is only a little slower.
    pub async fn finish(self) -> Result<Blank, Error> {
        drop(self.hurry);
        self.done.await.expect("a preparation runs to its end")
    }
}

impl Segments {
    pub async fn open(dir: &DataDir, segment_bytes: u64) -> Result<Rc<Self>, Error> {
        let claim = dir.claim_log().await;
        let files = fs::list(dir.log_path()).await.during("list", dir.log_path())?;
        let sizes: BTreeMap<u64, u64> = files
            .into_iter()
            .filter_map(|(name, bytes)| Some((number_in(&name, EXTENSION)?, bytes)))
            .collect();

        let bad_key = |problem| Error::damaged(&dir.path().join(KEY.name), 0, problem);
        // A log is made by writing one sector to its first segment, and then its key.
        let unborn = |(&number, &bytes)| number <= FIRST_NUMBER + 1 && bytes <= SECTOR;
        let key = match dir.load(&KEY).await? {
            Some(key) => Some(key.try_into().map_err(|_| bad_key("it has the wrong size"))?),
            None if sizes.iter().all(unborn) => None,
            None => return Err(bad_key("it is missing, but the log is not empty")),
        };
        Ok(Rc::new(Self {
            dir: dir.clone(),
            key: key.map_or_else(runtime::random, u64::from_le_bytes),
            is_new: key.is_none(),
            segment_bytes: segment_bytes.clamp(SEGMENT_BYTES_MIN, SEGMENT_BYTES_MAX) / SECTOR
                * SECTOR,
            sizes: RefCell::new(sizes),
            spares: RefCell::default(),
            _claim: claim,
        }))
    }

    /// Whether there was no log before this start.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    pub async fn save_key(&self) -> Result<(), Error> {
        self.dir.save(&KEY, &self.key.to_le_bytes()).await
    }

    pub fn id(&self, number: u64) -> SegmentId {
        SegmentId { key: self.key, number }
    }

    pub fn path(&self, number: u64) -> PathBuf {
        self.dir.log_path().join(numbered_name(number, EXTENSION))
    }

    /// The numbers of all files, rising.
    pub fn numbers(&self) -> Vec<u64> {
        self.sizes.borrow().keys().copied().collect()
    }

    pub fn exists(&self, number: u64) -> bool {
        self.sizes.borrow().contains_key(&number)
    }

    pub fn bytes_on_disk(&self) -> u64 {
        self.sizes.borrow().values().sum()
    }

    /// Notes that a file has been written up to `end`.
    pub fn written_to(&self, number: u64, end: u64) {
        let mut sizes = self.sizes.borrow_mut();
        let size = sizes.entry(number).or_default();
        *size = end.max(*size);
    }

    pub async fn open_file(&self, number: u64, access: Access) -> Result<File, Error> {
        let path = self.path(number);
        File::open(&path, access).await.during("open", &path)
    }

    /// The first segment of this start. It is emptied, as it may hold a torn group of its own
    /// number, whose sectors could otherwise combine with those of the next torn group.
    pub async fn restart_at(&self, number: u64) -> Result<Blank, Error> {
        let file = self.open_file(number, Access::Create).await?;
        file.sync().await.during("sync", file.path())?;
        self.sizes.borrow_mut().insert(number, 0);
        self.reserve(number + 1).await?;
        Ok(Blank { id: self.id(number), file, capacity: STARTING_BYTES.min(self.segment_bytes) })
    }

    /// Starts on the segment that follows the one of this `number` and `capacity`.
    pub fn prepare_after(self: &Rc<Self>, number: u64, capacity: u64) -> Preparation {
        let (hurry, hurried) = oneshot::channel();
        let (finish, done) = oneshot::channel();
        let segments = self.clone();
        runtime::spawn(async move {
            drop(finish.send(segments.prepare(number + 1, capacity * 2, hurried).await));
        });
        Preparation { hurry, done }
    }

    /// Gives up a segment that the log on disk no longer needs.
    pub fn retire(self: &Rc<Self>, number: u64, file: Option<File>) {
        let mut spares = self.spares.borrow_mut();
        let useful = self.segment_bytes / 2..=self.segment_bytes;
        if spares.len() < SPARES_MAX && useful.contains(&self.size(number)) {
            spares.push(number);
            return;
        }
        let segments = self.clone();
        runtime::spawn(async move {
            if let Err(error) = segments.remove(number, file).await {
                tracing::warn!("an old log segment stays until the next start: {error}");
            }
        });
    }

    fn size(&self, number: u64) -> u64 {
        self.sizes.borrow()[&number]
    }

    async fn remove(&self, number: u64, file: Option<File>) -> Result<(), Error> {
        let path = self.path(number);
        if let Some(file) = file {
            file.close().await;
        }
        fs::remove(&path).await.during("remove", &path)?;
        self.sizes.borrow_mut().remove(&number);
        Ok(())
    }

    /// Makes sure that a file of this number exists, durably: a spare, or else an empty one.
    async fn reserve(&self, number: u64) -> Result<(), Error> {
        if !self.exists(number) {
            let spare = self.spares.borrow_mut().pop();
            let mut bytes = 0;
            if let Some(spare) = spare {
                let from = self.path(spare);
                fs::rename(&from, &self.path(number)).await.during("rename", &from)?;
                bytes = self.sizes.borrow_mut().remove(&spare).expect("a spare has a size");
            } else {
                self.open_file(number, Access::Create).await?;
            }
            self.written_to(number, bytes);
        }
        fs::sync_directory(self.dir.log_path()).await.during("sync", self.dir.log_path())
    }

    async fn prepare(
        &self,
        number: u64,
        capacity: u64,
        hurried: oneshot::Receiver<()>,
    ) -> Result<Blank, Error> {
        self.reserve(number + 1).await?;
        let file = self.open_file(number, Access::Durable).await?;
        let capacity = capacity.max(self.size(number) / SECTOR * SECTOR).min(self.segment_bytes);
        // Zeros only make commits faster. If the disk is full, a commit will find that out.
        if let Err(error) = self.zero(number, capacity, hurried).await {
            tracing::warn!("a log segment will be used unprepared: {error}");
        }
        Ok(Blank { id: self.id(number), file, capacity })
    }

    /// Writes the rest of a file, so that commits to it change none of the file system's metadata.
    async fn zero(
        &self,
        number: u64,
        capacity: u64,
        mut hurried: oneshot::Receiver<()>,
    ) -> Result<(), Error> {
        let mut offset = self.size(number) / SECTOR * SECTOR;
        if offset >= capacity {
            return Ok(());
        }
        let file = self.open_file(number, Access::Write).await?;
        let mut pause = ZERO_PAUSE_MIN;
        while offset < capacity {
            if runtime::timeout(pause, &mut hurried).await.is_ok() {
                return Ok(());
            }
            let bytes = ZERO_PIECE_BYTES.min(capacity - offset);
            let zeros = Buffer::new(bytes as usize);

            let started = runtime::now();
            file.write_at(offset, zeros).await.during("write", file.path())?;
            pause = ZERO_PAUSE_MIN.max((runtime::now() - started) * ZERO_PAUSE_FACTOR);
            offset += bytes;
            self.written_to(number, offset);
        }
        file.sync().await.during("sync", file.path())
    }
}
