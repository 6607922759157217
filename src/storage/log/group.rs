//! A group is one durable write: a header, frames, and zeros to the end of the sector.

use std::path::Path;

use bytes::{Buf, BufMut};

use super::summary::Change;
use crate::limits::ENTRY_BYTES_MAX;
use crate::runtime;
use crate::runtime::fs::{Buffer, SECTOR_BYTES};
use crate::storage::Error;
use crate::storage::frame::{Format, PREAMBLE_BYTES, Salt, Stored};

const FORMAT: Format = Format { magic: *b"RKGROUP\0", version: 1 };
pub const HEADER_BYTES: usize = PREAMBLE_BYTES + 40;
const CHECKED_BYTES: usize = HEADER_BYTES - 4;

/// Room for the largest entry after a segment's head.
const GROUP_BYTES_MAX: usize = 3 * ENTRY_BYTES_MAX;

/// One use of a segment file. What a recycled file still holds has an earlier number, and a
/// client cannot plant a look-alike in a payload without knowing the log's random key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SegmentId {
    pub key: u64,
    pub number: u64,
}

impl SegmentId {
    pub fn salt(self, offset: u32) -> Salt {
        Salt::of(&[self.key, self.number, offset.into()])
    }
}

/// Where a frame is in its segment.
#[derive(Clone, Copy)]
pub struct Slot {
    pub offset: u32,
    pub bytes: u32,
}

#[derive(Clone, Copy)]
pub struct Header {
    pub segment: SegmentId,
    pub offset: u32,
    /// Of the header and the frames.
    pub bytes: u32,
    /// The first segment that recovery needs.
    pub oldest_segment: u64,
    /// Where the groups of the segment before this one end.
    pub previous_end: u32,
}

impl Header {
    /// Where the next group starts.
    pub fn end(&self) -> u32 {
        self.offset + self.bytes.next_multiple_of(SECTOR_BYTES as u32)
    }

    /// The header that `bytes` start with, if it is sound and was written for this very place.
    pub fn decode(
        bytes: &[u8],
        segment: SegmentId,
        offset: u32,
        path: &Path,
    ) -> Result<Option<Self>, Error> {
        let Some(mut fields) = bytes.get(PREAMBLE_BYTES..HEADER_BYTES) else { return Ok(None) };
        let header = Self {
            segment: SegmentId { key: fields.get_u64_le(), number: fields.get_u64_le() },
            offset: fields.get_u32_le(),
            bytes: fields.get_u32_le(),
            oldest_segment: fields.get_u64_le(),
            previous_end: fields.get_u32_le(),
        };
        let sound = header.segment == segment
            && header.offset == offset
            && fields.get_u32_le() == crc32fast::hash(&bytes[..CHECKED_BYTES])
            && (HEADER_BYTES..=GROUP_BYTES_MAX).contains(&(header.bytes as usize));
        if !sound {
            return Ok(None);
        }
        FORMAT.check(bytes, path)?;
        Ok(Some(header))
    }

    fn encode(&self, out: &mut [u8]) {
        let (checked, mut checksum) = out.split_at_mut(CHECKED_BYTES);
        let mut fields = &mut *checked;
        fields.put_slice(&FORMAT.preamble());
        fields.put_u64_le(self.segment.key);
        fields.put_u64_le(self.segment.number);
        fields.put_u32_le(self.offset);
        fields.put_u32_le(self.bytes);
        fields.put_u64_le(self.oldest_segment);
        fields.put_u32_le(self.previous_end);
        checksum.put_u32_le(crc32fast::hash(checked));
    }
}

/// Makes the group of `changes`, sets the header's size and appends each change's place to `slots`.
pub async fn encode(
    header: &mut Header,
    changes: &[Change],
    compress: bool,
    slots: &mut Vec<Slot>,
) -> Buffer {
    let room: usize = changes.iter().map(|change| change.frame().bytes_max(compress)).sum();
    let mut buffer = Buffer::new(HEADER_BYTES + room);
    let mut used = HEADER_BYTES;
    for change in changes {
        if compress {
            runtime::yield_if_needed().await;
        }
        let offset = header.offset + used as u32;
        let salt = header.segment.salt(offset);
        let bytes = change.frame().encode(salt, compress, &mut buffer[used..]).await;
        slots.push(Slot { offset, bytes: bytes as u32 });
        used += bytes;
    }
    header.bytes = used as u32;
    header.encode(&mut buffer);
    buffer.pad_from(used);
    buffer
}

/// The changes of the group in `bytes`, or the offset of the first frame that is not sound.
pub fn decode(header: &Header, bytes: &[u8]) -> Result<Vec<(Change, Slot)>, u32> {
    let mut changes = Vec::new();
    let mut used = HEADER_BYTES;
    while used < header.bytes as usize {
        let offset = header.offset + used as u32;
        let frame = Stored::decode(&bytes[used..], header.segment.salt(offset)).ok_or(offset)?;
        let slot = Slot { offset, bytes: frame.bytes() as u32 };
        changes.push((Change::outline(&frame).ok_or(offset)?, slot));
        used += frame.bytes();
    }
    Ok(changes)
}
