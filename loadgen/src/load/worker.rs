//! One thread's event loop.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::Shared;
use super::connection::{Connection, Phase};
use super::schedule::Nanos;
use super::tally::Tally;
use crate::client::REFUSAL_HINT;

const TIMER: Token = Token(usize::MAX);
/// The longest sleep, and how often lost connections are reopened.
const TICK: Duration = Duration::from_millis(20);
/// How long to wait at the end for answers, and then again for sessions to close.
const GRACE: Duration = Duration::from_secs(5);
/// Stays below ZooKeeper's default listen backlog of 50.
const HANDSHAKES_MAX: usize = 48;

pub struct Worker<'a> {
    shared: &'a Shared,
    connections: Vec<Connection<'a>>,
    tally: Tally,
    poll: Poll,
    events: Events,
    scratch: Box<[u8]>,
    /// Wakes the loop for the next planned request: epoll's timeout counts whole milliseconds.
    timer: OwnedFd,
    armed_for: Option<Nanos>,
    /// Counts planned requests over this worker's connections, in the order that they are due.
    turn: u64,
    lost: VecDeque<(usize, io::Error)>,
    next_reconnect: Instant,
    /// The connection whose keep-alive is next, and when the one before it was due.
    sweep: (usize, Instant),
}

impl<'a> Worker<'a> {
    /// Opens the sessions. Any failure at this stage is final.
    pub fn open(shared: &'a Shared, connections: Vec<Connection<'a>>) -> Result<Self> {
        let poll = Poll::new()?;
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        poll.registry().register(&mut SourceFd(&timer.as_raw_fd()), TIMER, Interest::READABLE)?;
        let mut worker = Self {
            shared,
            connections,
            tally: Tally::new(shared.schedule.window.clone()),
            poll,
            events: Events::with_capacity(1024),
            scratch: vec![0; 512 << 10].into(),
            timer,
            armed_for: None,
            turn: 0,
            lost: VecDeque::new(),
            next_reconnect: Instant::now(),
            sweep: (0, Instant::now()),
        };
        let total = worker.connections.len();
        for first in (0..total).step_by(HANDSHAKES_MAX) {
            let batch = first..total.min(first + HANDSHAKES_MAX);
            batch.clone().for_each(|slot| worker.connect(slot));
            while worker.connections[batch.clone()].iter().any(|c| c.phase != Phase::Ready) {
                if let Some((slot, error)) = worker.lost.pop_front() {
                    let server = worker.connections[slot].server();
                    bail!(
                        "connection {} of {total} to {server}: {error}; {REFUSAL_HINT}",
                        slot + 1
                    );
                }
                worker.wait()?;
            }
        }
        Ok(worker)
    }

    /// Works until the schedule ends, or until the run is abandoned.
    pub fn run(mut self) -> Result<Tally> {
        let Shared { pulse, schedule, .. } = self.shared;
        let now = || pulse.time(Instant::now()).unwrap_or(0);
        if schedule.rate.is_none() {
            (0..self.connections.len()).for_each(|slot| self.send(slot));
        }
        let give_up = schedule.window.end + GRACE.as_nanos() as Nanos;
        while now() < schedule.window.end
            || (now() < give_up && self.connections.iter().any(Connection::has_work))
        {
            if pulse.is_abandoned() {
                return Ok(self.tally);
            }
            self.send_planned(now())?;
            self.wait()?;
            self.reconnect();
        }

        let end = now();
        (0..self.connections.len())
            .for_each(|slot| self.with(slot, |c, tally| c.close(end, tally)));
        let deadline = Instant::now() + GRACE;
        while Instant::now() < deadline && !self.connections.iter().all(Connection::is_closed) {
            self.wait()?;
        }
        Ok(self.tally)
    }

    /// At a fixed rate, wakes the connections whose turn has come and sets the timer.
    fn send_planned(&mut self, now: Nanos) -> io::Result<()> {
        let count = self.connections.len() as u64;
        // A connection sends all that it owes, so one round is enough however late we are.
        let last_turn = self.turn + count;
        loop {
            let slot = (self.turn % count) as usize;
            let Some(planned) = self.connections[slot].planned(self.turn / count) else {
                return Ok(());
            };
            if planned > now || self.turn == last_turn {
                return self.arm(planned);
            }
            self.send(slot);
            self.turn += 1;
        }
    }

    fn arm(&mut self, planned: Nanos) -> io::Result<()> {
        if self.armed_for.replace(planned) != Some(planned) {
            let now = self.shared.pulse.time(Instant::now()).unwrap_or(0);
            // Zero would disarm the timer.
            let delay = Duration::from_nanos(planned.saturating_sub(now).max(1));
            let once = Itimerspec {
                it_interval: Timespec::default(),
                it_value: delay.try_into().map_err(io::Error::other)?,
            };
            time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
        }
        Ok(())
    }

    /// Waits at most a tick, and handles what happened.
    fn wait(&mut self) -> io::Result<()> {
        let limit = TICK.min(self.keep_alive_gap());
        match self.poll.poll(&mut self.events, Some(limit)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            other => other?,
        }
        for event in self.events.iter().filter(|event| event.token() != TIMER) {
            let Token(slot) = event.token();
            let connection = &mut self.connections[slot];
            if let Err(error) = connection.handle(event, &mut self.scratch, &mut self.tally) {
                connection.drop_socket(&mut self.tally);
                self.lost.push_back((slot, error));
            }
        }
        self.keep_alive();
        Ok(())
    }

    fn keep_alive_gap(&self) -> Duration {
        (self.connections[0].timeout / 3 / self.connections.len() as u32)
            .max(Duration::from_nanos(1))
    }

    /// Visits are spread evenly, so that many idle connections do not ping in bursts.
    fn keep_alive(&mut self) {
        let (instant, count) = (Instant::now(), self.connections.len());
        let gap = self.keep_alive_gap();
        while let (slot, last_visit) = self.sweep
            && last_visit + gap < instant
        {
            self.with(slot, |connection, _| connection.keep_alive(instant));
            self.sweep = ((slot + 1) % count, last_visit + gap);
        }
    }

    fn reconnect(&mut self) {
        if !self.lost.is_empty() && self.next_reconnect <= Instant::now() {
            self.next_reconnect = Instant::now() + TICK;
            for _ in 0..self.lost.len().min(HANDSHAKES_MAX) {
                let (slot, _cause) = self.lost.pop_front().expect("counted above");
                self.connect(slot);
            }
        }
    }

    fn connect(&mut self, slot: usize) {
        let connected = self.connections[slot].connect(self.poll.registry(), Token(slot));
        self.with(slot, |_, _| connected);
    }

    fn send(&mut self, slot: usize) {
        self.with(slot, |connection, _| connection.send(Instant::now()));
    }

    /// Runs `action` on a connection, which is lost if that fails.
    fn with(
        &mut self,
        slot: usize,
        action: impl FnOnce(&mut Connection<'a>, &mut Tally) -> io::Result<()>,
    ) {
        let connection = &mut self.connections[slot];
        if let Err(error) = action(connection, &mut self.tally) {
            connection.drop_socket(&mut self.tally);
            self.lost.push_back((slot, error));
        }
    }
}
