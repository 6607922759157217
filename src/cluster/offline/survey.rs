//! Reads all of a stopped node's files, and checks them against each other.

use std::io;

use super::replay::{Replay, Step, Until};
use super::stopped::Stopped;
use super::{Directories, Error};
use crate::cluster::image::Image;
use crate::state::{State, Zxid};
use crate::storage::{Position, without_writing};

pub struct Survey {
    /// `None` for an import or a restore that no node has started on.
    pub id: Option<u32>,
    /// The sound ones, oldest first.
    pub snapshots: Vec<SnapshotFacts>,
    /// The earliest zxid that these files can restore.
    pub first_zxid: Zxid,
    pub last_entry: Option<Position>,
    pub state: State,
    /// What is wrong, but did not keep the state from being found.
    pub flaws: Vec<Error>,
}

pub struct SnapshotFacts {
    pub index: u64,
    pub bytes: u64,
    pub zxid: Zxid,
}

/// Replays the log from as early as it can, and shows `observe` each write.
pub fn survey(
    directories: &Directories,
    mut observe: impl FnMut(Step) -> io::Result<()>,
) -> Result<Survey, Error> {
    without_writing(async {
        let node = Stopped::open(directories).await?;
        let mut replay = Replay::new(&node, node.oldest_image().await?);
        let first_zxid = replay.image.state.zxid();
        let (mut snapshots, mut flaws) = (Vec::new(), Vec::new());
        for saved in node.snapshots() {
            let image = match node.archive.load(saved.index).await {
                Ok(image) => image,
                Err(flaw) => {
                    flaws.push(flaw.into());
                    continue;
                }
            };
            let (index, zxid) = (saved.index, image.state.zxid());
            snapshots.push(SnapshotFacts { index, bytes: saved.bytes, zxid });
            if place(&image) < place(&replay.image) {
                continue;
            }
            if image.applied.is_some() {
                replay.run(index, Until::End, &mut observe).await?;
            }
            // A snapshot from the leader may lie beyond the log's end.
            if place(&image) == place(&replay.image)
                && image.state.digest() != replay.image.state.digest()
            {
                flaws.push(Error::Inconsistent { path: node.archive.snapshots.path(index) });
            }
            replay.image = image;
        }
        replay.run(u64::MAX, Until::End, &mut observe).await?;
        let (id, last_entry) = (node.identity.map(|it| it.node.id), node.log.last());
        Ok(Survey { id, snapshots, first_zxid, last_entry, state: replay.image.state, flaws })
    })
}

fn place(image: &Image) -> Option<u64> {
    image.applied.map(|applied| applied.index)
}
