//! Applies committed entries, and tells the shards what came of them.

use std::cell::{Cell, Ref, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::{io, mem};

use futures_util::{FutureExt, Stream, StreamExt};
use openraft::EntryPayload;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::SnapshotMetaOf;
use tokio::sync::{Semaphore, mpsc};

use super::archive::{Archive, Builder, SEED_INDEX};
use super::audit::Digests;
use super::expiry::Timers;
use super::image::{Image, Snapshot};
use super::outbox::{Outbox, Route};
use super::raft::entry::{Commands, Stamp};
use super::raft::membership::Membership;
use super::raft::{Entry, LogId, StoredMembership, Types};
use crate::meters::Histogram;
use crate::runtime;
use crate::shard::link::{Step, ToShard, Update};
use crate::state::{Changes, Command, State};
use crate::storage::Log;
use crate::wire::Reader;

/// A new version goes out after this many commands, even if more entries are waiting.
const ROUND_COMMANDS_MAX: usize = 2048;
/// Apply looks at whether its time slice is over after this many commands and changes.
const EFFORT_PER_YIELD: usize = 192;
const VERSIONS_RETAINED: usize = 2;
/// A commit also lets the next round leave. That goes before the apply of a large entry, so that
/// the disks and the peers work meanwhile.
const LARGE_ENTRY_BYTES: usize = 2 << 10;

/// A handle that openraft and the Raft core's own tasks share.
#[derive(Clone)]
pub struct Machine {
    image: Rc<RefCell<Image>>,
    /// Has its permit unless the image lies within an entry, as it does for good if apply fails.
    between_entries: Rc<Semaphore>,
    published: Rc<RefCell<VecDeque<State>>>,
    /// `Some` while this node leads.
    pub timers: Rc<RefCell<Option<Timers>>>,
    pub digests: Rc<RefCell<Digests>>,
    /// Why an entry could not be applied. Unlike a failed disk, a restart would not cure that.
    pub defect: Rc<Cell<Option<String>>>,
    pub entry_commands: Rc<Histogram>,
    pub outbox: Rc<Outbox>,
    pub archive: Archive,
    log: Log,
    pub shards: Rc<[mpsc::Sender<ToShard>]>,
}

/// The effects of the entries between two published versions.
#[derive(Default)]
struct Round {
    commands: usize,
    changes: Changes,
    /// How many of them the timers have seen.
    timed: usize,
    shards: Vec<ShardRound>,
}

#[derive(Default)]
struct ShardRound {
    steps: Vec<(usize, Step)>,
    replies: Vec<u8>,
}

/// The shard that waits for a command, and whether reads wait there for the state just before it.
type Addressee = Option<(usize, bool)>;

impl Round {
    fn effort(&self) -> usize {
        self.commands + self.changes.len()
    }

    fn apply(&mut self, state: &mut State, time_ms: i64, command: &Command, addressee: Addressee) {
        self.commands += 1;
        let Some((shard, has_reads_before)) = addressee else {
            state.apply(time_ms, command, None, &mut self.changes);
            return;
        };
        let ShardRound { steps, replies } = &mut self.shards[shard];
        if has_reads_before {
            steps.push((self.changes.len(), Step::Version(state.clone())));
        }
        let start = replies.len();
        let outcome = state.apply(time_ms, command, Some(replies), &mut self.changes);
        let step = Step::Outcome { outcome, zxid: state.zxid(), reply: start..replies.len() };
        steps.push((self.changes.len(), step));
    }
}

impl Machine {
    pub fn new(
        image: Image,
        outbox: Outbox,
        archive: Archive,
        log: Log,
        shards: Vec<mpsc::Sender<ToShard>>,
    ) -> Self {
        let (image, outbox) = (Rc::new(RefCell::new(image)), Rc::new(outbox));
        let (published, timers, digests, defect, entry_commands) = Default::default();
        Self {
            image,
            between_entries: Semaphore::new(1).into(),
            published,
            timers,
            digests,
            defect,
            entry_commands,
            outbox,
            archive,
            log,
            shards: shards.into(),
        }
    }

    /// Its state may hold a part of the entry after `applied`.
    pub fn image(&self) -> Ref<'_, Image> {
        self.image.borrow()
    }

    /// The image at exactly one index.
    pub async fn whole_image(&self) -> Image {
        let _between_entries = self.between_entries.acquire().await;
        self.image().clone()
    }

    /// A shard stops listening only when the process ends.
    pub async fn tell(&self, shard: usize, message: ToShard) {
        self.shards[shard].send(message).await.ok();
    }

    pub async fn tell_all(&self, message: impl Fn() -> ToShard) {
        for shard in 0..self.shards.len() {
            self.tell(shard, message()).await;
        }
    }

    fn new_round(&self) -> Round {
        let shards = self.shards.iter().map(|_| ShardRound::default()).collect();
        Round { shards, ..Round::default() }
    }

    async fn apply_entry(&self, entry: Entry, round: &mut Round) -> io::Result<()> {
        self.between_entries.acquire().await.map_err(io::Error::other)?.forget();
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Normal(commands) => self.apply_commands(&commands, round).await?,
            EntryPayload::Membership(membership) => {
                let image = &mut *self.image.borrow_mut();
                apply_membership(image, entry.log_id, membership, &mut round.changes);
            }
        }
        let image = &mut *self.image.borrow_mut();
        image.applied = Some(entry.log_id);
        self.digests.borrow_mut().record(entry.log_id.index, image.state.digest());
        self.update_timers(round);
        self.between_entries.add_permits(1);
        Ok(())
    }

    /// Before any other task runs: an old timer would expire a session's new generation.
    fn update_timers(&self, round: &mut Round) {
        let unseen = mem::replace(&mut round.timed, round.changes.len())..round.changes.len();
        if let Some(timers) = &mut *self.timers.borrow_mut() {
            timers.observe(runtime::now(), round.changes.iter(unseen));
        }
    }

    async fn apply_commands(&self, commands: &Commands, round: &mut Round) -> io::Result<()> {
        let (Stamp { time_ms, batch }, commands) = commands.open()?;
        let routes = match batch {
            Some(batch) if !self.image.borrow_mut().lanes.admit(batch) => return Ok(()),
            Some(batch) => self.outbox.settle(batch)?,
            None => Vec::new(),
        };
        let mut addressees = routes.iter().flat_map(Route::addressees);
        let (earlier_commands, mut yielded_at) = (round.commands, round.effort());
        for command in Command::decode_all(commands) {
            let (command, addressee) = (command.map_err(io::Error::other)?, addressees.next());
            if self.image().state.is_lengthy(&command) {
                self.apply_elsewhere(time_ms, &command, addressee, round).await;
            } else {
                round.apply(&mut self.image.borrow_mut().state, time_ms, &command, addressee);
            }
            if round.effort() >= yielded_at + EFFORT_PER_YIELD {
                yielded_at = round.effort();
                self.update_timers(round);
                runtime::yield_if_needed().await;
            }
        }
        self.entry_commands.record((round.commands - earlier_commands) as u64);
        Ok(())
    }

    /// On another thread, so that this core goes on with its heartbeats and its clients' reads.
    async fn apply_elsewhere(
        &self,
        time_ms: i64,
        command: &Command<'_>,
        addressee: Addressee,
        round: &mut Round,
    ) {
        self.update_timers(round);
        let (mut state, mut lent) = (self.image().state.clone(), mem::take(round));
        let mut encoded = Vec::new();
        command.encode(&mut encoded);
        // Nor should this core be the last to hold all that the command removes.
        self.published.take();
        (state, *round) = runtime::blocking(move || {
            let command = Reader::new(&encoded).read().expect("we encoded it");
            lent.apply(&mut state, time_ms, &command, addressee);
            (state, lent)
        })
        .await;
        self.image.borrow_mut().state = state;
    }

    /// Whoever lets go of a version last frees it. That is cheapest here, where it was allocated
    /// and is still in the cache, so we hold on until the shards have most likely moved on.
    fn retain_version(&self) {
        let mut published = self.published.borrow_mut();
        if published.len() >= VERSIONS_RETAINED {
            published.pop_front();
        }
        published.push_back(self.image().state.clone());
    }

    async fn publish(&self, round: Round) {
        if round.commands == 0 && round.changes.is_empty() {
            return;
        }
        let changes = Arc::new(round.changes);
        self.retain_version();
        // No client should hear of a write before the other cores of its node have been told.
        let mut shards: Vec<_> = round.shards.into_iter().enumerate().collect();
        shards.sort_by_key(|(_, round)| !round.steps.is_empty());
        for (shard, ShardRound { steps, replies }) in shards {
            let state = self.image().state.clone();
            let update = Update { changes: changes.clone(), steps, replies, state };
            self.tell(shard, ToShard::Applied(update)).await;
        }
    }
}

fn is_large(entry: &Entry) -> bool {
    matches!(&entry.payload, EntryPayload::Normal(commands) if commands.bytes() >= LARGE_ENTRY_BYTES)
}

pub fn apply_membership(
    image: &mut Image,
    at: LogId,
    membership: Membership,
    changes: &mut Changes,
) {
    let mut text = membership.server_lines();
    if text != image.membership.membership().server_lines() {
        if !text.is_empty() {
            text += &format!("version={:x}", image.state.zxid() + 1);
        }
        // A membership entry carries no time.
        image.state.set_config(0, &text, changes);
    }
    image.membership = StoredMembership::new(Some(at), membership);
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Image;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let image = self.image();
        Ok((image.applied, image.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin,
    {
        while let Some(first) = entries.next().await {
            if first.as_ref().is_ok_and(|(entry, _)| is_large(entry)) {
                runtime::give_way().await;
            }
            let mut round = self.new_round();
            let mut next = Some(first);
            while let Some((entry, responder)) = next.take().transpose()? {
                self.apply_entry(entry, &mut round)
                    .await
                    .inspect_err(|error| self.defect.set(Some(error.to_string())))?;
                if let Some(responder) = responder {
                    responder.send(());
                }
                if round.commands < ROUND_COMMANDS_MAX {
                    next = entries.next().now_or_never().flatten();
                }
            }
            self.publish(round).await;
            runtime::yield_if_needed().await;
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        let (archive, log) = (self.archive.clone(), self.log.clone());
        Builder { archive, image: self.image().clone(), log }
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<Types>,
        image: Image,
    ) -> io::Result<()> {
        self.archive.save(image.clone()).await.map_err(io::Error::other)?;
        let (state, lost) = (image.state.clone(), self.outbox.settle_passed(&image.lanes));
        let lost = lost.inspect_err(|error| self.defect.set(Some(error.to_string())))?;
        let replaced = (self.image.replace(image), self.published.take());
        tracing::info!(zxid = state.zxid(), "caught up from the leader's snapshot");
        self.tell_all(|| ToShard::Reset(state.clone())).await;
        for Route { shard, count, .. } in lost {
            self.tell(shard, ToShard::Lost { count }).await;
        }
        runtime::blocking(move || drop(replaced)).await;
        Ok(())
    }

    /// A follower gets the present image, not the last one saved: it then needs the least log,
    /// and no damaged file can spread.
    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let has_saved = self.archive.snapshots.list().iter().any(|saved| saved.index != SEED_INDEX);
        Ok(has_saved.then(|| self.image().clone().into_snapshot()))
    }
}

#[cfg(test)]
mod tests;
