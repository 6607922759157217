//! Bugs planted from outside the server, each of which a checker must catch.

use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ringkeeper::runtime::backend::Socket;

use crate::faults::Fault;
use crate::history::Rule;
use crate::host::address;
use crate::node::{CLIENT_PORT, PEER_PORT};
use crate::scenario::{Scenario, Script};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bug {
    /// Writes are acknowledged before they are on the disk.
    DiskLies,
    /// The nodes' clocks run at four times the clients' speed.
    ClockRaces,
    /// A write is sent again, with nothing to tell it from the first.
    WriteResent,
    EventSkipped,
    EventDoubled,
    /// An event leaves after the frame that should follow it.
    EventLate,
    /// A sync is answered without asking a quorum.
    SyncSkipped,
    /// A read of a missing node is answered from a state that is too old.
    StaleReply,
    EphemeralStays,
    /// Node 3 is told of other ACLs than the rest.
    ReplicaMisled,
    /// No write gets through.
    WritesSwallowed,
}

const RESENT_XID: [u8; 4] = (-77i32).to_be_bytes();
const PEER_HEADER_BYTES: usize = 12;

impl Bug {
    pub fn tap(self, socket: Box<dyn Socket>, to: SocketAddr) -> Box<dyn Socket> {
        let is_peer = self == Self::ReplicaMisled;
        if !(if is_peer { to == address(3, PEER_PORT) } else { to.port() == CLIENT_PORT }) {
            return socket;
        }
        let (up, down, held) = Default::default();
        Box::new(Tap { bug: self, socket, up, down, held, is_raw: false })
    }

    /// A request has its length, its xid and its opcode first.
    fn rewrite_request(self, mut frame: Vec<u8>) -> Vec<u8> {
        let opcode = int_at(&frame, 8);
        match self {
            Self::WriteResent if opcode == 1 && find(&frame, b"/journal/").is_some() => {
                [&frame[..], &frame[..4], &RESENT_XID, &frame[8..]].concat()
            }
            // It becomes an `exists` of the same path, which has one more byte.
            Self::SyncSkipped if opcode == 9 => {
                (frame[3], frame[11]) = (frame[3] + 1, 3);
                [frame, vec![0]].concat()
            }
            Self::EphemeralStays if find(&frame, b"/keys/").is_some() => {
                substitute(&mut frame, b"anyone\0\0\0\x01", 0);
                frame
            }
            Self::WritesSwallowed if [1, 14].contains(&opcode) => Vec::new(),
            Self::ReplicaMisled => {
                substitute(&mut frame, b"\0\0\0\x01\0\0\0\x1f", 0x0f);
                let body_crc = crc32fast::hash(&frame[PEER_HEADER_BYTES..]);
                frame[4..8].copy_from_slice(&body_crc.to_le_bytes());
                let header_crc = crc32fast::hash(&frame[..8]);
                frame[8..PEER_HEADER_BYTES].copy_from_slice(&header_crc.to_le_bytes());
                frame
            }
            _ => frame,
        }
    }

    /// A reply has its length, its xid and its zxid first.
    fn rewrite_reply(self, mut frame: Vec<u8>, held: &mut Vec<u8>) -> Vec<u8> {
        match (self, int_at(&frame, 4)) {
            (Self::EventSkipped, -1) => Vec::new(),
            (Self::EventDoubled, -1) => frame.repeat(2),
            (Self::EventLate, -1) => std::mem::replace(held, frame),
            (Self::StaleReply, 1..) if int_at(&frame, 16) != 0 => {
                frame[8..16].fill(0);
                frame
            }
            _ if frame[4..8] == RESENT_XID => Vec::new(),
            _ => [frame, std::mem::take(held)].concat(),
        }
    }
}

fn int_at(bytes: &[u8], offset: usize) -> i32 {
    i32::from_be_bytes(*bytes[offset..].first_chunk().unwrap())
}

fn find(bytes: &[u8], pattern: &[u8]) -> Option<usize> {
    bytes.windows(pattern.len()).position(|window| window == pattern)
}

/// Changes the last byte of the pattern's first match.
fn substitute(bytes: &mut [u8], pattern: &[u8], last: u8) {
    if let Some(start) = find(bytes, pattern) {
        bytes[start + pattern.len() - 1] = last;
    }
}

/// A relay inside the caller's socket.
struct Tap {
    bug: Bug,
    socket: Box<dyn Socket>,
    up: Lane,
    down: Lane,
    held: Vec<u8>,
    /// Its answer has no frames of the client protocol.
    is_raw: bool,
}

#[derive(Default)]
struct Lane {
    partial: Vec<u8>,
    rewritten: Vec<u8>,
}

impl Lane {
    fn take_frame(&mut self, is_peer: bool) -> Option<Vec<u8>> {
        let prefix = *self.partial.first_chunk()?;
        let length = match is_peer {
            true => u32::from_le_bytes(prefix) as usize + PEER_HEADER_BYTES,
            false => u32::from_be_bytes(prefix) as usize + prefix.len(),
        };
        (self.partial.len() >= length).then(|| self.partial.drain(..length).collect())
    }
}

impl Tap {
    fn flush(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while !self.up.rewritten.is_empty()
            && let Poll::Ready(sent) = self.socket.poll_write(cx, &self.up.rewritten)?
        {
            self.up.rewritten.drain(..sent);
        }
        Ok(())
    }
}

impl Socket for Tap {
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        self.flush(cx)?;
        while self.down.rewritten.is_empty() {
            let count = ready!(self.socket.poll_read(cx, buffer))?;
            if count == 0 || self.is_raw {
                return Poll::Ready(Ok(count));
            }
            self.down.partial.extend(&buffer[..count]);
            while let Some(frame) = self.down.take_frame(false) {
                self.down.rewritten.extend(self.bug.rewrite_reply(frame, &mut self.held));
            }
        }
        let count = buffer.len().min(self.down.rewritten.len());
        buffer[..count].copy_from_slice(self.down.rewritten.drain(..count).as_slice());
        Poll::Ready(Ok(count))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let (is_peer, is_word) = (self.bug == Bug::ReplicaMisled, bytes.len() == 4);
        self.is_raw = is_peer || is_word;
        if is_word { &mut self.up.rewritten } else { &mut self.up.partial }.extend(bytes);
        while let Some(frame) = self.up.take_frame(is_peer) {
            self.up.rewritten.extend(self.bug.rewrite_request(frame));
        }
        Poll::Ready(self.flush(cx).map(|()| bytes.len()))
    }

    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket.poll_close(cx)
    }
}

/// Within a few seeds the bug must break this rule, in a run that is clean without it.
#[track_caller]
fn assert_caught(bug: Bug, faults: &[Fault], rule: Rule) {
    let (faults, duration) = (faults.to_vec(), Duration::from_secs(3));
    let script: Script = |nemesis, _| {
        Box::pin(async { nemesis.network.link(1, 3).delay.set(Duration::from_millis(100)) })
    };
    // Only a node that lags shows whether a sync works.
    let script = (bug == Bug::SyncSkipped).then_some(script);
    let sound = Scenario { faults, duration, script, ..Scenario::calm(0) };
    let mut found = Vec::new();
    for seed in 0..40 {
        let verdict = Scenario { seed, bug: Some(bug), ..sound.clone() }.run().verdict;
        if verdict.as_ref().is_err_and(|violation| violation.rule == rule) {
            return Scenario { seed, ..sound }.run().verdict.unwrap();
        }
        found.extend(verdict.err().map(|violation| violation.rule));
    }
    panic!("{bug:?} did not break {rule:?}; the runs found {found:?}");
}

#[test]
fn acknowledging_before_the_disk_is_caught() {
    assert_caught(Bug::DiskLies, &[Fault::Blackout], Rule::Durable);
}

#[test]
fn resending_without_the_duplicate_check_is_caught() {
    assert_caught(Bug::WriteResent, &[], Rule::Once);
}

#[test]
fn a_skipped_doubled_or_late_event_is_caught() {
    for bug in [Bug::EventSkipped, Bug::EventDoubled, Bug::EventLate] {
        assert_caught(bug, &[], Rule::Watches);
    }
}

#[test]
fn a_sync_without_a_quorum_is_caught() {
    assert_caught(Bug::SyncSkipped, &[], Rule::Linearizable);
}

#[test]
fn a_reply_from_the_past_is_caught() {
    assert_caught(Bug::StaleReply, &[], Rule::SessionOrder);
}

#[test]
fn an_ephemeral_that_outlives_its_session_is_caught() {
    assert_caught(Bug::EphemeralStays, &[], Rule::Content);
}

#[test]
fn an_early_expiry_is_caught() {
    assert_caught(Bug::ClockRaces, &[], Rule::SessionLife);
}

#[test]
fn a_diverged_replica_is_caught() {
    assert_caught(Bug::ReplicaMisled, &[], Rule::Agreement);
}

#[test]
fn service_that_never_returns_is_caught() {
    assert_caught(Bug::WritesSwallowed, &[], Rule::Recovery);
}
