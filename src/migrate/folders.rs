//! Where ZooKeeper keeps its files, and what their names say.

use std::fs;
use std::path::{Path, PathBuf};

use super::Error;
use crate::config::Config;
use crate::state::Zxid;

/// ZooKeeper's folder in `dataDir` and in `dataLogDir`.
pub(super) const THEIRS: &str = "version-2";
/// Ours, beside it.
pub(super) const OURS: &str = "ringkeeper";

pub(super) const CURRENT_EPOCH: &str = "currentEpoch";
pub(super) const ACCEPTED_EPOCH: &str = "acceptedEpoch";

/// ZooKeeper's `dataDir` and `dataLogDir`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Folders {
    pub data: PathBuf,
    pub logs: PathBuf,
}

/// A snapshot with the last zxid before it was begun, or a log with its first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Numbered {
    pub zxid: Zxid,
    pub path: PathBuf,
}

impl Folders {
    /// Those of the ZooKeeper whose place this node takes, if it has left any data there.
    pub fn left_for(config: &Config) -> Option<Self> {
        let around = |folder: &Path| match folder.parent() {
            Some(parent) if folder.ends_with(OURS) && !folder.join(THEIRS).is_dir() => {
                parent.into()
            }
            _ => folder.to_owned(),
        };
        let data = around(&config.data_dir);
        let folders = Self { logs: config.log_dir.as_deref().map_or(data.clone(), around), data };
        // An unreadable folder may hold anything. A snapshot at zxid 0 holds nothing.
        let holds_data = |folder: &Path, files: Result<Vec<Numbered>, Error>| {
            folder.join(THEIRS).is_dir()
                && files.map_or(true, |files| files.iter().any(|file| file.zxid > 0))
        };
        let has_snapshots = holds_data(&folders.data, folders.snapshots());
        (has_snapshots || holds_data(&folders.logs, folders.logs())).then_some(folders)
    }

    /// Whether `folder` is another name for the one with the snapshots.
    pub fn has_data_in(&self, folder: &Path) -> bool {
        let real = |folder| inside(folder).canonicalize().ok();
        real(folder).is_some_and(|folder| Some(folder) == real(&self.data))
    }

    /// Oldest first.
    pub(super) fn snapshots(&self) -> Result<Vec<Numbered>, Error> {
        list(&self.data, "snapshot.", &[".gz", ".snappy"])
    }

    /// Oldest first.
    pub(super) fn logs(&self) -> Result<Vec<Numbered>, Error> {
        list(&self.logs, "log.", &[])
    }

    /// The newest epoch that this member heard of. A standalone server keeps none.
    pub(super) fn accepted_epoch(&self) -> Option<i64> {
        fs::read_to_string(inside(&self.data).join(ACCEPTED_EPOCH)).ok()?.trim().parse().ok()
    }
}

/// People name either the folder from `zoo.cfg` or the one with the files.
fn inside(folder: &Path) -> PathBuf {
    Some(folder.join(THEIRS)).filter(|inner| inner.is_dir()).unwrap_or_else(|| folder.to_owned())
}

fn list(folder: &Path, prefix: &str, suffixes: &[&str]) -> Result<Vec<Numbered>, Error> {
    let folder = inside(folder);
    let zxid_in = |name: &str| {
        let rest = name.strip_prefix(prefix)?;
        let hex = suffixes.iter().find_map(|suffix| rest.strip_suffix(suffix)).unwrap_or(rest);
        Zxid::from_str_radix(hex, 16).ok().filter(|&zxid| zxid >= 0)
    };
    let mut files = Vec::new();
    for entry in fs::read_dir(&folder).map_err(Error::io("list the folder", &folder))? {
        let entry = entry.map_err(Error::io("list the folder", &folder))?;
        if let Some(zxid) = entry.file_name().to_str().and_then(zxid_in) {
            files.push(Numbered { zxid, path: entry.path() });
        }
    }
    files.sort();
    Ok(files)
}
