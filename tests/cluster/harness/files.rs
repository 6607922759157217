//! A node's files, as an operator or a bad disk sees them.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::Node;

/// In order of their names.
fn entries(folder: &Path, name_has: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap());
    let wanted = all.filter(|entry| entry.file_name().to_string_lossy().contains(name_has));
    let mut paths: Vec<_> = wanted.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn flip_byte(path: &Path, offset: u64) {
    let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[!byte[0]], offset).unwrap();
    file.sync_data().unwrap();
}

impl Node {
    pub fn segments(&self) -> Vec<PathBuf> {
        let folder = self.config.log_dir.as_ref().unwrap_or(&self.config.data_dir);
        entries(&folder.join("log"), ".segment")
    }

    pub fn snapshots(&self) -> Vec<PathBuf> {
        entries(&self.config.data_dir.join("snapshots"), ".snapshot")
    }

    /// Where it has put damaged files.
    pub fn folders_set_aside(&self) -> Vec<PathBuf> {
        entries(&self.config.data_dir, "aside-")
    }

    pub fn identity_file(&self) -> PathBuf {
        self.config.data_dir.join("identity")
    }

    pub fn incarnation(&self) -> u64 {
        const HEADERS_BYTES: usize = 41;
        let file = fs::read(self.identity_file()).unwrap();
        let (id, incarnation): (u32, u64) = postcard::from_bytes(&file[HEADERS_BYTES..]).unwrap();
        assert_eq!(id, self.config.id);
        incarnation
    }
}
