//! Makes a cluster of one from a survivor.
//!
//! The survivor's state is first saved as a backup, from which an interrupted run goes on. From
//! the moment that the old identity is moved until the new one claims the log, which is the last
//! step, the two do not match, and a node would not serve from these files.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::replay::{Replay, Until};
use super::stopped::Stopped;
use super::{Backup, Directories, Error, NewFile, read_backup, succeed};
use crate::cluster::archive::Archive;
use crate::cluster::formation::own_member;
use crate::cluster::govern::Draft;
use crate::cluster::identity::{ClusterId, Identity};
use crate::cluster::image::Image;
use crate::cluster::raft::membership::Member;
use crate::cluster::raft::{LogStore, StoredMembership, log_id};
use crate::config::Config;
use crate::runtime::fs;
use crate::state::{State, Zxid};
use crate::storage::{DataDir, Log, LogOptions, Position, Snapshots, without_writing};
use crate::{cluster, runtime};

const SAFEGUARD_NAME: &str = "recovering.backup";

/// Followers get all up to here as a snapshot. No leader has term 0.
const FOUNDATION: Position = Position { index: 1, term: 0 };

pub struct Recovered {
    /// The last write that survived.
    pub last_zxid: Zxid,
    pub state: State,
    /// Where the old files are.
    pub kept: PathBuf,
}

pub fn recover(config: &Config, era: Option<u32>) -> Result<Recovered, Error> {
    let safeguard = config.data_dir.join(SAFEGUARD_NAME);
    let saved = safeguard.exists().then(|| read_backup(&safeguard)).transpose()?;
    let (image, is_saved) = match (image_in_files(config), saved) {
        (Ok(image), Some(saved)) if image.state.zxid() >= saved.label.zxid => (image, false),
        (Err(error), Some(_)) if !error.is_loss() => return Err(error),
        (_, Some(saved)) => {
            tracing::warn!("going on from {safeguard:?}, which an interrupted run left");
            (saved.image, true)
        }
        (image, None) => (image?, false),
    };
    let (last_zxid, mut state) = (image.state.zxid(), image.state.clone());
    succeed(&mut state, era)?;

    runtime::block_on(async {
        let dir = DataDir::open(&config.data_dir, config.log_dir.as_deref()).await?;
        if !is_saved {
            fs::remove(&safeguard).await.map_err(Error::write(&safeguard))?;
            save(image, &safeguard)?;
        }
        let kept = found(config, &dir, state.clone()).await?;
        fs::remove(&safeguard).await.map_err(Error::write(&safeguard))?;
        Ok(Recovered { last_zxid, state, kept })
    })
}

fn image_in_files(config: &Config) -> Result<Image, Error> {
    without_writing(async {
        let node = Stopped::open(&Directories::of(config)).await?;
        let (dir, id) = (config.data_dir.clone(), config.id);
        if let Some(owner) = node.identity.map(|it| it.node.id).filter(|owner| *owner != id) {
            return Err(cluster::Error::OtherNode { dir, owner, id }.into());
        }
        let mut replay = Replay::new(&node, node.newest_image().await?);
        replay.run(u64::MAX, Until::End, &mut |_| Ok(())).await?;
        replay.image.applied.map(|_| replay.image).ok_or(Error::NeverJoined(dir))
    })
}

fn save(image: Image, path: &Path) -> Result<(), Error> {
    let mut file = NewFile::create(path)?;
    let mut pieces = Backup::new(image, runtime::unix_time_ms()).into_pieces();
    pieces.try_for_each(|piece| file.write_all(&piece)).map_err(Error::write(path))?;
    file.commit()
}

async fn found(config: &Config, dir: &DataDir, state: State) -> Result<PathBuf, cluster::Error> {
    let identity = Identity { cluster: Some(ClusterId::random()), ..Identity::new(config.id) };
    let mut draft = Draft::default();
    draft.roster.preferred_zone.clone_from(&config.cluster.preferred_zone);
    draft.admit(identity.node, Member { watcher: false, ..own_member(config) });
    draft.enfranchise(identity.node);
    let membership = draft.finish(&[identity.node].into()).expect("one voter is its own quorum");
    let applied = Some(log_id(FOUNDATION));
    let membership = StoredMembership::new(applied, membership);

    let kept = dir.set_aside(async || identity.save(dir).await).await?;
    let archive = Archive::new(Snapshots::open(dir, config.storage.snapshots_kept).await?);
    archive.save(Image { applied, membership, state, ..Image::default() }).await?;
    let log = Log::open(dir, LogOptions::default()).await?;
    log.purge_through(FOUNDATION).await?;
    LogStore::new(log.clone(), identity.node).claim().await?;
    log.seal().await?;
    Ok(kept)
}
