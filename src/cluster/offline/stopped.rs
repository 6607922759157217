//! A stopped node's files. Use it only within [`crate::storage::without_writing`].

use std::path::PathBuf;

use futures_util::{Stream, TryStreamExt};
use openraft::RaftLogReader;

use super::{Directories, Error};
use crate::cluster;
use crate::cluster::archive::{Archive, SEED_INDEX};
use crate::cluster::identity::Identity;
use crate::cluster::image::Image;
use crate::cluster::raft::{Entry, LogStore};
use crate::storage::{DataDir, Log, LogOptions, SnapshotInfo, Snapshots};

pub struct Stopped {
    /// `None` for an import or a restore that no node has started on.
    pub identity: Option<Identity>,
    pub log: Log,
    pub log_path: PathBuf,
    pub archive: Archive,
}

impl Stopped {
    pub async fn open(Directories { data_dir, log_dir }: &Directories) -> Result<Self, Error> {
        let dir = DataDir::open(data_dir, log_dir.as_deref()).await?;
        let identity = Identity::load(&dir).await?;
        let snapshots = Snapshots::open(&dir, usize::MAX).await?;
        if identity.is_none() && snapshots.list().is_empty() {
            return Err(Error::NoData(data_dir.clone()));
        }
        let log_path = dir.log_path().to_owned();
        let incomplete = |problem| Err(cluster::Error::Incomplete(problem).into());
        if identity.is_some() && !log_path.is_dir() {
            return incomplete(format!("there is no log in {log_path:?} (is --log-dir missing?)"));
        }
        let log = Log::open(&dir, LogOptions::default()).await?;
        let owner = LogStore::owner_of(&log).map_err(cluster::Error::from)?;
        let is_seed = snapshots.list().iter().all(|saved| saved.index == SEED_INDEX);
        let is_whole = match identity {
            Some(identity) => owner == Some(identity.node),
            None => is_seed && log.last().is_none(),
        };
        if !is_whole {
            return incomplete(format!("{data_dir:?} lacks the identity of the log {log_path:?}"));
        }
        Ok(Self { identity, log, log_path, archive: Archive::new(snapshots) })
    }

    /// What a start would begin with.
    pub async fn newest_image(&self) -> Result<Image, Error> {
        Ok(self.archive.restore(self.log.purged()).await?)
    }

    /// The earliest sound image that the log continues.
    pub async fn oldest_image(&self) -> Result<Image, Error> {
        if self.logs_from_nothing() {
            return Ok(Image::default());
        }
        for saved in self.snapshots().filter(|saved| self.log_continues(saved.index)) {
            match self.archive.load(saved.index).await {
                Err(error) if error.is_damage() => tracing::warn!("{error}"),
                loaded => return Ok(loaded?),
            }
        }
        self.newest_image().await
    }

    /// Oldest first.
    pub fn snapshots(&self) -> impl Iterator<Item = SnapshotInfo> {
        self.archive.snapshots.list().into_iter().rev()
    }

    /// Whether the log holds all that happened since the tree was empty.
    pub fn logs_from_nothing(&self) -> bool {
        self.log.purged().is_none() && self.snapshots().all(|saved| saved.index != SEED_INDEX)
    }

    /// Whether no entry after `index` has been trimmed.
    pub fn log_continues(&self, index: u64) -> bool {
        self.log.purged().is_none_or(|purged| purged.index <= index)
    }

    pub fn reader(&self) -> Reader {
        let owner = self.identity.map(|identity| identity.node).unwrap_or_default();
        Reader(LogStore::new(self.log.clone(), owner))
    }
}

pub struct Reader(LogStore);

impl Reader {
    /// Those of `first..=last` that the log holds.
    pub async fn entries(
        &mut self,
        first: u64,
        last: u64,
    ) -> impl Stream<Item = Result<Entry, Error>> {
        self.0.entries_stream(first..=last).await.map_err(|cause| Error::Node(cause.into()))
    }
}
