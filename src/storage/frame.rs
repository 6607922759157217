//! The two pieces that every file is made of: a preamble, and checksummed frames.

use std::path::Path;

use bytes::{Buf, BufMut};
use crc32fast::Hasher;
use futures_util::FutureExt;
use lz4_flex::block as lz4;

use super::Error;
use crate::limits::ENTRY_BYTES_MAX;
use crate::runtime;

pub const PREAMBLE_BYTES: usize = 16;
pub const HEADER_BYTES: usize = 25;

const CHECKSUM_BYTES: usize = 4;
const LENGTH_BYTES: usize = 4;
const COMPRESSED: u8 = 0x80;

/// Larger payloads are stored as they are: LZ4 cannot pause, and the core has other work.
const COMPRESSIBLE_BYTES_MAX: usize = 2 << 20;
const COPY_PIECE_BYTES: usize = 256 << 10;

/// A kind of file, and the version of it that this release reads and writes.
pub struct Format {
    pub magic: [u8; 8],
    pub version: u32,
}

impl Format {
    pub fn preamble(&self) -> [u8; PREAMBLE_BYTES] {
        let mut preamble = [0; PREAMBLE_BYTES];
        let (fields, checksum) = preamble.split_at_mut(PREAMBLE_BYTES - CHECKSUM_BYTES);
        fields[..8].copy_from_slice(&self.magic);
        fields[8..].copy_from_slice(&self.version.to_le_bytes());
        checksum.copy_from_slice(&crc32fast::hash(fields).to_le_bytes());
        preamble
    }

    /// Checks the preamble that `bytes` start with. Its checksum tells a later version from damage.
    pub fn check(&self, bytes: &[u8], path: &Path) -> Result<(), Error> {
        let version = bytes.get(8..12).map_or(0, |mut field| field.get_u32_le());
        if !bytes.starts_with(&Self { magic: self.magic, version }.preamble()) {
            return Err(Error::damaged(path, 0, "it does not start with its magic number"));
        }
        if version != self.version {
            return Err(Error::Version { path: path.to_owned(), version });
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Entry = 1,
    Truncate = 2,
    Purge = 3,
    Vote = 4,
    Block = 5,
    End = 6,
    Content = 7,
}

impl Kind {
    const ALL: [Self; 7] = [
        Self::Entry,
        Self::Truncate,
        Self::Purge,
        Self::Vote,
        Self::Block,
        Self::End,
        Self::Content,
    ];
}

/// Starts a frame's checksum, so that the frame is valid only at the place it was written for.
#[derive(Clone, Copy)]
pub struct Salt(u32);

impl Salt {
    pub fn of(place: &[u64]) -> Self {
        let mut hasher = Hasher::new();
        place.iter().for_each(|word| hasher.update(&word.to_le_bytes()));
        Self(hasher.finalize())
    }
}

/// A frame to be written.
pub struct Frame<'a> {
    pub kind: Kind,
    pub index: u64,
    pub term: u64,
    pub payload: &'a [u8],
}

impl Frame<'_> {
    /// The room that [`Self::encode`] needs.
    pub fn bytes_max(&self, compress: bool) -> usize {
        if self.compresses(compress) {
            HEADER_BYTES + LENGTH_BYTES + lz4::get_maximum_output_size(self.payload.len())
        } else {
            HEADER_BYTES + self.payload.len()
        }
    }

    /// Writes the frame at the start of `out` and returns its size.
    pub async fn encode(&self, salt: Salt, compress: bool, out: &mut [u8]) -> usize {
        self.encode_pausing(salt, compress, out, runtime::yield_if_needed).await
    }

    /// The same, for a thread that is no core.
    pub fn encode_at_once(&self, salt: Salt, compress: bool, out: &mut [u8]) -> usize {
        self.encode_pausing(salt, compress, out, async || ())
            .now_or_never()
            .expect("it never waits")
    }

    async fn encode_pausing(
        &self,
        salt: Salt,
        compress: bool,
        out: &mut [u8],
        pause: impl AsyncFn(),
    ) -> usize {
        assert!(self.payload.len() <= ENTRY_BYTES_MAX);
        let (header, body) = out.split_at_mut(HEADER_BYTES);
        let compressed = self.compresses(compress).then(|| self.compress(body)).flatten();
        let body = &mut body[..compressed.unwrap_or(self.payload.len())];

        let (checksum, fields) = header.split_at_mut(CHECKSUM_BYTES);
        let mut cursor = &mut *fields;
        cursor.put_u32_le(body.len() as u32);
        cursor.put_u8(self.kind as u8 | if compressed.is_some() { COMPRESSED } else { 0 });
        cursor.put_u64_le(self.index);
        cursor.put_u64_le(self.term);

        let mut hasher = Hasher::new_with_initial(salt.0);
        hasher.update(fields);
        if compressed.is_some() {
            hasher.update(body);
        } else {
            let pieces = self.payload.chunks(COPY_PIECE_BYTES);
            for (from, to) in pieces.zip(body.chunks_mut(COPY_PIECE_BYTES)) {
                to.copy_from_slice(from);
                hasher.update(from);
                if from.len() == COPY_PIECE_BYTES {
                    pause().await;
                }
            }
        }
        checksum.copy_from_slice(&hasher.finalize().to_le_bytes());
        HEADER_BYTES + body.len()
    }

    fn compresses(&self, compress: bool) -> bool {
        compress && self.payload.len() <= COMPRESSIBLE_BYTES_MAX
    }

    /// The size of the compressed body, unless that saves nothing.
    fn compress(&self, mut body: &mut [u8]) -> Option<usize> {
        body.put_u32_le(self.payload.len() as u32);
        let block =
            lz4::compress_into(self.payload, body).expect("there is room for the worst case");
        Some(LENGTH_BYTES + block).filter(|&bytes| bytes < self.payload.len())
    }
}

/// A frame that was read and has passed its checksum.
pub struct Stored<'a> {
    pub kind: Kind,
    pub index: u64,
    pub term: u64,
    compressed: bool,
    body: &'a [u8],
}

impl<'a> Stored<'a> {
    /// The size of the frame that `header` starts, if that is a possible one.
    pub fn claimed_bytes(header: &[u8]) -> Option<usize> {
        let body = header.get(CHECKSUM_BYTES..HEADER_BYTES)?.get_u32_le() as usize;
        (body <= ENTRY_BYTES_MAX).then_some(HEADER_BYTES + body)
    }

    /// The frame that `bytes` start with, if it is whole and sound.
    pub fn decode(bytes: &'a [u8], salt: Salt) -> Option<Self> {
        let mut cursor = bytes.get(..Self::claimed_bytes(bytes)?)?;
        let checksum = cursor.get_u32_le();
        let mut hasher = Hasher::new_with_initial(salt.0);
        hasher.update(cursor);
        if hasher.finalize() != checksum {
            return None;
        }
        cursor.advance(LENGTH_BYTES);
        let tag = cursor.get_u8();
        Some(Self {
            kind: Kind::ALL.into_iter().find(|&kind| kind as u8 == tag & !COMPRESSED)?,
            compressed: tag & COMPRESSED != 0,
            index: cursor.get_u64_le(),
            term: cursor.get_u64_le(),
            body: cursor,
        })
    }

    pub fn bytes(&self) -> usize {
        HEADER_BYTES + self.body.len()
    }

    /// The payload where it lies, unless it is compressed.
    pub fn plain_payload(&self) -> Option<&'a [u8]> {
        (!self.compressed).then_some(self.body)
    }

    /// `None` if it does not decompress.
    pub fn payload(&self) -> Option<Vec<u8>> {
        if !self.compressed {
            return Some(self.body.to_vec());
        }
        let mut block = self.body;
        let bytes = block.try_get_u32_le().ok()? as usize;
        if bytes > COMPRESSIBLE_BYTES_MAX {
            return None;
        }
        lz4::decompress(block, bytes).ok().filter(|payload| payload.len() == bytes)
    }
}
