//! Images on this node's disk.

use std::io;
use std::rc::Rc;

use openraft::RaftSnapshotBuilder;
use tokio::sync::Mutex;

use super::Error;
use super::image::{Image, ImageLoader, Snapshot};
use super::pace::Pace;
use super::raft::Types;
use crate::meters::Histogram;
use crate::runtime;
use crate::storage::{self, Log, Position, Snapshots};

/// The place of an imported or restored state that no cluster has begun with yet.
pub const SEED_INDEX: u64 = 0;

#[derive(Clone)]
pub struct Archive {
    pub snapshots: Snapshots,
    pub save_us: Rc<Histogram>,
    /// A snapshot of our own and one from the leader take turns.
    writing: Rc<Mutex<()>>,
}

impl Archive {
    pub fn new(snapshots: Snapshots) -> Self {
        Self { snapshots, save_us: Rc::default(), writing: Rc::default() }
    }

    /// At full speed, for one who waits.
    pub async fn save(&self, image: Image) -> Result<(), storage::Error> {
        self.save_resting(image, async |_| runtime::yield_now().await).await
    }

    async fn save_resting(
        &self,
        image: Image,
        mut rest: impl AsyncFnMut(usize),
    ) -> Result<(), storage::Error> {
        let _turn = self.writing.lock().await;
        let index = image.applied.map_or(SEED_INDEX, |applied| applied.index);
        // An image of the log's very first entry would pass for a seed.
        let is_too_early = image.applied.is_some() && index == SEED_INDEX;
        if is_too_early || self.snapshots.list().iter().any(|saved| saved.index >= index) {
            return Ok(());
        }
        let started = runtime::now();
        let mut writer = self.snapshots.create(index).await?;
        for block in image.into_blocks() {
            writer.write_block(&block).await?;
            rest(block.len()).await;
        }
        let bytes = writer.commit().await?.bytes;
        let took = runtime::now() - started;
        self.save_us.record_us(took);
        tracing::info!(index, bytes, ?took, "saved a snapshot");
        self.snapshots.trim().await
    }

    /// The newest sound image that the log continues. `purged` is where the log begins.
    pub async fn restore(&self, purged: Option<Position>) -> Result<Image, Error> {
        let (saved, needed) = (self.snapshots.list(), purged.map_or(0, |purged| purged.index));
        let is_seeded = saved.iter().any(|saved| saved.index == SEED_INDEX);
        let mut restored = (purged.is_none() && !is_seeded).then(Image::default);
        let mut damage = Vec::new();
        for saved in saved.iter().filter(|saved| saved.index >= needed) {
            match self.load(saved.index).await {
                Ok(image) => {
                    restored = Some(image);
                    break;
                }
                Err(error) if error.is_damage() => damage.push((saved.index, error)),
                Err(error) => return Err(error),
            }
        }
        let Some(image) = restored else {
            let missing = format!(
                "entries 0 to {needed} were trimmed from the log, and no snapshot holds them"
            );
            return Err(damage
                .into_iter()
                .next()
                .map_or(Error::Incomplete(missing), |(_, error)| error));
        };
        for (index, error) in damage {
            tracing::warn!("using older data and the log instead of a snapshot: {error}");
            self.snapshots.set_aside(index).await?;
        }
        Ok(image)
    }

    pub async fn load(&self, index: u64) -> Result<Image, Error> {
        let unreadable = |cause| Error::Unreadable { path: self.snapshots.path(index), cause };
        let mut reader = self.snapshots.read(index).await?;
        let mut loader = ImageLoader::default();
        while let Some(block) = reader.next_block().await? {
            loader.push(&block).map_err(unreadable)?;
        }
        loader.finish().map_err(unreadable)
    }
}

/// An image on its way to the archive, while writes go on.
pub struct Builder {
    pub archive: Archive,
    pub image: Image,
    pub log: Log,
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let mut pace = Pace::of_image(&self.log);
        let saved = self
            .archive
            .save_resting(self.image.clone(), async |bytes| pace.rest(&self.log, bytes).await);
        saved.await.map_err(io::Error::other)?;
        Ok(self.image.clone().into_snapshot())
    }
}
