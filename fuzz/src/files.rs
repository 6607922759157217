//! The pieces of `docs/storage.md`, with any content and the right checksums.

use bytes::BufMut;
use ringkeeper::runtime::backend::DiskFile;
use serde::{Deserialize, Serialize};

use crate::memory::Files;

pub const COMPRESSED: u8 = 0x80;

pub fn preamble(magic: &[u8; 8]) -> Vec<u8> {
    let mut out = magic.to_vec();
    out.put_u32_le(1);
    out.put_u32_le(crc32fast::hash(&out));
    out
}

#[derive(Serialize, Deserialize)]
pub struct Frame {
    pub tag: u8,
    pub index: u64,
    pub term: u64,
    pub body: Vec<u8>,
}

impl Frame {
    pub fn compressed(self) -> Self {
        let body = lz4_flex::block::compress_prepend_size(&self.body);
        Self { tag: self.tag | COMPRESSED, body, ..self }
    }

    /// The checksum covers `place` too.
    pub fn encode(&self, place: &[u64], out: &mut Vec<u8>) {
        let mut fields = Vec::new();
        fields.put_u32_le(self.body.len() as u32);
        fields.put_u8(self.tag);
        fields.put_u64_le(self.index);
        fields.put_u64_le(self.term);
        fields.put_slice(&self.body);
        let mut hasher = crc32fast::Hasher::new();
        place.iter().for_each(|word| hasher.update(&word.to_le_bytes()));
        hasher.update(&fields);
        out.put_u32_le(hasher.finalize());
        out.put_slice(&fields);
    }
}

/// What a bad disk does, with no regard for checksums.
#[derive(Serialize, Deserialize)]
pub enum Damage {
    Overwrite { offset: u16, bytes: Vec<u8> },
    Shorten(u16),
    Remove,
}

impl Damage {
    pub fn inflict(&self, disk: &Files, file_number: u8) {
        let mut files = disk.all();
        let place = usize::from(file_number) % files.len().max(1);
        let Some(path) = files.keys().nth(place).cloned() else { return };
        match self {
            Self::Overwrite { offset, bytes } => {
                files[&path].write_at((*offset).into(), bytes).unwrap();
            }
            Self::Shorten(length) => files[&path].bytes().truncate((*length).into()),
            Self::Remove => drop(files.remove(&path)),
        }
    }
}
