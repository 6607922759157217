//! Everything that the log has built up to one index: what a snapshot holds.

use std::collections::BTreeMap;
use std::io;

use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf};
use serde::{Deserialize, Serialize};

use super::raft::entry::{BatchId, decode, encode};
use super::raft::membership::{Membership, NodeId, Origin};
use super::raft::{LogId, StoredMembership, Types, log_id, position};
use crate::state::{Loader, State};
use crate::storage::Position;

pub type Snapshot = SnapshotOf<Types, Image>;

/// Cheap to clone, and a clone never changes.
#[derive(Clone)]
pub struct Image {
    pub applied: Option<LogId>,
    pub membership: StoredMembership,
    pub lanes: Lanes,
    pub state: State,
}

/// For each node, its epoch and the sequence number of the only batch that may come next.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Lanes(BTreeMap<NodeId, (u64, u64)>);

impl Lanes {
    /// Refuses a repeat, anything after a gap, and anything from before a restart.
    pub fn admit(&mut self, batch: BatchId) -> bool {
        let next = self.0.entry(batch.node).or_default();
        let is_next =
            (batch.epoch, batch.sequence) == *next || (batch.epoch > next.0 && batch.sequence == 0);
        if is_next {
            *next = (batch.epoch, batch.sequence + 1);
        }
        is_next
    }

    pub fn has_passed(&self, batch: BatchId) -> bool {
        self.0.get(&batch.node).is_some_and(|next| (batch.epoch, batch.sequence) < *next)
    }
}

/// A snapshot's first block, a stored format. The state's own blocks follow.
#[derive(Serialize, Deserialize)]
enum Preface {
    V1 {
        /// Index and term.
        applied: Option<(u64, u64)>,
        membership_at: Option<(u64, u64)>,
        membership: Membership,
        lanes: Lanes,
    },
}

impl Default for Image {
    fn default() -> Self {
        let (membership, lanes) = Default::default();
        Self { applied: None, membership, lanes, state: State::new() }
    }
}

impl Image {
    /// `Some` for an imported or restored state that no cluster has begun with yet.
    pub(super) fn seed(&self) -> Option<Origin> {
        let origin = Origin { zxid: self.state.zxid(), digest: self.state.digest() };
        (self.applied.is_none() && origin.digest != State::new().digest()).then_some(origin)
    }

    pub fn into_snapshot(self) -> Snapshot {
        let (last_log_id, last_membership) = (self.applied, self.membership.clone());
        Snapshot { meta: SnapshotMetaOf::<Types> { last_log_id, last_membership }, snapshot: self }
    }

    pub fn into_blocks(self) -> impl Iterator<Item = Vec<u8>> + Send {
        let store = |id: &Option<LogId>| id.as_ref().map(position).map(|at| (at.index, at.term));
        let preface = Preface::V1 {
            applied: store(&self.applied),
            membership_at: store(self.membership.log_id()),
            membership: self.membership.membership().clone(),
            lanes: self.lanes,
        };
        std::iter::once(encode(&preface)).chain(self.state.into_blocks())
    }
}

/// Takes what [`Image::into_blocks`] gave.
#[derive(Default)]
pub struct ImageLoader {
    preface: Option<Preface>,
    state: Loader,
}

impl ImageLoader {
    pub fn push(&mut self, block: &[u8]) -> io::Result<()> {
        if self.preface.is_some() {
            return self.state.push(block).map_err(invalid);
        }
        self.preface = Some(decode(block).map_err(invalid)?);
        Ok(())
    }

    pub fn finish(self) -> io::Result<Image> {
        let Preface::V1 { applied, membership_at, membership, lanes } =
            self.preface.ok_or_else(|| invalid("it is empty"))?;
        let load = |at: Option<_>| at.map(|(index, term)| log_id(Position { index, term }));
        Ok(Image {
            applied: load(applied),
            membership: StoredMembership::new(load(membership_at), membership),
            lanes,
            state: self.state.finish().map_err(invalid)?,
        })
    }
}

fn invalid(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("a snapshot is unreadable: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lane_admits_each_batch_once_and_in_order() {
        let mut lanes = Lanes::default();
        let script = [
            ((1, 1), false), // after a gap
            ((1, 0), true),
            ((1, 0), false), // a repeat
            ((1, 2), false),
            ((1, 1), true),
            ((2, 1), false), // a new start begins at 0
            ((1, 2), true),
            ((2, 0), true),
            ((1, 3), false), // fenced by the new start
            ((1, 0), false),
        ];
        for ((epoch, sequence), admitted) in script {
            let batch = BatchId { node: NodeId::default(), epoch, sequence };
            assert_eq!(lanes.admit(batch), admitted, "{batch:?}");
        }
    }
}
