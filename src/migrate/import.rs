//! From ZooKeeper's folders to a state: the newest sound snapshot, every write after it, and the
//! checks that nothing is missing.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use indicatif::ProgressBar;

use super::folders::{Folders, Numbered};
use super::log::{self, Ending};
use super::replay::Replay;
use super::snapshot::{self, Snapshot};
use super::transaction::Transaction;
use super::{Error, OTHER_FILES, epoch, start_of};
use crate::state::{State, StoredStat, Zxid};

/// A client refuses a server whose zxid is behind its own, and it may have seen the epochs of
/// elections that no log records, as when an ensemble is stopped member by member. A fixed margin
/// covers those, and gives members with the same writes the same state.
const EPOCHS_SKIPPED: i64 = 16;

/// What stops an import unless the operator accepts it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Risk {
    /// There is a snapshot but no log, so any later writes are lost
    NoLogs,
    /// A log ends within a record, so that record and any after it are lost
    CutLog,
    /// The tree does not have the digest that ZooKeeper recorded
    DigestMismatch,
}

pub struct Imported {
    pub state: State,
    /// `None` if the logs reach back to the first write, and there is no snapshot.
    pub snapshot: Option<PathBuf>,
    pub transactions: u64,
    pub last_zxid: Zxid,
    /// The zxid at which the tree last had the digest that ZooKeeper recorded.
    pub verified_at: Option<Zxid>,
    pub warnings: Vec<String>,
}

pub fn import(
    folders: &Folders,
    accepted: &[Risk],
    progress: &ProgressBar,
) -> Result<Imported, Error> {
    let (snapshots, logs) = (folders.snapshots()?, folders.logs()?);
    let mut review = Review { accepted, warnings: Vec::new() };
    if snapshots.is_empty() && !logs.first().is_some_and(|log| is_first_write(log.zxid)) {
        return Err(no_snapshot(folders));
    }
    if logs.is_empty() {
        let cause = "there is no ZooKeeper log here, so the writes after the snapshot are missing";
        let cure = "Give --log-dir the dataLogDir of zoo.cfg";
        review.object(Risk::NoLogs, &folders.logs, cause, cure)?;
    }

    let mut history = History::start(&snapshots, &mut review, progress)?;
    let first_needed = logs.partition_point(|log| log.zxid - 1 <= history.last).saturating_sub(1);
    for Numbered { path, .. } in &logs[first_needed..] {
        match log::read(path, progress, |transaction| history.extend(path, transaction))? {
            Ending::Clean => {}
            Ending::Torn => review.warnings.push(format!(
                "{} ends in a write that ZooKeeper did not finish; it is left out",
                path.display()
            )),
            Ending::Cut(offset) => {
                let cause = format!("the log is truncated within the record at byte {offset}");
                review.object(Risk::CutLog, path, &cause, OTHER_FILES)?;
            }
        }
    }
    if snapshots.is_empty() && history.transactions == 0 {
        return Err(no_snapshot(folders));
    }
    history.finish(folders, review)
}

fn no_snapshot(folders: &Folders) -> Error {
    let cure = "Give --from the dataDir of zoo.cfg, the folder that holds version-2";
    Error::unusable(&folders.data, "there is no ZooKeeper snapshot here", cure)
}

/// Of a standalone server or of an ensemble. Before 3.5, neither began with a snapshot.
fn is_first_write(zxid: Zxid) -> bool {
    zxid == 1 || zxid == start_of(1) + 1
}

struct Review<'a> {
    accepted: &'a [Risk],
    warnings: Vec<String>,
}

impl Review<'_> {
    fn object(&mut self, risk: Risk, path: &Path, cause: &str, cure: &str) -> Result<(), Error> {
        if !self.accepted.contains(&risk) {
            let risk = risk.to_possible_value().expect("no risk is hidden");
            let cure = format!("{cure}. To go on regardless, add --accept {}", risk.get_name());
            return Err(Error::unusable(path, cause, cure));
        }
        self.warnings.push(format!("{}: {cause}", path.display()));
        Ok(())
    }
}

/// The writes so far.
struct History {
    replay: Replay,
    snapshot: Option<PathBuf>,
    transactions: u64,
    last: Zxid,
    /// The newest write that a snapshot bears witness to.
    witnessed: Option<Numbered>,
    verified_at: Option<Zxid>,
    /// Where digests began to differ. They do so, and then agree, while a snapshot is ahead.
    differs_since: Option<Numbered>,
}

impl History {
    /// Like ZooKeeper, passes over damaged snapshots: a kill leaves one half written.
    fn start(
        snapshots: &[Numbered],
        review: &mut Review<'_>,
        progress: &ProgressBar,
    ) -> Result<Self, Error> {
        let is_write = |file: &&Numbered| file.zxid != start_of(epoch(file.zxid));
        let mut history = Self {
            replay: Replay::fresh(),
            snapshot: None,
            transactions: 0,
            last: 0,
            witnessed: snapshots.iter().rfind(is_write).cloned(),
            verified_at: None,
            differs_since: None,
        };
        let mut damage = Vec::new();
        for file in snapshots.iter().rev() {
            match snapshot::read(&file.path, progress) {
                Ok(snapshot) => {
                    history.adopt(file, snapshot);
                    review.warnings.extend(damage.drain(..).map(|error| passed_over(&error)));
                    break;
                }
                Err(error @ Error::Damaged { .. }) => damage.push(error),
                Err(error) => return Err(error),
            }
        }
        damage.into_iter().next().map_or(Ok(history), Err)
    }

    fn adopt(&mut self, file: &Numbered, Snapshot { replay, reach, digest }: Snapshot) {
        (self.replay, self.last, self.snapshot) = (replay, file.zxid, Some(file.path.clone()));
        let reach = Numbered { zxid: reach, path: file.path.clone() };
        self.witnessed = self.witnessed.take().max(Some(reach));
        if let Some((zxid, digest)) = digest.filter(|&(zxid, _)| zxid <= file.zxid) {
            // A follower that is sent a whole tree keeps the digest of its old one.
            if zxid == file.zxid || self.replay.digest.matches(digest) {
                self.compare(&file.path, zxid, digest);
            }
        }
    }

    fn extend(&mut self, log: &Path, transaction: Transaction<'_>) -> Result<(), Error> {
        let (last, zxid, digest) = (self.last, transaction.zxid, transaction.digest);
        if zxid <= last {
            return Ok(());
        }
        if zxid - 1 != last && zxid - 1 != start_of(epoch(zxid)) {
            let cause = format!("the log goes on at zxid {zxid:#x}, after a gap since {last:#x}");
            return Err(Error::unusable(log, cause, format!("A log is missing. {OTHER_FILES}")));
        }
        self.replay.apply(transaction);
        (self.last, self.transactions) = (zxid, self.transactions + 1);
        if let Some(digest) = digest {
            self.compare(log, zxid, digest);
        }
        Ok(())
    }

    fn compare(&mut self, file: &Path, zxid: Zxid, digest: i64) {
        if self.replay.digest.matches(digest) {
            (self.verified_at, self.differs_since) = (Some(zxid), None);
        } else {
            self.verified_at = None;
            self.differs_since.get_or_insert_with(|| Numbered { zxid, path: file.to_owned() });
        }
    }

    fn finish(mut self, folders: &Folders, mut review: Review<'_>) -> Result<Imported, Error> {
        let last = self.last;
        if let Some(Numbered { zxid, path }) = self.witnessed.as_ref().filter(|it| it.zxid > last) {
            let cause = format!("it knows of zxid {zxid:#x}, but the logs end at {last:#x}");
            return Err(Error::unusable(path, cause, format!("A log is missing. {OTHER_FILES}")));
        }
        if let Some(Numbered { zxid, path }) = &self.differs_since {
            let cause = format!("from zxid {zxid:#x} on, the tree lacks ZooKeeper's digest");
            let cure = format!("A log is missing, or this member had diverged. {OTHER_FILES}");
            review.object(Risk::DigestMismatch, path, &cause, &cure)?;
        }
        self.check_representable(&folders.data)?;
        let orphans = self.settle_orphans();
        if orphans > 0 {
            review.warnings.push(format!(
                "{orphans} ephemeral znodes had no session, and are left out as by ZooKeeper"
            ));
        }

        // With no write after it, a snapshot may be named for an election.
        let last_write = match self.witnessed {
            Some(witnessed) if self.transactions == 0 => witnessed.zxid,
            _ => last,
        };
        let newest_epoch = folders.accepted_epoch().unwrap_or(0).max(epoch(last));
        let next_epoch = (epoch(last_write) + EPOCHS_SKIPPED).max(newest_epoch.saturating_add(1));
        if next_epoch >= i32::MAX.into() {
            let cause = format!("epoch {newest_epoch} leaves no zxids to go on with");
            return Err(Error::unusable(&folders.data, cause, OTHER_FILES));
        }
        Ok(Imported {
            state: self.replay.draft.finish(start_of(next_epoch)),
            snapshot: self.snapshot,
            transactions: self.transactions,
            last_zxid: last_write,
            verified_at: self.verified_at,
            warnings: review.warnings,
        })
    }

    fn check_representable(&self, folder: &Path) -> Result<(), Error> {
        let (draft, state) = (&self.replay.draft, self.replay.draft.state());
        if let Some(session) = draft.ambiguous_session() {
            let cause = format!("the id of session {session:#x} is also the mark of a TTL node");
            let cure = "Such ids come from server 255: restart its clients while it is stopped";
            return Err(Error::unusable(folder, cause, cure));
        }
        let Some(unknown) = state.acl_lists().find(|acl| acl.entries().next().is_none()) else {
            return Ok(());
        };
        state.for_each_znode(|znode| {
            if *znode.acl != unknown {
                return Ok(());
            }
            let cause = format!("no snapshot or log has the ACL of {:?}", znode.path);
            Err(Error::unusable(folder, cause, OTHER_FILES))
        })
    }

    /// Deletes ephemerals that have no session, and returns their number. The TTL nodes of 3.5.3
    /// only look like those: their owner is the top bit and the time to live.
    fn settle_orphans(&mut self) -> usize {
        let mut deleted = 0;
        for (path, owner) in self.replay.draft.orphans() {
            if let Some(ttl_owner) = StoredStat::ttl_owner(owner ^ i64::MIN) {
                self.replay.draft.set_owner(&path, ttl_owner);
            } else {
                self.replay.delete(&path, self.last);
                deleted += 1;
            }
        }
        deleted
    }
}

fn passed_over(error: &Error) -> String {
    let message = error.to_string();
    let damage = message.strip_suffix(OTHER_FILES).unwrap_or(&message);
    format!("{damage}An older snapshot and the logs stand in for it")
}
