//! The envelope of a backup: a preamble, numbered blocks and an end marker, all checksummed.
//! It is written and read in one pass, so it can go through a pipe.

use std::io::{self, Read};

use super::Error;
use super::frame::{Format, Frame, HEADER_BYTES, Kind, PREAMBLE_BYTES, Salt, Stored};

const FORMAT: Format = Format { magic: *b"RKBACKUP", version: 1 };

/// Callers put the name of the source in front.
#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error("is not a Ringkeeper backup; give a file that `ringkeeper backup` wrote")]
    Foreign,
    #[error("has format version {0}; run the release that wrote it, or a later one")]
    Version(u32),
    #[error("is damaged at offset {offset}: {problem}; use another backup")]
    Damaged { offset: u64, problem: &'static str },
}

/// The bytes of a backup that holds `blocks`, a piece for each. Not for a data core.
pub fn pack_backup(blocks: impl Iterator<Item = Vec<u8>>) -> impl Iterator<Item = Vec<u8>> {
    let contents = blocks.map(|block| (Kind::Block, block)).chain([(Kind::End, Vec::new())]);
    let mut offset = PREAMBLE_BYTES as u64;
    let frames = contents.zip(0..).map(move |((kind, payload), index)| {
        let frame = Frame { kind, index, term: 0, payload: &payload };
        let mut piece = vec![0; frame.bytes_max(true)];
        let bytes = frame.encode_at_once(Salt::of(&[offset]), true, &mut piece);
        piece.truncate(bytes);
        offset += piece.len() as u64;
        piece
    });
    std::iter::once(FORMAT.preamble().to_vec()).chain(frames)
}

pub struct BackupReader<R> {
    source: R,
    offset: u64,
    blocks: u64,
    buffer: Vec<u8>,
}

impl<R: Read> BackupReader<R> {
    pub fn new(source: R) -> Result<Self, BackupError> {
        let mut reader = Self { source, offset: 0, blocks: 0, buffer: Vec::new() };
        reader.fill_to(PREAMBLE_BYTES)?;
        match FORMAT.check(&reader.buffer, "".as_ref()) {
            Ok(()) => Ok(Self { offset: PREAMBLE_BYTES as u64, ..reader }),
            Err(Error::Version { version, .. }) => Err(BackupError::Version(version)),
            Err(_) => Err(BackupError::Foreign),
        }
    }

    /// How much has been read and found sound.
    pub fn bytes(&self) -> u64 {
        self.offset
    }

    /// `None` only at an end marker that nothing follows, which proves the backup whole.
    pub fn next_block(&mut self) -> Result<Option<Vec<u8>>, BackupError> {
        let offset = self.offset;
        let damaged = |problem| BackupError::Damaged { offset, problem };
        self.buffer.clear();
        self.fill_to(HEADER_BYTES)?;
        let claimed = Stored::claimed_bytes(&self.buffer).unwrap_or(HEADER_BYTES);
        if !self.fill_to(claimed)? {
            return Err(damaged("it is cut short"));
        }
        let frame = Stored::decode(&self.buffer, Salt::of(&[offset]))
            .ok_or(damaged("a block fails its checksum"))?;
        self.offset += claimed as u64;
        match (frame.kind, frame.index == self.blocks) {
            (Kind::Block, true) => {
                self.blocks += 1;
                frame.payload().map(Some).ok_or(damaged("a block does not decompress"))
            }
            (Kind::End, true) => match self.fill_to(claimed + 1)? {
                true => Err(damaged("it goes on after its end marker")),
                false => Ok(None),
            },
            _ => Err(damaged("a block is out of place")),
        }
    }

    /// Whether the source had that much. The buffer grows only with what really comes.
    fn fill_to(&mut self, bytes: usize) -> io::Result<bool> {
        let missing = bytes.saturating_sub(self.buffer.len());
        Ok((&mut self.source).take(missing as u64).read_to_end(&mut self.buffer)? == missing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpack(bytes: &[u8]) -> Result<Vec<Vec<u8>>, BackupError> {
        let mut reader = BackupReader::new(bytes)?;
        std::iter::from_fn(|| reader.next_block().transpose()).collect()
    }

    fn packed(blocks: &[Vec<u8>]) -> Vec<u8> {
        pack_backup(blocks.iter().cloned()).flatten().collect()
    }

    #[test]
    fn blocks_of_any_size_come_back() {
        let blocks = [vec![], vec![1], vec![2; 1000], vec![3; 3 << 20]];
        assert!(unpack(&packed(&blocks)).unwrap() == blocks);
    }

    #[test]
    fn any_cut_flip_or_surplus_is_found() {
        let whole = packed(&[vec![7; 300], b"plain".to_vec()]);
        for at in 0..whole.len() {
            assert!(unpack(&whole[..at]).is_err(), "cut at {at}");
            for bit in 0..8 {
                let mut flipped = whole.clone();
                flipped[at] ^= 1u8 << bit;
                assert!(unpack(&flipped).is_err(), "bit {bit} of byte {at}");
            }
        }
        assert!(unpack(&[&whole[..], b"\0"].concat()).is_err());
    }

    #[test]
    fn a_later_format_is_not_called_damage() {
        let later = Format { version: 2, ..FORMAT }.preamble();
        std::assert_matches!(unpack(&later).err(), Some(BackupError::Version(2)));
    }
}
