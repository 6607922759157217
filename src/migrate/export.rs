//! From a state to a folder that ZooKeeper starts from.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;

use super::folders::{ACCEPTED_EPOCH, CURRENT_EPOCH, THEIRS};
use super::{Error, epoch, snapshot, start_of};
use crate::state::State;

/// ZooKeeper does not look here, so what an interrupted run leaves does no harm.
const DRAFT: &str = "version-2.partial";

#[derive(Debug, Default)]
pub struct Exported {
    pub snapshot: PathBuf,
    pub ttl_nodes: u64,
    pub largest_value_bytes: usize,
}

/// Makes `data_dir/version-2`, whole or not at all.
pub fn export(state: &State, data_dir: &Path, progress: &ProgressBar) -> Result<Exported, Error> {
    let (target, draft) = (data_dir.join(THEIRS), data_dir.join(DRAFT));
    if fs::read_dir(&target).is_ok_and(|mut files| files.next().is_some()) {
        let cure = "Move that folder away, or export to another";
        return Err(Error::unusable(&target, "it already holds files", cure));
    }
    fs::remove_dir_all(&draft).ok();
    let written = fill(state, &draft, progress).and_then(|exported| {
        fs::rename(&draft, &target)?;
        File::open(data_dir)?.sync_all()?;
        Ok(Exported { snapshot: target.join(&exported.snapshot), ..exported })
    });
    fs::remove_dir_all(&draft).ok();
    written.map_err(Error::io("write", &target))
}

fn fill(state: &State, folder: &Path, progress: &ProgressBar) -> io::Result<Exported> {
    // Our zxids run through the epochs without a break. ZooKeeper needs room in its counter, and
    // refuses a zxid whose epoch is above the one in its files.
    let epoch = epoch(state.zxid()) + 1;
    let name = format!("snapshot.{:x}", start_of(epoch));
    progress.set_length(state.counts().nodes);
    progress.set_message(name.clone());
    let mut exported = Exported { snapshot: name.into(), ..Exported::default() };

    fs::create_dir_all(folder)?;
    // It holds all the data that ACLs guard.
    let path = folder.join(&exported.snapshot);
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    snapshot::write(state, &mut file, |znode| {
        exported.ttl_nodes += u64::from(znode.stat.has_ttl());
        let value_bytes = znode.data.map_or(0, <[u8]>::len);
        exported.largest_value_bytes = exported.largest_value_bytes.max(value_bytes);
        progress.inc(1);
    })?;
    file.sync_all()?;
    for name in [CURRENT_EPOCH, ACCEPTED_EPOCH] {
        let mut file = File::create_new(folder.join(name))?;
        write!(file, "{epoch}")?;
        file.sync_all()?;
    }
    File::open(folder)?.sync_all()?;
    Ok(exported)
}
