//! Applies a stopped node's log to an image, one write at a time.

use std::io;
use std::pin::pin;
use std::time::{Duration, SystemTime};

use futures_util::{TryStreamExt, future};
use openraft::EntryPayload;

use super::stopped::Stopped;
use super::{Backup, Error};
use crate::cluster::image::Image;
use crate::cluster::machine::apply_membership;
use crate::cluster::raft::membership::Membership;
use crate::cluster::raft::{Entry, position};
use crate::state::{Changes, Command, Outcome, State, Zxid};
use crate::storage::Position;

/// The last write to keep.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Until {
    End,
    Zxid(Zxid),
    /// By the leaders' clocks. It is the first entry with a later time that ends the replay.
    TimeMs(i64),
}

/// One use of a zxid.
pub struct Step<'a> {
    pub zxid: Zxid,
    pub cause: Cause<'a>,
}

pub enum Cause<'a> {
    Command { time_ms: i64, command: Command<'a>, outcome: Outcome, changes: &'a Changes },
    Membership,
}

pub struct Replay<'a> {
    node: &'a Stopped,
    pub image: Image,
    /// A time by which all of the image had happened, where one is known.
    time_ms: Option<i64>,
    changes: Changes,
}

impl<'a> Replay<'a> {
    /// Takes an image of the node's own.
    pub fn new(node: &'a Stopped, image: Image) -> Self {
        Self { node, image, time_ms: None, changes: Changes::default() }
    }

    /// Fails unless the log is of the backup's cluster, and holds the very history after it.
    pub async fn after_backup(node: &'a Stopped, backup: Backup) -> Result<Self, Error> {
        let Backup { label, image } = backup;
        let refuse = |problem| Err(Error::Discontinuous { log: node.log_path.clone(), problem });
        let cluster = image.membership.membership();
        let Some(end) = image.applied.as_ref().map(position) else {
            return refuse("the backup is from a node that was in no cluster yet".into());
        };
        if !is_of(node, cluster).await? {
            return refuse("they have no node in common. Take a log of the same cluster".into());
        }
        let Position { index, term } = end;
        let backup_ends = format!("the backup ends with entry {index} (zxid {:#x})", label.zxid);
        if let Some(purged) = node.log.purged().filter(|purged| purged.index > index) {
            return refuse(format!(
                "{backup_ends}, and entries {} to {} were trimmed from the log. Take a later \
                 backup, or restore from the data directory alone",
                index + 1,
                purged.index
            ));
        }
        let logged = match node.log.read(index..=index, 0).await?.first() {
            Some(record) => Some(record.term),
            None => node.log.purged().filter(|it| it.index == index).map(|purged| purged.term),
        };
        if logged != Some(term) {
            return refuse(format!(
                "{backup_ends}, which never reached this node. Take another node's log"
            ));
        }
        Ok(Self { time_ms: Some(label.taken_ms), ..Self::new(node, image) })
    }

    /// Fails unless the log proves the result to be the state at `until`.
    pub async fn finish_at(mut self, until: Until) -> Result<State, Error> {
        let first = self.image.state.zxid();
        let stopped = self.run(u64::MAX, until, &mut |_| Ok(())).await?;
        let last = self.image.state.zxid();
        let ends_sooner = format!(
            "the log ends sooner, at zxid {last:#x}. Take another node's log, or name no point to \
             restore all of this one"
        );
        let (wanted, problem) = match until {
            Until::Zxid(zxid) if zxid < first => (
                format!("zxid {zxid:#x}"),
                format!("the source begins later, at zxid {first:#x}. Take an older backup"),
            ),
            Until::TimeMs(ms) if self.time_ms.is_none_or(|known| known > ms) => (
                format_time(ms),
                format!(
                    "the source begins at zxid {first:#x}, which may be later. Name a zxid, or \
                     take an older backup"
                ),
            ),
            Until::Zxid(zxid) if zxid > last => (format!("zxid {zxid:#x}"), ends_sooner),
            Until::TimeMs(ms) if !stopped => (format_time(ms), ends_sooner),
            _ => return Ok(self.image.state),
        };
        Err(Error::OutOfReach { wanted, problem })
    }

    /// Applies the entries up to `last_index`. Tells whether `until` ended that early.
    pub async fn run(
        &mut self,
        last_index: u64,
        until: Until,
        observe: &mut impl FnMut(Step) -> io::Result<()>,
    ) -> Result<bool, Error> {
        let next = self.image.applied.map_or(0, |applied| applied.index + 1);
        let mut reader = self.node.reader();
        let mut entries = pin!(reader.entries(next, last_index).await);
        while let Some(entry) = entries.try_next().await? {
            if !self.apply(entry, until, observe)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether all of the entry lay before `until`.
    fn apply(
        &mut self,
        Entry { log_id, payload }: Entry,
        until: Until,
        observe: &mut impl FnMut(Step) -> io::Result<()>,
    ) -> Result<bool, Error> {
        let Self { node, image, changes, .. } = self;
        let name = || format!("entry {} in {:?}", log_id.index, node.log_path);
        let is_reached = |state: &State| matches!(until, Until::Zxid(it) if state.zxid() >= it);
        let mut report = |before: Zxid, zxid: Zxid, cause: Cause| match zxid > before {
            true => observe(Step { zxid, cause }).map_err(Error::Output),
            false => Ok(()),
        };
        match payload {
            _ if is_reached(&image.state) => return Ok(false),
            EntryPayload::Blank => {}
            EntryPayload::Membership(membership) => {
                let before = image.state.zxid();
                apply_membership(image, log_id, membership, changes);
                report(before, image.state.zxid(), Cause::Membership)?;
            }
            EntryPayload::Normal(commands) => {
                let (stamp, commands) =
                    commands.open().map_err(|cause| Error::contents(&name(), cause))?;
                let time_ms = stamp.time_ms;
                if matches!(until, Until::TimeMs(last) if time_ms > last) {
                    return Ok(false);
                }
                self.time_ms = Some(time_ms);
                let is_admitted = stamp.batch.is_none_or(|batch| image.lanes.admit(batch));
                for command in Command::decode_all(commands).take_while(|_| is_admitted) {
                    if is_reached(&image.state) {
                        return Ok(false);
                    }
                    let command = command.map_err(|cause| Error::contents(&name(), cause))?;
                    let before = image.state.zxid();
                    changes.clear();
                    let outcome = image.state.apply(time_ms, &command, None, changes);
                    let cause = Cause::Command { time_ms, command, outcome, changes };
                    report(before, image.state.zxid(), cause)?;
                }
            }
        }
        image.applied = Some(log_id);
        Ok(true)
    }
}

/// Whether the node was ever in a cluster with a member of `cluster`. Incarnations are random, so
/// no two clusters share one.
async fn is_of(node: &Stopped, cluster: &Membership) -> Result<bool, Error> {
    let is_member = |node| cluster.members().contains_key(node);
    if node.identity.as_ref().is_some_and(|identity| is_member(&identity.node)) {
        return Ok(true);
    }
    let names_a_member = |entry: Entry| {
        future::ready(matches!(&entry.payload, EntryPayload::Membership(logged)
            if logged.members().keys().any(|node| cluster.members().contains_key(node))))
    };
    node.reader().entries(0, u64::MAX).await.try_any(names_a_member).await
}

/// RFC 3339, in UTC.
pub fn format_time(unix_ms: i64) -> String {
    const YEAR_10000_MS: i64 = 253_402_300_800_000;
    let since_epoch = Duration::from_millis(unix_ms.clamp(0, YEAR_10000_MS - 1) as u64);
    humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + since_epoch).to_string()
}
