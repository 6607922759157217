//! The stream format of snappy-java, which is not snappy's standard framing: a header, then raw
//! snappy blocks, each behind its length.

use std::io::{self, BufRead, Cursor, ErrorKind, Read};

pub(super) const MAGIC: [u8; 8] = *b"\x82SNAPPY\0";
/// The magic, a version, and the oldest version that can read the stream.
const HEADER_BYTES: usize = 16;
/// Far above the 32 KiB that ZooKeeper uses.
const BLOCK_BYTES_MAX: usize = 16 << 20;

pub(super) struct Decoder<R> {
    source: R,
    compressed: Vec<u8>,
    block: Cursor<Vec<u8>>,
}

impl<R: BufRead> Decoder<R> {
    pub(super) fn new(mut source: R) -> io::Result<Self> {
        let mut header = [0; HEADER_BYTES];
        source.read_exact(&mut header)?;
        if !header.starts_with(&MAGIC) {
            return Err(io::Error::new(ErrorKind::InvalidData, "it is not a snappy stream"));
        }
        Ok(Self { source, compressed: Vec::new(), block: Cursor::default() })
    }

    fn next_block(&mut self) -> io::Result<()> {
        let bounded = |len: usize| match len {
            ..=BLOCK_BYTES_MAX => Ok(len),
            _ => Err(io::Error::new(ErrorKind::InvalidData, "a snappy block is far too long")),
        };
        let invalid = |error| io::Error::new(ErrorKind::InvalidData, error);
        let mut len = [0; 4];
        self.source.read_exact(&mut len)?;
        self.compressed.resize(bounded(u32::from_be_bytes(len) as usize)?, 0);
        self.source.read_exact(&mut self.compressed)?;
        let block = self.block.get_mut();
        block.resize(bounded(snap::raw::decompress_len(&self.compressed).map_err(invalid)?)?, 0);
        snap::raw::Decoder::new().decompress(&self.compressed, block).map_err(invalid)?;
        self.block.set_position(0);
        Ok(())
    }
}

impl<R: BufRead> Read for Decoder<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() && !self.source.fill_buf()?.is_empty() {
            self.next_block()?;
        }
        self.block.read(out)
    }
}
