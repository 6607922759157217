//! ClickHouse's compressed stream. A block is a CityHash128 of the rest, a method byte, the size
//! of the rest, the expanded size, and LZ4 data. Its numbers are little-endian.

use anyhow::{Result, ensure};
use bytes::{Buf, BufMut};

const CHECKSUM_BYTES: usize = 16;
const HEADER_BYTES: usize = 9;
const LZ4: u8 = 0x82;
/// The size of ClickHouse's write buffer.
const SENT_BLOCK_BYTES_MAX: usize = 1 << 20;
/// A larger block is taken for garbage rather than buffered.
const RECEIVED_BLOCK_BYTES_MAX: usize = 256 << 20;

pub fn pack(plain: &[u8]) -> Vec<u8> {
    let mut stream = Vec::new();
    for piece in plain.chunks(SENT_BLOCK_BYTES_MAX) {
        let data = lz4_flex::block::compress(piece);
        let start = stream.len();
        stream.put_bytes(0, CHECKSUM_BYTES);
        stream.put_u8(LZ4);
        stream.put_u32_le((HEADER_BYTES + data.len()) as u32);
        stream.put_u32_le(piece.len() as u32);
        stream.put_slice(&data);
        let (mut checksum, rest) = stream[start..].split_at_mut(CHECKSUM_BYTES);
        checksum.put_u128_le(hash(rest));
    }
    stream
}

/// Moves every whole block from `stream` to `plain`.
pub fn unpack(stream: &mut Vec<u8>, plain: &mut Vec<u8>) -> Result<()> {
    let mut rest = &stream[..];
    while let Some(mut head) = rest.get(..CHECKSUM_BYTES + HEADER_BYTES) {
        let (checksum, method) = (head.get_u128_le(), head.get_u8());
        let (size, expanded) = (head.get_u32_le() as usize, head.get_u32_le() as usize);
        ensure!(
            method == LZ4 && size >= HEADER_BYTES && size.max(expanded) <= RECEIVED_BLOCK_BYTES_MAX,
            "the reply is not an LZ4 block; leave out --compressed for this server"
        );
        let Some((block, after)) = rest[CHECKSUM_BYTES..].split_at_checked(size) else { break };
        ensure!(hash(block) == checksum, "a compressed block has a wrong checksum");
        let data = lz4_flex::block::decompress(&block[HEADER_BYTES..], expanded)?;
        ensure!(data.len() == expanded, "a compressed block is shorter than it says");
        plain.put_slice(&data);
        rest = after;
    }
    stream.drain(..stream.len() - rest.len());
    Ok(())
}

/// The crate's upper half comes first on the wire.
fn hash(block: &[u8]) -> u128 {
    cityhash_rs::cityhash_102_128(block).rotate_right(64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_may_arrive_in_any_pieces() {
        let mut plain = vec![0; SENT_BLOCK_BYTES_MAX + 100];
        fastrand::fill(&mut plain);
        let (mut stream, mut back) = (Vec::new(), Vec::new());
        for piece in pack(&plain).chunks(17) {
            stream.put_slice(piece);
            unpack(&mut stream, &mut back).unwrap();
        }
        assert!(back == plain && stream.is_empty());
    }

    #[test]
    fn a_changed_byte_is_noticed() {
        let mut stream = pack(b"some frames");
        *stream.last_mut().unwrap() ^= 1;
        let error = unpack(&mut stream, &mut Vec::new()).unwrap_err();
        assert!(error.to_string().contains("checksum"));
    }
}
