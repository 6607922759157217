//! One of ZooKeeper's files as a stream of records, decompressed and summed on the way.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;
use simd_adler32::Adler32;

use super::{Error, snappy};
use crate::limits::ENTRY_BYTES_MAX;
use crate::wire::{Malformed, Put, Reader};

/// What we could not replicate, we cannot import.
pub(super) const RECORD_BYTES_MAX: usize = ENTRY_BYTES_MAX;
/// Small enough to be still in the cache when it is parsed.
const CHUNK_BYTES: usize = 256 << 10;

const FORMAT_VERSION: i32 = 2;
pub(super) const HEADER_BYTES: usize = 16;

/// What a file starts with: a magic number, the format, and a database id that nothing reads.
pub(super) fn header(magic: [u8; 4]) -> Vec<u8> {
    let mut header = magic.to_vec();
    header.put_i32(FORMAT_VERSION);
    header.put_i64(-1);
    header
}

pub(super) struct Input {
    path: PathBuf,
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    /// The bytes of `buffer` before this are consumed.
    position: usize,
    /// The count and the sum of the bytes before `buffer`.
    passed: u64,
    passed_sum: Adler32,
}

impl Input {
    /// As in ZooKeeper, the extension says how the file is compressed.
    pub(super) fn open(path: &Path, progress: &ProgressBar) -> Result<Self, Error> {
        let file = File::open(path).map_err(Error::io("open", path))?;
        progress.reset();
        progress.set_length(file.metadata().map_err(Error::io("open", path))?.len());
        progress.set_message(path.file_name().unwrap_or_default().display().to_string());
        let file = BufReader::with_capacity(CHUNK_BYTES / 4, progress.wrap_read(file));
        let source: Box<dyn Read> = match path.extension().and_then(OsStr::to_str) {
            Some("gz") => Box::new(MultiGzDecoder::new(file)),
            Some("snappy") => Box::new(snappy::Decoder::new(file).map_err(blame(path, 0))?),
            _ => Box::new(file),
        };
        let (path, buffer) = (path.to_owned(), Vec::new());
        Ok(Self { path, source, buffer, position: 0, passed: 0, passed_sum: Adler32::new() })
    }

    pub(super) fn expect_header(&mut self, magic: [u8; 4], what: &str) -> Result<(), Error> {
        let found: [u8; HEADER_BYTES] = self.record(|reader| reader.array())?;
        if found[..8] != header(magic)[..8] {
            let cause = format!("it does not start like a ZooKeeper {what}");
            return Err(Error::Damaged { path: self.path.clone(), offset: 0, cause });
        }
        Ok(())
    }

    /// The unconsumed bytes: at least `len` of them, unless the file ends first.
    pub(super) fn peek(&mut self, len: usize) -> Result<&[u8], Error> {
        if self.unconsumed().len() < len {
            self.drop_consumed();
            let wanted = len.max(CHUNK_BYTES) - self.buffer.len();
            let read = self.source.by_ref().take(wanted as u64).read_to_end(&mut self.buffer);
            read.map_err(blame(&self.path, self.passed))?;
        }
        Ok(self.unconsumed())
    }

    pub(super) fn unconsumed(&self) -> &[u8] {
        &self.buffer[self.position..]
    }

    pub(super) fn consume(&mut self, len: usize) {
        self.position += len;
    }

    /// `parse` runs again on more bytes when it fails, so it must have no effect until it cannot.
    pub(super) fn record<T>(
        &mut self,
        mut parse: impl FnMut(&mut Reader<'_>) -> Result<T, Malformed>,
    ) -> Result<T, Error> {
        loop {
            let mut reader = Reader::new(self.unconsumed());
            let had = reader.rest().len();
            if let Ok(record) = parse(&mut reader) {
                self.position += had - reader.rest().len();
                return Ok(record);
            }
            if had >= RECORD_BYTES_MAX {
                let mib = RECORD_BYTES_MAX >> 20;
                return Err(self.damaged(format!("a record is garbled or over {mib} MiB long")));
            }
            if self.peek((2 * had + 1).min(RECORD_BYTES_MAX))?.len() == had {
                return Err(self.damaged("it is truncated, or a record's length is wrong"));
            }
        }
    }

    /// The Adler-32 of all that is consumed.
    pub(super) fn sum(&mut self) -> u32 {
        self.drop_consumed();
        self.passed_sum.finish()
    }

    fn drop_consumed(&mut self) {
        self.passed_sum.write(&self.buffer[..self.position]);
        self.passed += self.position as u64;
        self.buffer.drain(..self.position);
        self.position = 0;
    }

    /// Counts bytes after decompression.
    pub(super) fn offset(&self) -> u64 {
        self.passed + self.position as u64
    }

    pub(super) fn damaged(&self, cause: impl Display) -> Error {
        Error::Damaged { path: self.path.clone(), offset: self.offset(), cause: cause.to_string() }
    }
}

/// Tells the system's errors from a decompressor's.
fn blame(path: &Path, offset: u64) -> impl FnOnce(io::Error) -> Error {
    move |error| {
        let cause = match error.kind() {
            _ if error.raw_os_error().is_some() => return Error::io("read", path)(error),
            ErrorKind::UnexpectedEof => "it is truncated".to_owned(),
            _ => error.to_string(),
        };
        Error::Damaged { path: path.to_owned(), offset, cause }
    }
}
