//! Snapshots: each a file of opaque blocks, written once and made visible by a rename.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use tokio::sync::Mutex;

use super::directory::{number_in, numbered_name, rename_durably};
use super::error::During;
use super::frame::{self, Format, Frame, Kind, PREAMBLE_BYTES, Salt, Stored};
use super::scanner::Scanner;
use super::{DataDir, Error};
use crate::runtime;
use crate::runtime::fs::{self, Access, Buffer, File};

const FORMAT: Format = Format { magic: *b"RKSNAPS\0", version: 1 };
const EXTENSION: &str = "snapshot";
const DRAFT_SUFFIX: &str = ".tmp";

/// Each piece is small, and durable by itself, so that no write or flush holds up the log's.
const PIECE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SnapshotInfo {
    /// The last log entry that it covers.
    pub index: u64,
    /// The size of its file.
    pub bytes: u64,
}

#[derive(Clone)]
pub struct Snapshots(Rc<Inner>);

struct Inner {
    dir: DataDir,
    keep: usize,
    sizes: RefCell<BTreeMap<u64, u64>>,
    /// Held while a snapshot's name is used: glommio panics if a file vanishes as it is opened.
    names: Mutex<()>,
}

impl Snapshots {
    /// Removes what interrupted writes left behind. [`Self::trim`] will `keep` at least one.
    pub async fn open(dir: &DataDir, keep: usize) -> Result<Self, Error> {
        let directory = dir.snapshots_path();
        let mut sizes = BTreeMap::new();
        for (name, bytes) in fs::list(directory).await.during("list", directory)? {
            if let Some(index) = number_in(&name, EXTENSION) {
                sizes.insert(index, bytes);
            } else if name.ends_with(DRAFT_SUFFIX) {
                let path = directory.join(name);
                fs::remove(&path).await.during("remove", &path)?;
            }
        }
        let (dir, keep, sizes) = (dir.clone(), keep.max(1), RefCell::new(sizes));
        Ok(Self(Rc::new(Inner { dir, keep, sizes, names: Mutex::default() })))
    }

    /// Newest first.
    pub fn list(&self) -> Vec<SnapshotInfo> {
        let sizes = self.0.sizes.borrow();
        sizes.iter().rev().map(|(&index, &bytes)| SnapshotInfo { index, bytes }).collect()
    }

    /// Starts a snapshot. Once committed, it replaces any other of that index.
    pub async fn create(&self, index: u64) -> Result<SnapshotWriter, Error> {
        let name = format!("{index:020}.{:016x}{DRAFT_SUFFIX}", runtime::random::<u64>());
        let path = self.0.dir.snapshots_path().join(name);
        Ok(SnapshotWriter {
            file: File::open(&path, Access::Create).await.during("create", &path)?,
            snapshots: self.clone(),
            index,
            blocks: 0,
            unwritten: FORMAT.preamble().to_vec(),
            written: 0,
            committed: false,
        })
    }

    /// The reader goes on working if the snapshot is trimmed meanwhile.
    pub async fn read(&self, index: u64) -> Result<SnapshotReader, Error> {
        let path = self.path(index);
        let file = {
            let _names = self.0.names.lock().await;
            File::open(&path, Access::Read).await.during("open", &path)?
        };
        let mut scanner = Scanner::default();
        FORMAT.check(scanner.read(&file, 0, PREAMBLE_BYTES).await?, &path)?;
        Ok(SnapshotReader { file, scanner, index, blocks: 0, offset: PREAMBLE_BYTES as u64 })
    }

    /// Removes all but the newest snapshots.
    pub async fn trim(&self) -> Result<(), Error> {
        let _names = self.0.names.lock().await;
        for old in self.list().into_iter().skip(self.0.keep) {
            let path = self.path(old.index);
            self.0.sizes.borrow_mut().remove(&old.index);
            fs::remove(&path).await.during("remove", &path)?;
        }
        Ok(())
    }

    /// Takes a damaged snapshot off the list, and keeps its file for a person to look at.
    pub async fn set_aside(&self, index: u64) -> Result<(), Error> {
        let _names = self.0.names.lock().await;
        let path = self.path(index);
        self.0.sizes.borrow_mut().remove(&index);
        rename_durably(&path, &path.with_extension("damaged")).await
    }

    pub fn path(&self, index: u64) -> PathBuf {
        self.0.dir.snapshots_path().join(numbered_name(index, EXTENSION))
    }
}

/// A snapshot in the making. Dropping it, which is all that is left after an error, removes it.
pub struct SnapshotWriter {
    file: File,
    snapshots: Snapshots,
    index: u64,
    blocks: u64,
    unwritten: Vec<u8>,
    written: u64,
    committed: bool,
}

impl SnapshotWriter {
    /// A block holds at most `limits::ENTRY_BYTES_MAX`.
    pub async fn write_block(&mut self, block: &[u8]) -> Result<(), Error> {
        self.push(Kind::Block, block).await;
        self.blocks += 1;
        runtime::yield_if_needed().await;
        self.flush(self.unwritten.len() / PIECE_BYTES * PIECE_BYTES).await
    }

    /// The snapshot is durable and listed on return.
    pub async fn commit(mut self) -> Result<SnapshotInfo, Error> {
        self.push(Kind::End, &[]).await;
        self.flush(self.unwritten.len()).await?;
        let _names = self.snapshots.0.names.lock().await;
        rename_durably(self.file.path(), &self.snapshots.path(self.index)).await?;
        self.committed = true;
        self.snapshots.0.sizes.borrow_mut().insert(self.index, self.written);
        Ok(SnapshotInfo { index: self.index, bytes: self.written })
    }

    async fn push(&mut self, kind: Kind, payload: &[u8]) {
        let frame = Frame { kind, index: self.blocks, term: 0, payload };
        let start = self.unwritten.len();
        let salt = Salt::of(&[self.index, self.written + start as u64]);
        self.unwritten.resize(start + frame.bytes_max(true), 0);
        let bytes = frame.encode(salt, true, &mut self.unwritten[start..]).await;
        self.unwritten.truncate(start + bytes);
    }

    async fn flush(&mut self, bytes: usize) -> Result<(), Error> {
        for piece in self.unwritten[..bytes].chunks(PIECE_BYTES) {
            let mut buffer = Buffer::new(piece.len());
            buffer[..piece.len()].copy_from_slice(piece);
            buffer.pad_from(piece.len());
            let end = self.written + buffer.len() as u64;
            self.file.write_at(self.written, buffer).await.during("write", self.file.path())?;
            self.written = end;
        }
        self.unwritten.drain(..bytes);
        Ok(())
    }
}

impl Drop for SnapshotWriter {
    fn drop(&mut self) {
        if !self.committed {
            fs::discard(self.file.path().to_owned());
        }
    }
}

pub struct SnapshotReader {
    file: File,
    scanner: Scanner,
    index: u64,
    blocks: u64,
    offset: u64,
}

impl SnapshotReader {
    /// `None` only at the end marker, which proves that no block is missing.
    pub async fn next_block(&mut self) -> Result<Option<Vec<u8>>, Error> {
        runtime::yield_if_needed().await;
        let offset = self.offset;
        let damaged = |problem| Error::damaged(self.file.path(), offset, problem);
        let header = self.scanner.read(&self.file, offset, frame::HEADER_BYTES).await?;
        let claimed = Stored::claimed_bytes(header).unwrap_or(frame::HEADER_BYTES);
        let bytes = self.scanner.read(&self.file, offset, claimed).await?;
        if bytes.len() < claimed {
            return Err(damaged("the file ends before its end marker"));
        }
        let frame = Stored::decode(bytes, Salt::of(&[self.index, offset]))
            .ok_or_else(|| damaged("a block fails its checksum"))?;
        match frame.kind {
            Kind::End if frame.index == self.blocks => Ok(None),
            Kind::Block if frame.index == self.blocks => {
                let block =
                    frame.payload().ok_or_else(|| damaged("a block does not decompress"))?;
                self.blocks += 1;
                self.offset += claimed as u64;
                Ok(Some(block))
            }
            _ => Err(damaged("a block is out of place")),
        }
    }
}
