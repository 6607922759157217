//! What a connection has yet to send.

use std::collections::VecDeque;

use super::buffer::{Buffer, Pool};
use super::long::Long;
use crate::limits::CONNECTION_UNSENT_BYTES_PAUSE;
use crate::state::State;
use crate::wire::RequestHeader;

/// Raises the stated length of a finished frame, for more bytes that are to be part of it.
pub fn lengthen(frame: &mut [u8], bytes: usize) {
    let length = frame.first_chunk_mut().expect("a frame starts with its length");
    *length = (u32::from_be_bytes(*length) + bytes as u32).to_be_bytes();
}

/// A reply that is made only as the client takes its output. Holding a version costs far less
/// than holding the reply.
pub enum Deferred {
    /// Its turn came while the output was full.
    Read {
        header: RequestHeader,
        body: Box<[u8]>,
        version: State,
    },
    Long(Long),
}

impl Deferred {
    fn held_bytes(&self) -> usize {
        size_of::<(Self, Vec<u8>)>()
            + match self {
                Self::Read { body, .. } => body.len(),
                Self::Long(long) => long.held_bytes(),
            }
    }
}

/// Deferred replies, each with the frames that follow it. It is never empty.
#[derive(Default)]
struct Backlog {
    replies: VecDeque<(Deferred, Vec<u8>)>,
    bytes: usize,
}

#[derive(Default)]
pub struct Output {
    pub frames: Buffer,
    /// It comes after `frames`.
    backlog: Option<Box<Backlog>>,
    /// No less than the bytes of unsent events.
    pub event_bytes: usize,
    /// Whether a reply may be among the unsent frames.
    pub has_reply: bool,
}

impl Output {
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty() && self.backlog.is_none()
    }

    pub fn is_full(&self) -> bool {
        !self.is_below(CONNECTION_UNSENT_BYTES_PAUSE)
    }

    pub fn is_below(&self, bytes: usize) -> bool {
        self.frames.len() < bytes && self.backlog.is_none()
    }

    pub fn held_bytes(&self) -> usize {
        let working_bytes = match self.backlog.as_ref().and_then(|backlog| backlog.replies.front())
        {
            Some((Deferred::Long(long), _)) => long.working_bytes(),
            _ => 0,
        };
        self.frames.held_bytes() + self.backlog_bytes() + working_bytes
    }

    fn backlog_bytes(&self) -> usize {
        self.backlog.as_ref().map_or(0, |backlog| backlog.bytes)
    }

    /// Lets `write` add frames after all others, and returns their length.
    pub fn append(&mut self, pool: &mut Pool<Vec<u8>>, write: impl FnOnce(&mut Vec<u8>)) -> usize {
        let out = match self.backlog.as_mut().and_then(|backlog| backlog.replies.back_mut()) {
            Some((_, followers)) => followers,
            None => self.frames.back(pool),
        };
        let before = out.len();
        write(out);
        let length = out.len() - before;
        if let Some(backlog) = &mut self.backlog {
            backlog.bytes += length;
        }
        length
    }

    pub fn defer(&mut self, reply: Deferred) {
        let backlog = self.backlog.get_or_insert_default();
        backlog.bytes += reply.held_bytes();
        backlog.replies.push_back((reply, Vec::new()));
    }

    /// The oldest deferred reply, and the frames that it is to be added to.
    pub fn next_deferred(&mut self) -> Option<(&mut Deferred, &mut Buffer)> {
        Some((&mut self.backlog.as_mut()?.replies.front_mut()?.0, &mut self.frames))
    }

    /// Ends the oldest deferred reply, unless it goes on as `rest`.
    pub fn finish_deferred(&mut self, rest: Option<Long>, pool: &mut Pool<Vec<u8>>) {
        let mut backlog = self.backlog.take().expect("there is a deferred reply");
        let (finished, followers) = backlog.replies.pop_front().expect("it is never empty");
        backlog.bytes -= finished.held_bytes();
        if let Some(rest) = rest.map(Deferred::Long) {
            backlog.bytes += rest.held_bytes();
            backlog.replies.push_front((rest, followers));
        } else {
            backlog.bytes -= followers.len();
            self.frames.extend(&followers, pool);
        }
        self.backlog = Some(backlog).filter(|backlog| !backlog.replies.is_empty());
    }

    /// Drops the first `count` bytes.
    pub fn consume(&mut self, count: usize, pool: &mut Pool<Vec<u8>>) {
        self.frames.consume(count, pool);
        self.has_reply &= !self.is_empty();
        self.event_bytes = self.event_bytes.min(self.frames.len() + self.backlog_bytes());
    }
}
