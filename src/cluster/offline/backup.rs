//! What a backup holds: a label, and then an image.

use std::io::Read;

use serde::{Deserialize, Serialize};

use super::Error;
use crate::cluster::image::{Image, ImageLoader};
use crate::cluster::raft::entry::{decode, encode};
use crate::state::Zxid;
use crate::storage::{BackupReader, pack_backup};

/// A backup's first block, a stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Label {
    /// The version of the server.
    pub release: String,
    /// By the server's clock.
    pub taken_ms: i64,
    pub zxid: Zxid,
    pub nodes: u64,
}

pub struct Backup {
    pub label: Label,
    pub image: Image,
}

impl Backup {
    pub fn new(image: Image, taken_ms: i64) -> Self {
        let (zxid, nodes) = (image.state.zxid(), image.state.counts().nodes);
        let release = env!("CARGO_PKG_VERSION").to_owned();
        Self { label: Label { release, taken_ms, zxid, nodes }, image }
    }

    /// Each piece takes a bounded amount of work.
    pub fn into_pieces(self) -> impl Iterator<Item = Vec<u8>> + Send {
        pack_backup(std::iter::once(encode(&self.label)).chain(self.image.into_blocks()))
    }

    /// Checks every checksum, and the digest of the state. `name` is for messages.
    pub fn read(source: impl Read, name: &str) -> Result<Self, Error> {
        let mut loader = ImageLoader::default();
        let label = scan(source, name, |block| loader.push(block))?;
        Ok(Self { label, image: loader.finish().map_err(|cause| Error::contents(name, cause))? })
    }

    /// Checks every checksum, in constant memory.
    pub fn check(source: impl Read, name: &str) -> Result<Label, Error> {
        scan(source, name, |_| Ok(()))
    }
}

fn scan(
    source: impl Read,
    name: &str,
    mut take: impl FnMut(&[u8]) -> std::io::Result<()>,
) -> Result<Label, Error> {
    let unsound = |cause| Error::Backup { name: name.to_owned(), cause };
    let mut reader = BackupReader::new(source).map_err(unsound)?;
    let label = reader.next_block().map_err(unsound)?.unwrap_or_default();
    let label = decode(&label).map_err(|cause| Error::contents(name, cause))?;
    while let Some(block) = reader.next_block().map_err(unsound)? {
        take(&block).map_err(|cause| Error::contents(name, cause))?;
    }
    Ok(label)
}
