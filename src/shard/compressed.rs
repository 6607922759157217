//! ClickHouse's compressed stream: LZ4 blocks, each under a CityHash128 checksum.
//!
//! A block is the checksum, a method byte, its size from that byte on, its size when expanded,
//! and the payload. Numbers are little-endian. Blocks and frames need not line up.

use lz4_flex::block;

use crate::limits::COMPRESSED_BLOCK_BYTES_MAX;

const CHECKSUM_BYTES: usize = 16;
const HEADER_BYTES: usize = 9;
const METHOD_LZ4: u8 = 0x82;

/// ClickHouse ends a block after this many bytes, and so do we.
const BLOCK_BYTES_TARGET: usize = 1 << 20;
/// LZ4 cannot expand its input further.
const RATIO_MAX: usize = 255;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BlockError {
    #[error("a compressed block uses method {0:#04x}, not LZ4")]
    Method(u8),
    #[error("a compressed block's size is impossible, or over {COMPRESSED_BLOCK_BYTES_MAX} bytes")]
    Size,
    #[error("a compressed block is damaged")]
    Damaged,
}

/// ClickHouse writes the hash's first word, then its second. The crate has the first on top.
fn checksum(block: &[u8]) -> [u8; CHECKSUM_BYTES] {
    cityhash_rs::cityhash_102_128(block).rotate_left(64).to_le_bytes()
}

pub fn compress(plain: &[u8], out: &mut Vec<u8>) {
    for chunk in plain.chunks(BLOCK_BYTES_TARGET) {
        let start = out.len();
        let room = block::get_maximum_output_size(chunk.len());
        out.resize(start + CHECKSUM_BYTES + HEADER_BYTES + room, 0);
        let (sum, body) = out[start..].split_at_mut(CHECKSUM_BYTES);
        let size = HEADER_BYTES
            + block::compress_into(chunk, &mut body[HEADER_BYTES..]).expect("room for any input");
        body[0] = METHOD_LZ4;
        body[1..5].copy_from_slice(&(size as u32).to_le_bytes());
        body[5..9].copy_from_slice(&(chunk.len() as u32).to_le_bytes());
        sum.copy_from_slice(&checksum(&body[..size]));
        out.truncate(start + CHECKSUM_BYTES + size);
    }
}

/// The length that the first block of `stream` claims, once its header is there.
pub fn stated_len(stream: &[u8]) -> Option<usize> {
    let size = stream.get(CHECKSUM_BYTES + 1..)?.first_chunk()?;
    Some(CHECKSUM_BYTES + (u32::from_le_bytes(*size) as usize).min(COMPRESSED_BLOCK_BYTES_MAX))
}

/// Expands the first block of `stream` onto `out` and returns its length, once it is all there.
pub fn expand(stream: &[u8], out: &mut Vec<u8>) -> Result<Option<usize>, BlockError> {
    let Some((sum, body)) = stream.split_first_chunk::<CHECKSUM_BYTES>() else { return Ok(None) };
    let Some(&[method, a, b, c, d, e, f, g, h]) = body.first_chunk() else { return Ok(None) };
    let size = u32::from_le_bytes([a, b, c, d]) as usize;
    let plain_size = u32::from_le_bytes([e, f, g, h]) as usize;
    if method != METHOD_LZ4 {
        return Err(BlockError::Method(method));
    }
    if !(HEADER_BYTES..=COMPRESSED_BLOCK_BYTES_MAX).contains(&size)
        || plain_size > COMPRESSED_BLOCK_BYTES_MAX.min(size * RATIO_MAX)
    {
        return Err(BlockError::Size);
    }
    let Some(body) = body.get(..size) else { return Ok(None) };
    if checksum(body) != *sum {
        return Err(BlockError::Damaged);
    }
    let start = out.len();
    out.resize(start + plain_size, 0);
    match block::decompress_into(&body[HEADER_BYTES..], &mut out[start..]) {
        Ok(expanded) if expanded == plain_size => Ok(Some(CHECKSUM_BYTES + size)),
        _ => Err(BlockError::Damaged),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_input_comes_back_from_several_blocks() {
        let plain: Vec<u8> = (0..BLOCK_BYTES_TARGET * 2 + 5).map(|at| (at / 7) as u8).collect();
        let (mut stream, mut back, mut blocks) = (Vec::new(), Vec::new(), 0);
        compress(&plain, &mut stream);
        while let Some(used) = expand(&stream, &mut back).unwrap() {
            stream.drain(..used);
            blocks += 1;
        }
        assert!(back == plain && stream.is_empty());
        assert_eq!(blocks, 3);
    }

    #[test]
    fn bad_blocks_are_refused_before_anything_is_allocated() {
        let mut good = Vec::new();
        compress(b"a few bytes", &mut good);
        let with = |at: usize, byte: u8| {
            let (mut stream, mut out) = (good.clone(), Vec::new());
            stream[at] = byte;
            let result = expand(&stream, &mut out);
            assert_eq!(out.capacity(), 0);
            result
        };
        assert_eq!(with(16, 0x90), Err(BlockError::Method(0x90)));
        assert_eq!(with(20, 0x7f), Err(BlockError::Size));
        assert_eq!(with(23, 0x10), Err(BlockError::Size));
        assert_eq!(with(27, b'?'), Err(BlockError::Damaged));
        assert_eq!(with(18, 1), Ok(None));
    }
}
