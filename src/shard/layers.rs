//! What may lie between a connection's frames and its socket: compression, then TLS.

use std::io::{self, Read, Write};

use rustls::ServerConnection;

use super::buffer::{Buffer, Pool};
use super::compressed::{self, BlockError};
use super::subject;

#[derive(Default)]
pub struct Layers {
    tls: Option<Box<ServerConnection>>,
    /// Blocks that have yet to be expanded. Present once the handshake has asked for compression.
    blocks: Option<Buffer>,
    /// The first frame out answers the handshake and is never compressed.
    greeted: bool,
    /// Ready for the socket.
    pub sealed: Buffer,
}

impl Layers {
    pub fn with_tls(tls: ServerConnection) -> Self {
        Self { tls: Some(Box::new(tls)), ..Self::default() }
    }

    /// Whatever followed the handshake in `input` is blocks already.
    pub fn start_compression(&mut self, input: &mut Buffer) {
        self.blocks.get_or_insert_with(|| std::mem::take(input));
    }

    /// The subject of the client's verified certificate.
    pub fn subject(&self) -> Option<String> {
        subject::of_certificate(self.tls.as_ref()?.peer_certificates()?.first()?)
    }

    pub fn compressed_input_bytes(&self) -> usize {
        self.blocks.as_ref().map_or(0, Buffer::len)
    }

    pub fn held_input_bytes(&self) -> usize {
        self.blocks.as_ref().map_or(0, Buffer::held_bytes)
    }

    /// The length of the block that has begun to arrive.
    pub fn awaited_block_bytes(&self) -> Option<usize> {
        compressed::stated_len(self.blocks.as_ref()?.as_slice())
    }

    pub fn is_flushed(&self) -> bool {
        self.sealed.is_empty() && self.tls.as_ref().is_none_or(|tls| !tls.wants_write())
    }

    /// Takes bytes from the socket. Compressed ones reach `input` through [`Self::expand`].
    pub fn receive(
        &mut self,
        mut bytes: &[u8],
        input: &mut Buffer,
        pool: &mut Pool<Vec<u8>>,
    ) -> io::Result<()> {
        let plain = self.blocks.as_mut().unwrap_or(input);
        let Some(tls) = &mut self.tls else {
            plain.extend(bytes, pool);
            return Ok(());
        };
        // Nothing is read after the client's goodbye.
        while !bytes.is_empty() && tls.read_tls(&mut bytes)? > 0 {
            let count =
                tls.process_new_packets().map_err(io::Error::other)?.plaintext_bytes_to_read();
            if count > 0 {
                tls.reader().take(count as u64).read_to_end(plain.back(pool))?;
            }
        }
        Ok(())
    }

    /// Expands one block, if a whole one has arrived. More could take a great deal of memory.
    pub fn expand(
        &mut self,
        input: &mut Buffer,
        pool: &mut Pool<Vec<u8>>,
    ) -> Result<bool, BlockError> {
        let Some(blocks) = self.blocks.as_mut().filter(|blocks| !blocks.is_empty()) else {
            return Ok(false);
        };
        let used = compressed::expand(blocks.as_slice(), input.back(pool))?;
        blocks.consume(used.unwrap_or(0), pool);
        Ok(used.is_some())
    }

    /// Takes frames, or slices of a long one, and also seals whatever TLS itself has to say.
    pub fn seal(&mut self, frames: &[u8], last: bool, pool: &mut Pool<Vec<u8>>) {
        let mut packed = Buffer::default();
        let mut frames = frames;
        if self.blocks.is_some() && !frames.is_empty() {
            let length = frames.first_chunk().filter(|_| !self.greeted);
            let greeting = length.map_or(0, |length| 4 + u32::from_be_bytes(*length) as usize);
            self.greeted = true;
            packed.extend(&frames[..greeting], pool);
            compressed::compress(&frames[greeting..], packed.back(pool));
            frames = packed.as_slice();
        }
        match &mut self.tls {
            None => self.sealed.extend(frames, pool),
            Some(tls) => {
                tls.writer().write_all(frames).expect("its buffer has no limit");
                if last {
                    tls.send_close_notify();
                }
                while tls.wants_write() {
                    tls.write_tls(self.sealed.back(pool)).expect("a vector takes everything");
                }
            }
        }
        packed.consume(packed.len(), pool);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_shorter_than_a_length_is_compressed_too() {
        let (mut layers, mut pool) = (Layers::default(), Pool::default());
        (layers.blocks, layers.greeted) = (Some(Default::default()), true);
        layers.seal(b"ab", false, &mut pool);
        let mut plain = Vec::new();
        compressed::expand(layers.sealed.as_slice(), &mut plain).unwrap();
        assert_eq!(plain, b"ab");
    }
}
