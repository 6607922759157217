//! What a connection has yet to send.

use std::collections::VecDeque;

use super::buffer::{Buffer, Pool};
use crate::limits::CONNECTION_UNSENT_BYTES_PAUSE;
use crate::state::State;
use crate::wire::RequestHeader;

/// Raises the stated length of a finished frame, for more bytes that are to be part of it.
pub fn lengthen(frame: &mut [u8], bytes: usize) {
    let length = frame.first_chunk_mut().expect("a frame starts with its length");
    *length = (u32::from_be_bytes(*length) + bytes as u32).to_be_bytes();
}

/// A read whose turn came while the client was not taking its output. Holding the version costs
/// far less than holding the reply.
pub struct Deferred {
    pub header: RequestHeader,
    pub body: Box<[u8]>,
    pub version: State,
    /// The frames that come after its reply.
    pub followers: Vec<u8>,
}

#[derive(Default)]
pub struct Output {
    pub frames: Buffer,
    /// These come after `frames`.
    deferred: VecDeque<Deferred>,
    follower_bytes: usize,
    /// No less than the bytes of unsent events.
    pub event_bytes: usize,
    /// Whether a reply may be among the unsent frames.
    pub has_reply: bool,
}

impl Output {
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty() && self.deferred.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.frames.len() >= CONNECTION_UNSENT_BYTES_PAUSE || !self.deferred.is_empty()
    }

    /// Lets `write` add frames after all others, and returns their length.
    pub fn append(&mut self, pool: &mut Pool<Vec<u8>>, write: impl FnOnce(&mut Vec<u8>)) -> usize {
        let out = match self.deferred.back_mut() {
            Some(last) => &mut last.followers,
            None => self.frames.back(pool),
        };
        let before = out.len();
        write(out);
        let length = out.len() - before;
        if !self.deferred.is_empty() {
            self.follower_bytes += length;
        }
        length
    }

    pub fn defer(&mut self, header: RequestHeader, body: &[u8], version: &State) {
        let (body, version) = (body.into(), version.clone());
        self.deferred.push_back(Deferred { header, body, version, followers: Vec::new() });
    }

    /// The oldest deferred read, if there is room for it. The caller adds its reply and its
    /// followers to `frames`.
    pub fn resume(&mut self) -> Option<Deferred> {
        let next =
            self.deferred.pop_front_if(|_| self.frames.len() < CONNECTION_UNSENT_BYTES_PAUSE)?;
        self.follower_bytes -= next.followers.len();
        if self.deferred.is_empty() {
            self.deferred = VecDeque::new();
        }
        Some(next)
    }

    /// Drops the first `count` bytes, and returns by how much `event_bytes` fell.
    pub fn consume(&mut self, count: usize, pool: &mut Pool<Vec<u8>>) -> usize {
        self.frames.consume(count, pool);
        self.has_reply &= !self.is_empty();
        let freed = self.event_bytes.saturating_sub(self.frames.len() + self.follower_bytes);
        self.event_bytes -= freed;
        freed
    }
}
