//! The two ends of a connection, and the two pipes between them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use rand::RngExt;
use ringkeeper::runtime::backend::Socket;

use super::Network;
use crate::host::HostId;

/// Small enough that snapshots and backlogs make writers wait.
const WINDOW_BYTES: usize = 16 << 10;

/// One direction of a connection.
pub struct Pipe {
    network: Rc<Network>,
    pub from: HostId,
    pub to: HostId,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    /// With the time of arrival, which also holds back all that follow.
    segments: VecDeque<(Duration, Segment)>,
    bytes: usize,
    stalled_until: Duration,
    corrupts: bool,
    reader_is_gone: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

enum Segment {
    Data(BytesMut),
    Finish,
    Reset,
}

impl Pipe {
    /// Fails the reader now. The other end finds out when the reader has closed.
    pub fn reset(&self) {
        self.state.borrow_mut().segments.push_front((Duration::ZERO, Segment::Reset));
        self.wake_reader();
    }

    pub fn stall(&self, duration: Duration) {
        self.state.borrow_mut().stalled_until = self.network.world.now() + duration;
    }

    /// Flips a bit of what is sent next.
    pub fn corrupt(&self) {
        self.state.borrow_mut().corrupts = true;
    }

    pub(super) fn wake_reader(&self) {
        let state = self.state.borrow();
        if let (Some(reader), Some((arrival, _))) = (&state.reader, state.segments.front()) {
            self.network.world.wake_at(*arrival, reader);
        }
    }

    fn send(&self, segment: Segment) {
        let mut state = self.state.borrow_mut();
        let sent_at = self.network.world.now().max(state.stalled_until);
        state.segments.push_back((sent_at + self.network.latency(self.from, self.to), segment));
        if state.segments.len() == 1 {
            drop(state);
            self.wake_reader();
        }
    }

    fn has_arrived(&self, arrival: Duration) -> bool {
        arrival <= self.network.world.now() && self.network.carries(self.from, self.to)
    }
}

pub struct End {
    incoming: Rc<Pipe>,
    outgoing: Rc<Pipe>,
}

impl End {
    pub(super) fn pair(network: &Rc<Network>, one: HostId, other: HostId) -> (Self, Self) {
        let [there, back] = [(one, other), (other, one)].map(|(from, to)| {
            Rc::new(Pipe { network: network.clone(), from, to, state: RefCell::default() })
        });
        network.pipes.borrow_mut().extend([&there, &back].map(Rc::downgrade));
        let first = Self { incoming: back.clone(), outgoing: there.clone() };
        (first, Self { incoming: there, outgoing: back })
    }

    /// The other host answers bytes for a socket that it no longer has with a reset.
    fn write_to_nobody(&self, bytes: usize) -> io::Result<usize> {
        let state = self.incoming.state.borrow();
        match state.segments.iter().find(|(_, segment)| matches!(segment, Segment::Reset)) {
            Some((arrival, _)) if self.incoming.has_arrived(*arrival) => {
                return Err(ErrorKind::BrokenPipe.into());
            }
            Some(_) => {}
            None => {
                drop(state);
                self.incoming.send(Segment::Reset);
            }
        }
        Ok(bytes)
    }
}

impl Socket for End {
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let (pipe, mut filled) = (&self.incoming, 0);
        let state = &mut *pipe.state.borrow_mut();
        while let Some((arrival, segment)) = state.segments.front_mut()
            && pipe.has_arrived(*arrival)
            && filled < buffer.len()
        {
            match segment {
                Segment::Data(data) => {
                    let count = data.len().min(buffer.len() - filled);
                    data.copy_to_slice(&mut buffer[filled..][..count]);
                    filled += count;
                    if data.is_empty() {
                        state.segments.pop_front();
                    }
                }
                _ if filled > 0 => break,
                Segment::Finish => return Poll::Ready(Ok(0)),
                Segment::Reset => return Poll::Ready(Err(ErrorKind::ConnectionReset.into())),
            }
        }
        if filled > 0 {
            state.bytes -= filled;
            state.writer.take().into_iter().for_each(Waker::wake);
            return Poll::Ready(Ok(filled));
        }
        let world = &pipe.network.world;
        if let Some((arrival, _)) = state.segments.front().filter(|(at, _)| *at > world.now()) {
            world.wake_at(*arrival, cx.waker());
        }
        state.reader = Some(cx.waker().clone());
        Poll::Pending
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let world = &self.outgoing.network.world;
        let mut state = self.outgoing.state.borrow_mut();
        if state.reader_is_gone {
            return Poll::Ready(self.write_to_nobody(bytes.len()));
        }
        let mut count = bytes.len().min(WINDOW_BYTES - state.bytes);
        if count == 0 {
            state.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        if world.one_in(32) {
            count = world.rng().random_range(1..=count);
        }
        let mut data = BytesMut::from(&bytes[..count]);
        world.trace(crc32fast::hash(&data));
        if std::mem::take(&mut state.corrupts) {
            let bit = world.rng().random_range(..8 * count);
            data[bit / 8] ^= 1 << (bit % 8);
        }
        state.bytes += count;
        drop(state);
        self.outgoing.send(Segment::Data(data));
        Poll::Ready(Ok(count))
    }

    fn poll_close(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.outgoing.send(Segment::Finish);
        Poll::Ready(Ok(()))
    }
}

impl Drop for End {
    fn drop(&mut self) {
        let unread =
            self.incoming.state.replace(State { reader_is_gone: true, ..State::default() });
        unread.writer.into_iter().for_each(Waker::wake);
        if self.outgoing.network.is_on(self.outgoing.from) {
            self.outgoing.send(if unread.bytes > 0 { Segment::Reset } else { Segment::Finish });
        }
    }
}
