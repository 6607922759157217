//! The leader carries out ZooKeeper's `reconfig`: newcomers first come in without a vote, and
//! then one joint step makes the whole change.

mod syntax;

use std::collections::BTreeSet;
use std::time::Duration;

use openraft::ReadPolicy;

use self::syntax::{Plan, Server};
use super::joining::Newcomer;
use super::{Draft, Turn, check_quorum, errands, placement, roll_call, view};
use crate::cluster::Replica;
use crate::cluster::raft::membership::{Member, Membership, NodeId};
use crate::runtime;
use crate::topology::{Action, Answer, Objection, Reconfig, Refusal, config_version};

const CATCH_UP_CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// As in ZooKeeper by default, a request cannot shrink the voters below this.
const VOTERS_MIN: usize = 2;

/// `None` if this node turns out not to lead.
pub async fn perform(replica: &Replica, request: Reconfig) -> Option<Answer> {
    // The version to compare is in the state, which a new leader may not have caught up on.
    let current = replica.raft.ensure_linearizable(ReadPolicy::LeaseRead);
    runtime::timeout(replica.patience(), current).await.ok()?.ok()?;
    Some(match reconfigure(replica, &request).await {
        Ok(Progress::Done) => Ok(view::topology(replica)),
        Ok(Progress::HandedOver { version }) => {
            let rest =
                Reconfig { from_version: request.from_version.and(Some(version)), ..request };
            Box::pin(errands::carry(replica, &Action::Reconfig(rest))).await
        }
        Err(refusal) => Err(refusal),
    })
}

enum Progress {
    Done,
    /// This node is to lose its vote, so its successor does the rest, from that version on.
    HandedOver {
        version: i64,
    },
}

async fn reconfigure(replica: &Replica, request: &Reconfig) -> Result<Progress, Refusal> {
    let turn = Turn::if_free(replica).ok_or(Objection::InProgress)?;
    let (plan, goal) = check(replica, request).await?;
    bring_in(&turn, &plan).await?;
    let ready = await_catch_up(replica, &plan, &goal).await?;
    if goal.votes(&replica.node) {
        turn.amend(|draft| edit(draft, &plan, &ready)).await?;
        tracing::info!(?plan, "changed the cluster for a client's reconfig");
        return Ok(Progress::Done);
    }

    let stays = |node: &NodeId| goal.with_id(node.id).any(|(node, _)| goal.may_lead(node));
    if placement::successor_among(replica, stays).is_none() {
        let voters = plan.joining.iter().filter(|server| !server.watcher).cloned().collect();
        let additions = Plan { joining: voters, leaving: Vec::new() };
        turn.amend(|draft| edit(draft, &additions, &ready)).await?;
    }
    let version = config_version(&view::config_text(replica));
    match placement::successor_among(replica, stays) {
        Some(successor) if placement::transfer(replica, successor).await => {
            Ok(Progress::HandedOver { version })
        }
        _ => Err(Refusal::NoQuorum("none of the voters that stay took over as leader".into())),
    }
}

/// ZooKeeper's checks, in its order. Nobody is called before they pass.
async fn check(replica: &Replica, request: &Reconfig) -> Result<(Plan, Membership), Refusal> {
    let present = replica.metrics().membership_config;
    let present = present.membership();
    if present.members().values().all(|member| member.peer.is_none()) {
        return Err(Objection::Standalone.into());
    }
    if present.is_changing() {
        return Err(Objection::InProgress.into());
    }
    let version = config_version(&view::config_text(replica));
    if request.from_version.is_some_and(|expected| expected != version) {
        return Err(Objection::Outdated.into());
    }
    let plan = Plan::parse(request, present.members().keys().map(|node| node.id))?;

    let (mut draft, mut presumed_up) = (Draft::of(present), BTreeSet::new());
    for server in strangers(present, &plan) {
        let known = present.with_id(server.id).next().map(|(node, _)| *node);
        let node = known.unwrap_or(NodeId { id: server.id, incarnation: 0 });
        draft.admit(
            node,
            Member { peer: Some(server.peer.clone()), priority: 1, ..Member::default() },
        );
        presumed_up.insert(node);
    }
    let everyone = Vec::from_iter(draft.roster.members.keys().copied());
    edit(&mut draft, &plan, &everyone)?;
    if draft.voter_count() < VOTERS_MIN.min(present.voters().ids.len()) {
        return Err(Refusal::Invalid("too few voters would be left".into()));
    }
    let members = &draft.roster.members;
    let ids = BTreeSet::from_iter(members.keys().map(|node| node.id));
    if BTreeSet::from_iter(members.values().map(|member| &member.peer)).len() < ids.len() {
        return Err(Refusal::Invalid("two members would have one address".into()));
    }
    let goal = draft.build()?;
    roll_call(replica, |up| check_quorum(&goal, &(up | &presumed_up))).await?;
    if !request.permitted {
        return Err(Objection::NotPermitted.into());
    }
    Ok((plan, goal))
}

/// The servers that the cluster does not know at the address given.
fn strangers<'a>(present: &'a Membership, plan: &'a Plan) -> impl Iterator<Item = &'a Server> {
    plan.joining.iter().filter(|server| {
        present.with_id(server.id).all(|(_, member)| member.peer.as_ref() != Some(&server.peer))
    })
}

fn edit(draft: &mut Draft, plan: &Plan, ready: &[NodeId]) -> Result<(), Refusal> {
    for server in &plan.joining {
        draft.set_traits(server.id, server.traits.clone())?;
        match server.watcher {
            true => draft.set_watcher(server.id, true),
            false => draft.promote(server.id, ready),
        }
    }
    plan.leaving.iter().for_each(|id| draft.remove(*id));
    Ok(())
}

/// Admits all the strangers, or none of them.
async fn bring_in(turn: &Turn<'_>, plan: &Plan) -> Result<(), Refusal> {
    let (replica, present) = (turn.replica, turn.replica.metrics().membership_config);
    let absent = |refusal: Refusal| Refusal::NoQuorum(refusal.to_string());
    let mut newcomers = Vec::new();
    for server in strangers(present.membership(), plan) {
        let newcomer =
            Newcomer::reach(replica, &server.peer, Some(server.id)).await.map_err(absent)?;
        newcomer.check(&Draft::of(present.membership()))?;
        newcomers.push((newcomer, server.watcher));
    }
    let mut members = Vec::new();
    for (mut newcomer, watcher) in newcomers {
        let member = newcomer.invite().await.map_err(absent)?;
        members.push((newcomer.node, Member { watcher, ..member }));
    }
    turn.amend(|draft| {
        members.into_iter().for_each(|(node, member)| draft.admit(node, member));
        Ok(())
    })
    .await
}

/// Returns the nodes that keep up. A slow joiner is promoted later, unless a voter is to make way.
async fn await_catch_up(
    replica: &Replica,
    plan: &Plan,
    goal: &Membership,
) -> Result<Vec<NodeId>, Refusal> {
    let present = replica.metrics().membership_config;
    let present = present.membership();
    let deadline = runtime::now() + 3 * replica.patience();
    loop {
        let ready = replica.keeping_up(CATCH_UP_CHECK_INTERVAL).await;
        let is_ready =
            |id| present.with_id(id).any(|(node, _)| present.votes(node) || ready.contains(node));
        let Some(slow) = plan.joining.iter().find(|server| !server.watcher && !is_ready(server.id))
        else {
            return Ok(ready);
        };
        if runtime::now() < deadline {
            continue;
        }
        if present.voters().ids.is_subset(&goal.voters().ids) {
            return Ok(ready);
        }
        let cure = format!("node {} has not caught up; ask again once it has", slow.id);
        return Err(Refusal::NoQuorum(cure));
    }
}
