//! ZooKeeper's tree digest: the sum of a CRC-32 for each znode.

use crate::state::Znode;
use crate::wire::{Malformed, Put, Reader};

/// The only one that a release has written.
pub(super) const VERSION: i32 = 2;

/// A digest as files hold it. `None` if it is of a version that we cannot check.
pub(super) fn read(reader: &mut Reader<'_>) -> Result<Option<i64>, Malformed> {
    let (version, digest) = (reader.i32()?, reader.i64()?);
    Ok((version == VERSION).then_some(digest))
}

/// ZooKeeper hashes paths in its JVM's default charset. Before Java 18, that is ASCII on a server
/// with no locale, where any other character becomes `?`. So there are two right answers.
#[derive(Default)]
pub(super) struct TreeDigest {
    pub utf8: i64,
    ascii: i64,
    scratch: Vec<u8>,
}

impl TreeDigest {
    pub(super) fn add(&mut self, znode: Znode<'_>) {
        self.count(znode, 1);
    }

    pub(super) fn remove(&mut self, znode: Znode<'_>) {
        self.count(znode, -1);
    }

    pub(super) fn matches(&self, digest: i64) -> bool {
        digest == self.utf8 || digest == self.ascii
    }

    fn count(&mut self, znode: Znode<'_>, sign: i64) {
        if znode.path.starts_with("/zookeeper/") {
            return;
        }
        let path = if znode.path == "/" { "" } else { znode.path };
        let utf8 = self.hash(path, znode);
        let ascii = match path.is_ascii() {
            true => utf8,
            false => self.hash(&path.replace(|c: char| !c.is_ascii(), "?"), znode),
        };
        self.utf8 = self.utf8.wrapping_add(sign * utf8);
        self.ascii = self.ascii.wrapping_add(sign * ascii);
    }

    /// Copies first, since the CRC of one long piece is much faster than that of three short ones.
    fn hash(&mut self, path: &str, Znode { data, stat, .. }: Znode<'_>) -> i64 {
        let bytes = &mut self.scratch;
        bytes.clear();
        bytes.put_raw(path.as_bytes());
        bytes.put_raw(data.unwrap_or_default());
        for field in [stat.czxid, stat.mzxid, stat.pzxid, stat.ctime, stat.mtime] {
            bytes.put_i64(field);
        }
        for field in [stat.version, stat.cversion, stat.aversion] {
            bytes.put_i32(field);
        }
        bytes.put_i64(stat.owner);
        crc32fast::hash(bytes).into()
    }
}
