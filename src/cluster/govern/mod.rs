//! Changes of membership and leadership. The leader makes them, one at a time.

mod actions;
mod draft;
pub mod errands;
pub mod joining;
pub mod placement;
mod reconfig;
mod roll_call;
mod view;

use openraft::raft::Precondition;
use tokio::sync::MutexGuard;

pub use self::actions::perform;
pub use self::draft::Draft;
use self::draft::check_quorum;
use self::roll_call::roll_call;
pub use self::view::topology;
use super::Replica;
use crate::runtime;
use crate::topology::Refusal;

/// Edits the present membership, and commits the result unless it would lose the quorum.
async fn amend(
    replica: &Replica,
    edit: impl FnOnce(&mut Draft) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    Turn { replica, _alone: replica.amending.lock().await }.amend(edit).await
}

/// While it is held, nothing else on this node changes the membership.
struct Turn<'a> {
    replica: &'a Replica,
    _alone: MutexGuard<'a, ()>,
}

impl<'a> Turn<'a> {
    fn if_free(replica: &'a Replica) -> Option<Self> {
        Some(Self { replica, _alone: replica.amending.try_lock().ok()? })
    }

    async fn amend(
        &self,
        edit: impl FnOnce(&mut Draft) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let replica = self.replica;
        let present = replica.metrics().membership_config;
        let mut draft = Draft::of(present.membership());
        edit(&mut draft)?;
        let goal = draft.build()?;
        // A change that is not committed yet may still be lost.
        if goal == *present.membership() && present == replica.metrics().committed_membership_config
        {
            return Ok(());
        }
        roll_call(replica, |up| check_quorum(&goal, up)).await?;
        let unchanged =
            Precondition::LastMembershipLogId { last_membership_log_id: *present.log_id() };
        let change = replica.raft.change_membership_if(goal, false, [unchanged]);
        match runtime::timeout(3 * replica.patience(), change).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(Refusal::Unavailable(
                "the leader could not commit the change; see whether it took effect, and try again"
                    .into(),
            )),
        }
    }
}
