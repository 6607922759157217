//! The leader carries out an operator's action.

use std::collections::BTreeSet;

use super::{Draft, amend, check_quorum, joining, placement, reconfig, roll_call, view};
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
    match edit(&mut trial).and_then(|()| trial.build()) {
        Ok(goal) if goal.votes(&replica.node) => Some(amend(replica, edit).await),
        Ok(goal) => match roll_call(replica, |up| check_quorum(&goal, up)).await {
            Ok(()) => reelect(replica, None).await?.err().map(Err),
            refused => Some(refused),
        },
        Err(refusal) => Some(Err(refusal)),
    }
}

/// `None` if the election went another way, so that whoever leads now should try again.
async fn reelect(replica: &Replica, name: Option<Name>) -> Option<Result<(), Refusal>> {
    let successor = match choose_successor(replica, name.as_ref()).await {
        Ok(successor) if successor != replica.node => successor,
        nothing_to_do => return Some(nothing_to_do.map(drop)),
    };
    let moved = placement::transfer(replica, successor).await;
    let is_as_asked = name.is_none() || replica.leader.get()?.node == successor;
    (moved && is_as_asked).then_some(Ok(()))
}

async fn choose_successor(replica: &Replica, name: Option<&Name>) -> Result<NodeId, Refusal> {
    let present = replica.metrics().membership_config;
    let membership = present.membership();
    let named = name.map(|name| Draft::of(membership).find(name)).transpose()?;
    if named == Some(replica.node.id) {
        return Ok(replica.node);
    }
    let fits = |node: &NodeId| {
        *node != replica.node && membership.may_lead(node) && named.is_none_or(|id| id == node.id)
    };
    if let Some(name) = name.filter(|_| !membership.members().keys().any(fits)) {
        return Err(Refusal::Conflict(format!("node {name} has no vote, or has priority 0")));
    }
    let absent = || {
        Refusal::Conflict(match name {
            Some(name) => format!("node {name} cannot be reached"),
            None => "no other voter that may lead can be reached".into(),
        })
    };
    // With a small commit quorum, a leader may outlast the voters that could elect the next.
    let can_elect = |up: &BTreeSet<NodeId>| match up.iter().any(fits) {
        true => check_quorum(membership, up),
        false => Err(absent()),
    };
    roll_call(replica, can_elect).await?;
    let successor = placement::successor_among(replica, fits).ok_or_else(absent)?;
    if !placement::catches_up(replica, successor).await {
        let lags = format!("node {} lags too far behind to take over", successor.id);
        return Err(Refusal::Unavailable(lags));
    }
    Ok(successor)
}
