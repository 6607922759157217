//! The ring itself: readiness of sockets, and writes to files.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};
use slab::Slab;
use tokio::sync::oneshot;

use super::moderation::Moderation;
use crate::runtime::backend::DiskFile;
use crate::runtime::fs::Buffer;

/// More than this many completions at once overflow, which the kernel handles more slowly.
const COMPLETIONS: u32 = 4096;
/// The `user_data` of entries whose completion says nothing of use.
const IGNORED: u64 = u64::MAX;

pub struct Reactor {
    ring: RefCell<IoUring>,
    /// By `user_data`. An entry stays until the kernel has posted its last completion.
    operations: RefCell<Slab<Operation>>,
    pub moderation: RefCell<Moderation>,
}

enum Operation {
    Watch(WatchState),
    /// Its [`Watch`] is gone.
    Cancelled,
    Write(Box<Lent>),
}

struct WatchState {
    descriptor: RawFd,
    events: i16,
    is_ready: bool,
    /// The end of a stream is told only once, and may lie behind data.
    has_ended: bool,
    waker: Option<Waker>,
}

/// What the kernel uses until a write completes, whether or not anybody still waits for it.
struct Lent {
    buffer: Buffer,
    file: Arc<dyn DiskFile>,
    result: oneshot::Sender<io::Result<()>>,
}

/// Edge-triggered readiness of a descriptor.
pub struct Watch {
    reactor: Rc<Reactor>,
    key: usize,
}

impl Reactor {
    pub fn new(depth: usize) -> io::Result<Rc<Self>> {
        let (depth, mut builder) = (depth as u32, IoUring::builder());
        builder.setup_cqsize(COMPLETIONS.max(2 * depth));
        // Since Linux 6.1 the kernel can leave completions alone until we ask for them.
        let ring = builder
            .clone()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .build(depth);
        let ring = ring.or_else(|_| builder.build(depth))?;
        // It came with multishot polls, which have no feature bit of their own.
        if !ring.params().is_feature_resource_tagging() {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "it takes Linux 5.13 or later"));
        }
        let moderation = Moderation::new(Instant::now()).into();
        Ok(Rc::new(Self { ring: ring.into(), operations: RefCell::default(), moderation }))
    }

    /// The caller keeps `descriptor` open for as long as the watch.
    pub fn watch(self: &Rc<Self>, descriptor: RawFd, events: i16) -> Watch {
        let state =
            WatchState { descriptor, events, is_ready: false, has_ended: false, waker: None };
        let entry = state.entry();
        let key = self.operations.borrow_mut().insert(Operation::Watch(state));
        // SAFETY: a poll refers to no memory.
        unsafe { self.queue(entry.user_data(key as u64)) };
        Watch { reactor: self.clone(), key }
    }

    pub fn write(
        &self,
        file: Arc<dyn DiskFile>,
        offset: u64,
        buffer: Buffer,
    ) -> impl Future<Output = io::Result<()>> + use<> {
        let (result, completed) = oneshot::channel();
        let lent = Box::new(Lent { buffer, file, result });
        let descriptor = lent.file.descriptor().expect("the kernel opened it").as_raw_fd();
        let length = lent.buffer.len().try_into().expect("a buffer is far below 4 GiB");
        let entry = opcode::Write::new(Fd(descriptor), lent.buffer.as_ptr(), length).offset(offset);
        let key = self.operations.borrow_mut().insert(Operation::Write(lent));
        // SAFETY: the buffer's bytes are on the heap, and `operations` keeps them and the file
        // until the completion. Dropping the reactor waits for that.
        unsafe { self.queue(entry.build().user_data(key as u64)) };
        async { completed.await.expect("every write completes") }
    }

    /// # Safety
    /// The memory that `entry` refers to must stay valid until its completion.
    unsafe fn queue(&self, entry: squeue::Entry) {
        let ring = &mut *self.ring.borrow_mut();
        // SAFETY: the caller's promise.
        while unsafe { ring.submission().push(&entry) }.is_err() {
            tolerate(ring.submit());
        }
    }

    pub fn has_queued(&self) -> bool {
        !self.ring.borrow_mut().submission().is_empty()
    }

    /// Submits what is queued, and waits for that many completions or that long.
    pub fn enter(&self, wait: Option<(usize, Duration)>) {
        let ring = &mut *self.ring.borrow_mut();
        // Waiting for clients would otherwise count as iowait, and an idle host would look stuck.
        let mut flags = EnterFlags::empty();
        flags.set(EnterFlags::NO_IOWAIT, ring.params().is_feature_no_iowait());
        tolerate(match wait.map(|(count, limit)| (count, Timespec::from(limit))) {
            Some((count, limit)) => {
                let limit = SubmitArgs::new().timespec(&limit);
                ring.submitter().submit_with_args_and_flags(count, &limit, flags)
            }
            None => ring.submit(),
        });
        // Since Linux 6.13 one call posts only 20 deferred completions, and a heartbeat may be last.
        // The flag is just a hint: another CPU may raise it after we have run the work that it
        // stands for, and it then stays up until more comes.
        let mut posted = ring.completion().len();
        while ring.submission().taskrun() && posted < COMPLETIONS as usize / 2 {
            tolerate(ring.submit());
            if std::mem::replace(&mut posted, ring.completion().len()) == posted {
                break;
            }
        }
    }

    /// Wakes the tasks whose IO has completed.
    pub fn reap(&self) {
        while let Some(completion) = { self.ring.borrow_mut().completion().next() } {
            if completion.user_data() != IGNORED {
                self.complete(&completion);
            }
        }
    }

    fn complete(&self, completion: &cqueue::Entry) {
        let (key, result) = (completion.user_data() as usize, completion.result());
        let is_last = !cqueue::more(completion.flags());
        let operations = &mut *self.operations.borrow_mut();
        match &mut operations[key] {
            Operation::Watch(state) => {
                state.is_ready = true;
                // The kernel tells of a half-closed socket unasked, but one can still write to it.
                let ends = libc::POLLHUP | libc::POLLERR | state.events & libc::POLLRDHUP;
                state.has_ended |= result > 0 && result & i32::from(ends) != 0;
                state.waker.take().into_iter().for_each(Waker::wake);
                // The kernel gives a poll up when its queue of completions overflows.
                if is_last {
                    // SAFETY: a poll refers to no memory.
                    unsafe { self.queue(state.entry().user_data(key as u64)) };
                }
            }
            _ if !is_last => {}
            _ => {
                if let Operation::Write(lent) = operations.remove(key) {
                    lent.result.send(outcome_of_write(result, lent.buffer.len())).ok();
                }
            }
        }
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        // Sockets close only when their polls are cancelled.
        self.enter(None);
        let is_write = |(_, operation): (_, &Operation)| matches!(operation, Operation::Write(_));
        while self.operations.borrow().iter().any(is_write) {
            self.enter(Some((1, Duration::from_secs(1))));
            self.reap();
        }
    }
}

/// A timeout, a signal and a passing lack of room all mean: look at the queues, and try again.
fn tolerate(entered: io::Result<usize>) {
    if let Err(error) = entered {
        let passing = [libc::ETIME, libc::EINTR, libc::EBUSY, libc::EAGAIN];
        assert!(
            error.raw_os_error().is_some_and(|code| passing.contains(&code)),
            "io_uring: {error}"
        );
    }
}

fn outcome_of_write(result: i32, bytes: usize) -> io::Result<()> {
    match usize::try_from(result) {
        Err(_) => Err(io::Error::from_raw_os_error(-result)),
        Ok(written) if written < bytes => {
            let message = format!("there was room for only {written} of {bytes} bytes");
            Err(io::Error::new(io::ErrorKind::StorageFull, message))
        }
        Ok(_) => Ok(()),
    }
}

impl WatchState {
    fn entry(&self) -> squeue::Entry {
        opcode::PollAdd::new(Fd(self.descriptor), self.events as u32).multi(true).build()
    }
}

impl Watch {
    /// Ready once for any number of events since the last time, and for good after the end.
    pub fn poll_ready(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.with_state(|state| {
            if std::mem::take(&mut state.is_ready) || state.has_ended {
                return Poll::Ready(());
            }
            state.waker.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
            Poll::Pending
        })
    }

    pub fn reactor(&self) -> &Rc<Reactor> {
        &self.reactor
    }

    /// For a caller that has not used up what the last event told of.
    pub fn stay_ready(&self) {
        self.with_state(|state| state.is_ready = true);
    }

    fn with_state<T>(&self, action: impl FnOnce(&mut WatchState) -> T) -> T {
        match &mut self.reactor.operations.borrow_mut()[self.key] {
            Operation::Watch(state) => action(state),
            _ => unreachable!("a watch keeps its place"),
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.reactor.operations.borrow_mut()[self.key] = Operation::Cancelled;
        let entry = opcode::AsyncCancel::new(self.key as u64).build().user_data(IGNORED);
        // SAFETY: a cancellation refers to no memory.
        unsafe { self.reactor.queue(entry) };
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use rustix::io_uring::{IORING_OFF_SQ_RING, IoringSqFlags, io_uring_params};

    use super::*;

    #[test]
    fn a_stale_hint_of_deferred_work_does_not_hold_the_core() {
        // Where io_uring is forbidden, there is no ring to get stuck on.
        let Ok(reactor) = Reactor::new(4) else { return };
        let (descriptor, params) = {
            let ring = reactor.ring.borrow();
            (ring.as_raw_fd(), ring.params().clone())
        };
        // SAFETY: both types are the kernel's `io_uring_params`, which puts the flags at that
        // offset of this mapping. The mapping is never removed.
        let flags = unsafe {
            let offset = std::mem::transmute::<io_uring::Parameters, io_uring_params>(params);
            let offset = offset.sq_off.flags as usize;
            let (access, at) = (libc::PROT_READ | libc::PROT_WRITE, IORING_OFF_SQ_RING as i64);
            let null = std::ptr::null_mut();
            let shared = libc::mmap(null, offset + 4, access, libc::MAP_SHARED, descriptor, at);
            assert_ne!(shared, libc::MAP_FAILED);
            AtomicU32::from_ptr(shared.byte_add(offset).cast())
        };
        flags.fetch_or(IoringSqFlags::TASKRUN.bits(), Ordering::SeqCst);
        assert!(reactor.ring.borrow_mut().submission().taskrun());

        reactor.enter(None);
        assert!(reactor.ring.borrow_mut().completion().is_empty());
    }
}
