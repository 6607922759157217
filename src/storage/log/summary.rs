//! The changes that a log is made of, and what they add up to.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

use super::{Position, Record};
use crate::storage::frame::{Frame, Kind, Stored};

/// No log gets this far, and counting on from here cannot overflow.
const INDEX_MAX: u64 = u64::MAX / 2;

pub enum Change {
    Entry(Record),
    Truncate { from: u64 },
    Purge(Position),
    Vote(Bytes),
}

impl Change {
    pub fn frame(&self) -> Frame<'_> {
        let (kind, index, term, payload): (_, _, _, &[u8]) = match self {
            Self::Entry(record) => (Kind::Entry, record.index, record.term, &record.payload),
            Self::Truncate { from } => (Kind::Truncate, *from, 0, &[]),
            Self::Purge(through) => (Kind::Purge, through.index, through.term, &[]),
            Self::Vote(vote) => (Kind::Vote, 0, 0, vote),
        };
        Frame { kind, index, term, payload }
    }

    /// The change as recovery needs it: an entry's payload stays on disk.
    pub fn outline(frame: &Stored) -> Option<Self> {
        let Stored { index, term, .. } = *frame;
        match frame.kind {
            Kind::Entry | Kind::Purge if index > INDEX_MAX => None,
            Kind::Entry => Some(Self::Entry(Record { index, term, payload: Bytes::new() })),
            Kind::Truncate => Some(Self::Truncate { from: index }),
            Kind::Purge => Some(Self::Purge(Position { index, term })),
            Kind::Vote => Some(Self::Vote(frame.payload()?.into())),
            Kind::Block | Kind::End | Kind::Content => None,
        }
    }

    /// Which of the consecutive entries `held` are left afterwards.
    pub fn survivors(&self, held: Range<u64>) -> Range<u64> {
        let clamp = |index: u64| index.clamp(held.start, held.end);
        match self {
            Self::Truncate { from } => held.start..clamp(*from),
            Self::Purge(through) => clamp(through.index.saturating_add(1))..held.end,
            Self::Entry(_) | Self::Vote(_) => held,
        }
    }
}

/// A log without its payloads.
#[derive(Clone, Default)]
pub struct Summary {
    entries: Range<u64>,
    /// Where each term starts.
    terms: VecDeque<Position>,
    purged: Option<Position>,
    vote: Option<Bytes>,
}

impl Summary {
    pub fn apply(&mut self, change: &Change) {
        self.entries = change.survivors(self.entries.clone());
        match change {
            Change::Entry(Record { index, term, .. }) => {
                if self.entries.is_empty() {
                    self.entries.start = *index;
                    self.terms.clear();
                }
                self.entries.end = index + 1;
                if self.terms.back().is_none_or(|start| start.term != *term) {
                    self.terms.push_back(Position { index: *index, term: *term });
                }
            }
            Change::Truncate { from } => {
                self.terms.truncate(self.terms.partition_point(|start| start.index < *from));
            }
            Change::Purge(through) => {
                if self.purged.is_none_or(|purged| purged.index < through.index) {
                    self.purged = Some(*through);
                }
                while self.terms.get(1).is_some_and(|next| next.index <= self.entries.start) {
                    self.terms.pop_front();
                }
            }
            Change::Vote(vote) => self.vote = Some(vote.clone()),
        }
    }

    /// What a segment repeats at its head, since the segments before it will be recycled.
    pub fn lasting_changes(&self) -> impl Iterator<Item = Change> + use<> {
        self.purged.map(Change::Purge).into_iter().chain(self.vote.clone().map(Change::Vote))
    }

    /// With no entry held, the ones before `index` may have been in segments that are gone.
    pub fn may_go_on_with(&self, index: u64) -> bool {
        match self.entries.is_empty() {
            true => self.purged.is_none_or(|purged| purged.index < index),
            false => index == self.entries.end,
        }
    }

    pub fn entries(&self) -> Range<u64> {
        self.entries.clone()
    }

    pub fn last(&self) -> Option<Position> {
        let last = self.entries().next_back().zip(self.terms.back());
        last.map(|(index, start)| Position { index, term: start.term }).or(self.purged)
    }

    pub fn purged(&self) -> Option<Position> {
        self.purged
    }

    pub fn vote(&self) -> Option<&Bytes> {
        self.vote.as_ref()
    }
}
