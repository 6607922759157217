//! Images on this node's disk.

use std::io;
use std::rc::Rc;

use openraft::RaftSnapshotBuilder;
use tokio::sync::Mutex;

use super::image::{Image, ImageLoader, Snapshot};
use super::raft::Types;
use crate::runtime;
use crate::storage::{self, Position, Snapshots};

#[derive(Clone)]
pub struct Archive {
    pub snapshots: Snapshots,
    /// A snapshot of our own and one from the leader take turns.
    writing: Rc<Mutex<()>>,
}

impl Archive {
    pub fn new(snapshots: Snapshots) -> Self {
        Self { snapshots, writing: Rc::default() }
    }

    pub async fn save(&self, image: Image) -> Result<(), storage::Error> {
        let _turn = self.writing.lock().await;
        let Some(index) = image.applied.map(|applied| applied.index) else { return Ok(()) };
        if self.snapshots.list().iter().any(|saved| saved.index >= index) {
            return Ok(());
        }
        let started = runtime::now();
        let mut writer = self.snapshots.create(index).await?;
        for block in image.into_blocks() {
            writer.write_block(&block).await?;
            runtime::yield_now().await;
        }
        let bytes = writer.commit().await?.bytes;
        tracing::info!(index, bytes, took = ?(runtime::now() - started), "saved a snapshot");
        self.snapshots.trim().await
    }

    /// The newest sound image that the log continues. `purged` is where the log begins.
    pub async fn restore(&self, purged: Option<Position>) -> io::Result<Image> {
        let needed = purged.map_or(0, |purged| purged.index);
        let mut damage = Vec::new();
        let mut restored = purged.is_none().then(Image::default);
        for saved in self.snapshots.list().iter().filter(|saved| saved.index >= needed) {
            match self.load(saved.index).await {
                Ok(image) => {
                    restored = Some(image);
                    break;
                }
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    damage.push((saved.index, error));
                }
                Err(error) => return Err(error),
            }
        }
        let Some(image) = restored else {
            let causes: String = damage.iter().map(|(_, error)| format!(" ({error})")).collect();
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!(
                    "entries 0 to {needed} were trimmed from the log, and no sound snapshot holds \
                     them{causes}. Put the snapshot back, or empty the data directory so that the \
                     node refills from its peers"
                ),
            ));
        };
        for (index, error) in damage {
            tracing::warn!("{error}; using older data and the log instead");
            self.snapshots.set_aside(index).await.map_err(io::Error::other)?;
        }
        Ok(image)
    }

    async fn load(&self, index: u64) -> io::Result<Image> {
        let classify = |error: storage::Error| {
            let kind =
                if error.is_damage() { io::ErrorKind::InvalidData } else { io::ErrorKind::Other };
            io::Error::new(kind, error)
        };
        let mut reader = self.snapshots.read(index).await.map_err(classify)?;
        let mut loader = ImageLoader::default();
        while let Some(block) = reader.next_block().await.map_err(classify)? {
            loader.push(&block)?;
        }
        loader.finish()
    }
}

/// An image on its way to the archive, while writes go on.
pub struct Builder(pub Archive, pub Image);

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.0.save(self.1.clone()).await.map_err(io::Error::other)?;
        Ok(self.1.clone().into_snapshot())
    }
}
