//! The one task that writes the log. While a group is on its way to the disk, the next collects.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;

use super::State;
use super::group::{self, Header, Slot};
use super::segments::{Blank, FIRST_NUMBER, Preparation, Segments};
use super::summary::Change;
use crate::runtime;
use crate::runtime::fs::File;
use crate::storage::Error;
use crate::storage::error::During;

/// A group closes at this size. One change may exceed it alone.
const GROUP_BYTES_TARGET: usize = 1 << 20;

/// For this long, damage to the last group would look like a torn write.
const SEAL_DELAY: Duration = Duration::from_millis(100);

type Callback = Box<dyn FnOnce(Result<(), Error>)>;

pub enum Job {
    Write(Change),
    /// Asks for a group, even an empty one, after the last that holds a change.
    Seal,
    /// Runs when all jobs before it are durable.
    Notify(Callback),
}

pub struct Writer {
    state: Rc<RefCell<State>>,
    segments: Rc<Segments>,
    compress: bool,
    active: Active,
    next: Option<Preparation>,
    /// Whether a later group follows the last change.
    sealed: bool,
    /// The group being collected.
    changes: Vec<Change>,
    slots: Vec<Slot>,
    callbacks: Vec<Callback>,
}

/// The segment being written.
struct Active {
    file: Rc<File>,
    capacity: u64,
    /// Of the group that comes next.
    header: Header,
}

impl Active {
    /// Makes `blank` the newest segment, and adds what must be at its head to `changes`.
    fn begin(blank: Blank, state: &RefCell<State>, changes: &mut Vec<Change>) -> Self {
        let index = &mut state.borrow_mut().index;
        let previous_end = index.newest().map_or(0, |segment| segment.end);
        let file = Rc::new(blank.file);
        index.begin_segment(blank.id, file.clone());
        changes.extend(index.summary().lasting_changes());
        let header =
            Header { segment: blank.id, offset: 0, bytes: 0, oldest_segment: 0, previous_end };
        Self { file, capacity: blank.capacity, header }
    }

    fn room(&self) -> usize {
        self.capacity.saturating_sub(self.header.offset.into()) as usize
    }
}

impl Writer {
    /// Begins a new segment. Its head records where the recovered log ends, which seals that log
    /// and puts the remains of a torn group out of reach for good.
    pub async fn start(
        state: Rc<RefCell<State>>,
        segments: Rc<Segments>,
        compress: bool,
    ) -> Result<Self, Error> {
        let number = state.borrow().index.newest().map_or(FIRST_NUMBER, |it| it.id.number + 1);
        let blank = segments.restart_at(number).await?;
        let mut changes = Vec::new();
        let mut writer = Self {
            active: Active::begin(blank, &state, &mut changes),
            state,
            segments,
            compress,
            next: None,
            sealed: true,
            changes,
            slots: Vec::new(),
            callbacks: Vec::new(),
        };
        writer.write_group().await?;
        if writer.segments.is_new() {
            writer.segments.save_key().await?;
        }
        writer.prepare_next();
        Ok(writer)
    }

    pub async fn run(mut self, mut queue: UnboundedReceiver<Job>) {
        let Err(error) = self.serve(&mut queue).await else { return };
        // What the failed write left on disk is unknown, so nothing may be written after it.
        tracing::error!("the log has failed: {error}");
        let callbacks = std::mem::take(&mut self.callbacks);
        drop(self);
        callbacks.into_iter().for_each(|callback| callback(Err(error.clone())));
        while let Some(job) = queue.recv().await {
            if let Job::Notify(callback) = job {
                callback(Err(error.clone()));
            }
        }
    }

    async fn serve(&mut self, queue: &mut UnboundedReceiver<Job>) -> Result<(), Error> {
        // A change that the last group had no room for.
        let mut carried = None;
        loop {
            let job = match carried.take() {
                Some(change) => Job::Write(change),
                None => match self.wait(queue).await {
                    Some(job) => job,
                    None => return Ok(()),
                },
            };
            match job {
                Job::Notify(callback) => callback(Ok(())),
                Job::Seal if self.sealed => {}
                Job::Seal => {
                    self.make_room(0).await?;
                    self.write_group().await?;
                    self.sealed = true;
                }
                Job::Write(change) => {
                    self.make_room(self.bytes_max(&change)).await?;
                    self.changes.push(change);
                    carried = self.collect(queue);
                    self.write_group().await?;
                    self.sealed = false;
                    self.callbacks.drain(..).for_each(|callback| callback(Ok(())));
                }
            }
        }
    }

    /// The next job, which is a seal if the log is idle or closed. `None` when all is done.
    async fn wait(&self, queue: &mut UnboundedReceiver<Job>) -> Option<Job> {
        if self.sealed {
            return queue.recv().await;
        }
        let job = match queue.try_recv() {
            Ok(job) => Some(job),
            Err(_) => runtime::timeout(SEAL_DELAY, queue.recv()).await.ok().flatten(),
        };
        job.or(Some(Job::Seal))
    }

    /// Adds queued jobs to the group. Returns the first change that does not fit.
    fn collect(&mut self, queue: &mut UnboundedReceiver<Job>) -> Option<Change> {
        let limit = self.active.room().min(GROUP_BYTES_TARGET);
        let mut bytes = group::HEADER_BYTES;
        bytes += self.changes.iter().map(|change| self.bytes_max(change)).sum::<usize>();
        while let Ok(job) = queue.try_recv() {
            match job {
                Job::Write(change) => {
                    bytes += self.bytes_max(&change);
                    if bytes > limit {
                        return Some(change);
                    }
                    self.changes.push(change);
                }
                // A seal is asked for only once its changes are durable, so this group is one.
                Job::Seal => {}
                Job::Notify(callback) => self.callbacks.push(callback),
            }
        }
        None
    }

    /// Moves to the next segment unless a group with `bytes` of frames fits. A change that is too
    /// large for that one as well makes its file grow.
    async fn make_room(&mut self, bytes: usize) -> Result<(), Error> {
        if group::HEADER_BYTES + bytes > self.active.room() {
            let blank = self.next.take().expect("the next segment is under way").finish().await?;
            self.active = Active::begin(blank, &self.state, &mut self.changes);
            self.prepare_next();
        }
        Ok(())
    }

    fn prepare_next(&mut self) {
        let Active { header, capacity, .. } = self.active;
        self.next = Some(self.segments.prepare_after(header.segment.number, capacity));
    }

    async fn write_group(&mut self) -> Result<(), Error> {
        let Active { file, header, .. } = &mut self.active;
        header.oldest_segment = self.state.borrow().index.oldest_needed();
        let buffer = group::encode(header, &self.changes, self.compress, &mut self.slots).await;
        let (started, start) = (runtime::now(), header.offset);
        file.write_at(header.offset.into(), buffer).await.during("write", file.path())?;
        header.offset = header.end();
        self.segments.written_to(header.segment.number, header.offset.into());

        let mut state = self.state.borrow_mut();
        state.write_us.record_us(runtime::now() - started);
        state.write_bytes.record((header.offset - start).into());
        state.index.extend_to(header.offset);
        for (change, slot) in self.changes.drain(..).zip(self.slots.drain(..)) {
            state.index.apply(&change, slot);
            if let Change::Entry(_) = change {
                state.cache.entry_written();
            }
        }
        while let Some(segment) = state.index.pop_before(header.oldest_segment) {
            self.segments.retire(segment.id.number, Rc::into_inner(segment.file));
        }
        Ok(())
    }

    fn bytes_max(&self, change: &Change) -> usize {
        change.frame().bytes_max(self.compress)
    }
}
