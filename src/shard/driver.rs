//! Moves bytes and messages between a [`Shard`], its sockets and the Raft core.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use tokio::sync::mpsc;

use super::link::{Link, Proposal, Report};
use super::words::Mail;
use super::{Appetite, Key, Shard, Shared};
use crate::limits::REPORT_INTERVAL_MS;
use crate::runtime::{self, BoundSocket, Listener, Stream};
use crate::topology::Control;

const READ_BUFFER_BYTES: usize = 64 << 10;
/// What one connection may send before the others have their turn.
const SENT_BYTES_PER_TURN: usize = 1 << 20;
/// An accept fails for lack of files or memory, which an instant retry would not cure.
const ACCEPT_RETRY: Duration = Duration::from_millis(20);
/// How long a stopping node waits for a client to take its last replies and hang up.
const LINGER: Duration = Duration::from_millis(250);
/// The leader's answer may arrive before the entries that it speaks of.
const ANSWER_RETRY: Duration = Duration::from_millis(2);

/// One shard's sockets.
#[derive(Debug, Default)]
pub struct Listeners {
    pub plain: Option<BoundSocket>,
    /// Needs `tls` in the config.
    pub secure: Option<BoundSocket>,
}

/// Serves clients on this core until the Raft core drops its end of the inbox. The tasks that it
/// leaves behind end with the executor.
pub async fn run(index: usize, shared: Arc<Shared>, listeners: Listeners, link: Link) {
    let Link { proposals, reports, mut inbox, status, snapshot_requests, control } = link;
    shared.status.get_or_init(|| status);
    let mail = shared.take_mail(index);
    let driver = Rc::new(RefCell::new(Driver {
        shard: Shard::new(index, shared, runtime::now()),
        reports,
        snapshot_requests,
        read_buffer: vec![0; READ_BUFFER_BYTES].into(),
        connections: Vec::new(),
        workers: Default::default(),
    }));
    for (socket, secure) in [(listeners.plain, false), (listeners.secure, true)] {
        if let Some(socket) = socket {
            runtime::spawn(accept(driver.clone(), Listener::new(socket), secure));
        }
    }
    runtime::spawn(propose(driver.clone(), proposals));
    runtime::spawn(keep_time(driver.clone()));
    runtime::spawn(do_chores(driver.clone()));
    runtime::spawn(run_errands(driver.clone(), control));
    runtime::spawn(read_mail(driver.clone(), mail));
    while let Some(message) = inbox.recv().await {
        act(&driver, |shard| shard.handle_message(runtime::now(), message));
        if driver.borrow().shard.is_updating() {
            finish_update(&driver).await;
        }
        runtime::yield_if_needed().await;
    }
}

/// Waits for the chores to get through a large update, and lets those run whom it has held back.
async fn finish_update(driver: &Handle) {
    while driver.borrow().shard.is_updating() {
        runtime::yield_now().await;
    }
    runtime::yield_now().await;
    if let Some(garbage) = act(driver, Shard::poll_garbage) {
        runtime::spawn(runtime::blocking(move || drop(garbage)));
    }
}

type Handle = Rc<RefCell<Driver>>;

struct Driver {
    shard: Shard,
    reports: mpsc::Sender<Report>,
    snapshot_requests: mpsc::Sender<()>,
    read_buffer: Box<[u8]>,
    /// The task of each connection, by slot.
    connections: Vec<Option<Waker>>,
    /// The task of each [`Worker`], while it is idle.
    workers: [Option<Waker>; Worker::ALL.len()],
}

#[derive(Clone, Copy)]
enum Worker {
    Proposer,
    Timekeeper,
    Janitor,
    Courier,
}

impl Worker {
    const ALL: [Self; 4] = [Self::Proposer, Self::Timekeeper, Self::Janitor, Self::Courier];

    fn is_needed(self, shard: &Shard) -> bool {
        match self {
            Self::Proposer => shard.has_proposal(),
            Self::Timekeeper => shard.poll_deadline().is_some(),
            Self::Janitor => shard.has_chores(),
            Self::Courier => shard.has_errand(),
        }
    }

    async fn wait(self, driver: &Handle) {
        poll_fn(|cx| {
            let driver = &mut *driver.borrow_mut();
            if self.is_needed(&driver.shard) {
                return Poll::Ready(());
            }
            driver.workers[self as usize] = Some(cx.waker().clone());
            Poll::Pending
        })
        .await;
    }
}

/// How a connection's turn ended, if not by waiting.
enum Turn {
    Yield,
    Finished,
}

impl Driver {
    /// Passes on whatever the shard's last inputs have caused.
    fn dispatch(&mut self) {
        for key in self.shard.poll_woken() {
            if let Some(Some(task)) = self.connections.get(key.slot()) {
                task.wake_by_ref();
            }
        }
        for worker in Worker::ALL {
            let idle = &mut self.workers[worker as usize];
            if let Some(task) = idle.take_if(|_| worker.is_needed(&self.shard)) {
                task.wake();
            }
        }
        // Neither fails unless the node is stopping, or a snapshot has been asked for already.
        if let Some(report) = self.shard.poll_report() {
            self.reports.try_send(report).ok();
        }
        if self.shard.poll_snapshot_request() {
            self.snapshot_requests.try_send(()).ok();
        }
    }

    /// Takes in one batch at most, and sends what there is to send.
    fn take_turn(&mut self, key: Key, stream: &mut Stream, cx: &mut Context) -> Poll<Turn> {
        let (shard, now) = (&mut self.shard, runtime::now());
        // Whether more may be waiting, once a batch has been taken in.
        let mut more = None;
        let mut sent = 0;
        loop {
            while let bytes @ [_, ..] = shard.poll_transmit(key, now) {
                if sent >= SENT_BYTES_PER_TURN {
                    return Poll::Ready(Turn::Yield);
                }
                match stream.poll_write(cx, bytes) {
                    Poll::Ready(Ok(count)) => {
                        shard.handle_sent(key, count);
                        sent += count;
                    }
                    Poll::Ready(Err(_)) => return Poll::Ready(Turn::Finished),
                    Poll::Pending => {
                        shard.handle_blocked(key);
                        break;
                    }
                }
            }
            match shard.appetite(key) {
                Appetite::Finished => return Poll::Ready(Turn::Finished),
                Appetite::Wait => return Poll::Pending,
                Appetite::Resume if more.is_some() => return Poll::Ready(Turn::Yield),
                Appetite::Resume => {
                    shard.handle_bytes(key, now, &[]);
                    more = Some(true);
                }
                Appetite::Read if more == Some(true) => return Poll::Ready(Turn::Yield),
                // After a short read this only registers the task.
                Appetite::Read => {
                    let buffer =
                        &mut self.read_buffer[..READ_BUFFER_BYTES.min(shard.read_bytes_max())];
                    match ready!(stream.poll_read(cx, buffer)) {
                        Ok(0) => shard.handle_end_of_input(key),
                        Ok(count) => {
                            shard.handle_bytes(key, now, &buffer[..count]);
                            more = Some(more.is_some() || count == buffer.len());
                        }
                        Err(_) => return Poll::Ready(Turn::Finished),
                    }
                }
            }
        }
    }
}

fn act<T>(driver: &Handle, input: impl FnOnce(&mut Shard) -> T) -> T {
    let driver = &mut *driver.borrow_mut();
    let output = input(&mut driver.shard);
    driver.dispatch();
    output
}

async fn accept(driver: Handle, listener: Listener, secure: bool) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                if let Some(key) =
                    act(&driver, |shard| shard.handle_accepted(runtime::now(), peer, secure))
                {
                    runtime::spawn(serve(driver.clone(), key, stream));
                }
                runtime::yield_if_needed().await;
            }
            // The client has left already.
            Err(error) if is_departure(&error) => {}
            Err(error) => {
                if act(&driver, |shard| shard.may_complain(runtime::now())) {
                    tracing::warn!("cannot accept a client: {error}. Check ulimit -n");
                }
                runtime::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

fn is_departure(error: &io::Error) -> bool {
    use io::ErrorKind::{ConnectionAborted, ConnectionReset, NotConnected};
    matches!(error.kind(), ConnectionAborted | ConnectionReset | NotConnected)
}

// An `async fn` would hold its arguments twice, and there is one of these for every client.
#[expect(clippy::manual_async_fn)]
fn serve(driver: Handle, key: Key, mut stream: Stream) -> impl Future<Output = ()> {
    async move {
        let mut take_turn = |cx: &mut Context| {
            let driver = &mut *driver.borrow_mut();
            if driver.connections.len() <= key.slot() {
                driver.connections.resize(key.slot() + 1, None);
            }
            driver.connections[key.slot()].get_or_insert_with(|| cx.waker().clone());
            let turn = driver.take_turn(key, &mut stream, cx);
            driver.dispatch();
            turn
        };
        while let Turn::Yield = poll_fn(&mut take_turn).await {
            runtime::yield_now().await;
        }
        driver.borrow_mut().connections[key.slot()] = None;
        if driver.borrow().shard.is_stopping() {
            Box::pin(runtime::timeout(LINGER, linger(&driver, &mut stream))).await.ok();
        }
        act(&driver, |shard| shard.handle_gone(key));
    }
}

/// Closing on unread requests would reset the socket, and could cost the client its last replies.
async fn linger(driver: &Handle, stream: &mut Stream) -> io::Result<()> {
    poll_fn(|cx| stream.poll_close(cx)).await?;
    while poll_fn(|cx| stream.poll_read(cx, &mut driver.borrow_mut().read_buffer)).await? > 0 {
        runtime::yield_if_needed().await;
    }
    Ok(())
}

/// The first write wakes this task, which then runs after every connection that was ready with
/// it. That is all the batching there is.
async fn propose(driver: Handle, proposals: mpsc::Sender<Proposal>) {
    loop {
        Worker::Proposer.wait(&driver).await;
        let Ok(permit) = proposals.reserve().await else { return };
        if let Some(proposal) = act(&driver, Shard::poll_proposal) {
            permit.send(proposal);
        }
    }
}

async fn keep_time(driver: Handle) {
    loop {
        Worker::Timekeeper.wait(&driver).await;
        // No deadline that is set during this sleep can fall inside it.
        let latest = runtime::now() + Duration::from_millis(REPORT_INTERVAL_MS);
        let deadline = driver.borrow().shard.poll_deadline();
        runtime::sleep_until(deadline.map_or(latest, |deadline| deadline.min(latest))).await;
        act(&driver, |shard| shard.handle_time(runtime::now()));
        runtime::yield_if_needed().await;
    }
}

async fn do_chores(driver: Handle) {
    loop {
        Worker::Janitor.wait(&driver).await;
        act(&driver, Shard::do_chores);
        runtime::yield_now().await;
    }
}

async fn run_errands(driver: Handle, control: Control) {
    loop {
        Worker::Courier.wait(&driver).await;
        let Some((key, action)) = act(&driver, Shard::poll_errand) else { continue };
        let answer = control.act(action).await;
        while !act(&driver, |shard| shard.handle_answer(runtime::now(), key, &answer)) {
            runtime::sleep(ANSWER_RETRY).await;
        }
    }
}

async fn read_mail(driver: Handle, mut mail: mpsc::UnboundedReceiver<Mail>) {
    while let Some(letter) = mail.recv().await {
        act(&driver, |shard| shard.handle_mail(runtime::now(), letter));
        runtime::yield_now().await;
    }
}
