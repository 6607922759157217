//! Opens a node's files. A node whose data others hold too sets damaged files aside and starts
//! afresh; a lone node refuses to guess.

use super::Error;
use super::archive::{Archive, SEED_INDEX};
use super::identity::{ClusterId, Identity};
use super::image::Image;
use super::raft::LogStore;
use crate::config::Config;
use crate::state::State;
use crate::storage::{DataDir, Log, LogOptions, Snapshots};

pub struct Files {
    pub dir: DataDir,
    pub identity: Identity,
    pub log: Log,
    pub archive: Archive,
    pub image: Image,
}

pub async fn open(config: &Config) -> Result<Files, Error> {
    let dir = DataDir::open(&config.data_dir, config.log_dir.as_deref()).await?;
    let (stored, damage) = match Identity::load(&dir).await {
        Ok(stored) => match resume(config, &dir, stored).await {
            Err(damage) if damage.is_damage() => (stored, damage),
            opened => return opened,
        },
        Err(damage) if damage.is_damage() => (None, damage),
        Err(error) => return Err(error),
    };
    let lists_peers = config.members.iter().any(|other| other.id != config.id && !other.watcher);
    let settled = stored.filter(|stored| stored.cluster.is_some() || stored.has_peers);
    if !settled.map_or(lists_peers || config.passive, |stored| stored.has_peers) {
        return Err(damage);
    }

    // If we stop halfway, identity and log do not match, and the next start does this again.
    let cluster = stored.and_then(|stored| stored.cluster);
    let reborn = Identity { cluster, has_peers: true, ..Identity::new(config.id) };
    let kept = dir.set_aside(async || reborn.save(&dir).await).await?;
    tracing::error!("{damage}. This node refills from its peers; its files are kept in {kept:?}");
    let (log, _) = open_stores(config, &dir).await?;
    LogStore::new(log, reborn.node).claim().await?;
    resume(config, &dir, Some(reborn)).await
}

async fn open_stores(config: &Config, dir: &DataDir) -> Result<(Log, Archive), Error> {
    let storage = &config.storage;
    let options =
        LogOptions { segment_bytes: storage.segment_mib << 20, compress: storage.compress };
    // Snapshots come first: opening them frees what an interrupted one left on a full disk.
    let archive = Archive::new(Snapshots::open(dir, storage.snapshots_kept).await?);
    Ok((Log::open(dir, options).await?, archive))
}

async fn resume(config: &Config, dir: &DataDir, stored: Option<Identity>) -> Result<Files, Error> {
    if let Some(owner) = stored.map(|stored| stored.node.id).filter(|owner| *owner != config.id) {
        return Err(Error::OtherNode { dir: dir.path().to_owned(), owner, id: config.id });
    }
    let (log, archive) = open_stores(config, dir).await?;
    let mut identity = stored.unwrap_or_else(|| Identity::new(config.id));
    if stored.is_none() {
        if has_history(&log, &archive) {
            let dir = dir.path();
            return Err(Error::Incomplete(format!(
                "{dir:?} has a log or a snapshot, but no identity file"
            )));
        }
        LogStore::new(log.clone(), identity.node).claim().await?;
    } else if LogStore::owner_of(&log)? != Some(identity.node) {
        let path = dir.log_path();
        return Err(Error::Incomplete(format!("this node's log is not in {path:?}")));
    }
    let image = archive.restore(log.purged()).await?;
    // Only a founder has a history and no cluster. Its greeting must say so from the start, or
    // another node with the same import would found a second one.
    if has_history(&log, &archive) {
        identity.cluster.get_or_insert_with(ClusterId::random);
    }
    identity.epoch += 1;
    identity.save(dir).await?;
    Ok(Files { dir: dir.clone(), identity, log, archive, image })
}

fn has_history(log: &Log, archive: &Archive) -> bool {
    log.last().or(log.purged()).is_some()
        || archive.snapshots.list().iter().any(|saved| saved.index != SEED_INDEX)
}

/// Stores `state` as what a new cluster begins with. It appears whole or not at all.
pub async fn seed(config: &Config, state: State) -> Result<(), Error> {
    let dir = DataDir::open(&config.data_dir, config.log_dir.as_deref()).await?;
    let occupied = || Error::Occupied(config.data_dir.clone());
    if Identity::load(&dir)
        .await?
        .is_some_and(|stored| stored.cluster.is_some() || stored.has_peers)
    {
        return Err(occupied());
    }
    let (log, archive) = open_stores(config, &dir).await?;
    if has_history(&log, &archive) || !archive.snapshots.list().is_empty() {
        return Err(occupied());
    }
    Ok(archive.save(Image { state, ..Image::default() }).await?)
}
