//! The leader carries out an operator's action.

use super::{Draft, amend, joining, placement, reconfig, view};
use crate::cluster::Replica;
use crate::cluster::raft::membership::NodeId;
use crate::topology::{Action, Answer, Name, Refusal};

/// `None` if this node does not lead, or has just stepped aside so that another can act.
pub async fn perform(replica: &Replica, action: Action) -> Option<Answer> {
    replica.leader.get().filter(|leader| leader.node == replica.node)?;
    replica.identity().cluster?;
    let summary = format!("{action:?}");
    let done = match action {
        Action::Show => return Some(Ok(view::topology(replica))),
        Action::Add { peer, id, watcher, traits } => {
            joining::add(replica, peer, id, watcher, traits).await
        }
        Action::Remove(name) => unseat(replica, &name, Draft::remove).await?,
        Action::Demote(name) => {
            unseat(replica, &name, |draft, id| draft.set_watcher(id, true)).await?
        }
        Action::Reconfig(request) => return reconfig::perform(replica, request).await,
        Action::Promote(name) => {
            // A watcher that keeps up goes straight to voting, and so never stops serving.
            let ready = replica.keeping_up(joining::PROMOTION_CHECK_INTERVAL).await;
            amend(replica, |draft| draft.find(&name).map(|id| draft.promote(id, &ready))).await
        }
        Action::Set(name, traits) => {
            amend(replica, |draft| draft.set_traits(draft.find(&name)?, traits)).await
        }
        Action::PreferZone(zone) => amend(replica, |draft| draft.prefer_zone(zone)).await,
        Action::SetQuorums(sizes) => amend(replica, |draft| draft.set_quorums(sizes)).await,
        Action::Reelect(name) => reelect(replica, name).await?,
    };
    Some(done.map(|()| {
        tracing::info!(action = summary, "changed the cluster");
        view::topology(replica)
    }))
}

/// Takes a node's vote away. A leader leaves that to its successor, so that writes do not pause.
async fn unseat(
    replica: &Replica,
    name: &Name,
    edit: impl Fn(&mut Draft, u32),
) -> Option<Result<(), Refusal>> {
    let edit = |draft: &mut Draft| draft.find(name).map(|id| edit(draft, id));
    let mut trial = Draft::of(replica.metrics().membership_config.membership());
    let goal = edit(&mut trial).and_then(|()| trial.finish(&replica.reachable()));
    match goal {
        Ok(goal) if goal.votes(&replica.node) => Some(amend(replica, edit).await),
        Ok(_) => reelect(replica, None).await?.err().map(Err),
        Err(refusal) => Some(Err(refusal)),
    }
}

/// `None` if the election went another way, so that whoever leads now should try again.
async fn reelect(replica: &Replica, name: Option<Name>) -> Option<Result<(), Refusal>> {
    let chosen = match &name {
        Some(name) => eligible(replica, name),
        None => placement::successor(replica)
            .ok_or_else(|| Refusal::Conflict("no other voter that may lead can be reached".into())),
    };
    let successor = match chosen {
        Ok(successor) if successor != replica.node => successor,
        nothing_to_do => return Some(nothing_to_do.map(drop)),
    };
    if !placement::catches_up(replica, successor).await {
        let lags = format!("node {} lags too far behind to take over", successor.id);
        return Some(Err(Refusal::Unavailable(lags)));
    }
    let moved = placement::transfer(replica, successor).await;
    let is_as_asked = name.is_none() || replica.leader.get()?.node == successor;
    (moved && is_as_asked).then_some(Ok(()))
}

fn eligible(replica: &Replica, name: &Name) -> Result<NodeId, Refusal> {
    let present = replica.metrics().membership_config;
    let membership = present.membership();
    let id = Draft::of(membership).find(name)?;
    let found =
        membership.with_id(id).map(|(node, _)| *node).find(|node| membership.may_lead(node));
    match found {
        Some(node) if replica.reachable().contains(&node) => Ok(node),
        Some(_) => Err(Refusal::Conflict(format!("node {name} cannot be reached"))),
        None => Err(Refusal::Conflict(format!("node {name} has no vote, or has priority 0"))),
    }
}
