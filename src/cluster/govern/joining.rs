//! How nodes come in: by asking, by an operator's word, or by turning up empty at a member's
//! address. Each starts without a vote, and is promoted once it has caught up.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use futures_util::future::join_all;

use super::draft::checked_address;
use super::{Draft, amend, roll_call};
use crate::cluster::Replica;
use crate::cluster::leader::Leader;
use crate::cluster::peer::message::{Admission, Request};
use crate::cluster::peer::{Channel, Hello};
use crate::cluster::raft::membership::{Member, NodeId, Origin};
use crate::runtime;
use crate::topology::{Name, Refusal, Traits};

pub const PROMOTION_CHECK_INTERVAL: Duration = Duration::from_millis(50);
const RECALL_INTERVAL: Duration = Duration::from_millis(250);

/// Answers a node that asks to be a member. It has to be known already, or be in our config.
/// A caller that gives no peer address only asks whether it still is one.
pub async fn admit(
    replica: &Replica,
    node: NodeId,
    seed: Option<Origin>,
    member: Member,
) -> Admission {
    match replica.leader.get() {
        Some(leader) if leader.node == replica.node => {}
        Some(Leader { member: Member { peer: Some(address), .. }, .. }) => {
            return Admission::AskLeader(address);
        }
        _ => {
            return Admission::NotNow(
                "it has no leader; a majority of its voters must be up".into(),
            );
        }
    }
    let present = replica.metrics().membership_config;
    let roster = &present.membership().roster;
    if roster.retired.contains(&node.id) {
        return Admission::Removed;
    }
    if member.peer.is_none() && !roster.members.keys().eq([&node]) {
        let is_member = roster.members.contains_key(&node);
        return if is_member { Admission::Granted } else { Admission::Removed };
    }
    let admitted = amend(replica, |draft| {
        let is_listed = replica.config.members.iter().any(|listed| listed.id == node.id);
        if draft.find(&Name::Id(node.id)).is_err()
            && (!is_listed || draft.roster.retired.contains(&node.id))
        {
            return Err(Refusal::Conflict(
                "it does not list this node; run `ringkeeper cluster add`".into(),
            ));
        }
        check_newcomer(replica, draft, node, seed)?;
        draft.admit(node, member);
        Ok(())
    });
    admitted
        .await
        .map_or_else(|refusal| Admission::NotNow(refusal.to_string()), |()| Admission::Granted)
}

fn check_newcomer(
    replica: &Replica,
    draft: &Draft,
    node: NodeId,
    seed: Option<Origin>,
) -> Result<(), Refusal> {
    let id = node.id;
    if replica.reachable().iter().any(|other| other.id == id && *other != node) {
        return Err(Refusal::Conflict(format!("another node with id {id} is running")));
    }
    if seed.is_some() && seed != draft.roster.origin {
        return Err(Refusal::Conflict(format!(
            "node {id} holds an import that the cluster did not begin with. Empty its data \
             directory to join the cluster as it is"
        )));
    }
    Ok(())
}

/// Adds the node at `peer` on an operator's word.
pub async fn add(
    replica: &Replica,
    peer: String,
    id: Option<u32>,
    watcher: bool,
    traits: Traits,
) -> Result<(), Refusal> {
    let peer = checked_address(&peer)?;
    if replica.leader.get().is_some_and(|leader| leader.member.peer.is_none()) {
        return Err(Refusal::Conflict(
            "others could not reach this node: set listen.peer to one of its addresses, or list \
             it in [[members]], and restart it"
                .into(),
        ));
    }
    let enrol = |draft: &mut Draft, node: NodeId, member: Member| {
        if draft.roster.members.contains_key(&node) {
            return Err(Refusal::Conflict(format!("node {} is in the cluster already", node.id)));
        }
        draft.admit(node, Member { watcher, ..member });
        draft.set_traits(node.id, traits.clone())
    };
    let node = take_in(replica, &peer, id, enrol).await?;
    // Until it has answered once, the operator would be shown that it cannot be reached.
    let has_answered = |up: &BTreeSet<NodeId>| up.contains(&node).then_some(()).ok_or(());
    roll_call(replica, has_answered).await.ok();
    Ok(())
}

/// A node that the leader has called, to take it in.
pub struct Newcomer<'a> {
    replica: &'a Replica,
    peer: &'a str,
    channel: Channel,
    pub node: NodeId,
    seed: Option<Origin>,
}

impl<'a> Newcomer<'a> {
    pub async fn reach(
        replica: &'a Replica,
        peer: &'a str,
        id: Option<u32>,
    ) -> Result<Self, Refusal> {
        let greeted = replica.dialer.connect(id, peer).await;
        let (channel, Hello { node, seed, .. }) =
            greeted.map_err(|error| unreachable(peer, error))?;
        Ok(Self { replica, peer, channel, node, seed })
    }

    pub fn check(&self, draft: &Draft) -> Result<(), Refusal> {
        check_newcomer(self.replica, draft, self.node, self.seed)
    }

    /// Ties the node to this cluster for good, and returns what it says of itself.
    pub async fn invite(&mut self) -> Result<Member, Refusal> {
        let (patience, failed) = (self.replica.patience(), |error| unreachable(self.peer, error));
        self.channel.send(&Request::Invite, patience).await.map_err(failed)?;
        let member = self.channel.receive(patience).await.map_err(failed)?;
        Ok(Member { peer: Some(self.peer.to_owned()), ..member })
    }
}

fn unreachable(peer: &str, error: io::Error) -> Refusal {
    Refusal::Conflict(format!(
        "the node at {peer} cannot be added: {error}. It must be running, with passive = true and \
         that address as its peer port"
    ))
}

async fn take_in(
    replica: &Replica,
    peer: &str,
    id: Option<u32>,
    enrol: impl Fn(&mut Draft, NodeId, Member) -> Result<(), Refusal>,
) -> Result<NodeId, Refusal> {
    let mut newcomer = Newcomer::reach(replica, peer, id).await?;
    // An invitation cannot be taken back, so a request that must fail does so first.
    let mut trial = Draft::of(replica.metrics().membership_config.membership());
    newcomer.check(&trial)?;
    enrol(&mut trial, newcomer.node, Member::default())?;
    trial.build()?;
    let member = newcomer.invite().await?;
    amend(replica, |draft| {
        newcomer.check(draft).and_then(|()| enrol(draft, newcomer.node, member))
    })
    .await?;
    Ok(newcomer.node)
}

/// Takes back members that have lost their data. One that an operator added has no config that
/// names the cluster, so it cannot ask.
pub async fn recall(replica: &Replica) -> ! {
    let succeed = |draft: &mut Draft, node: NodeId, member| {
        draft.find(&Name::Id(node.id))?;
        if draft.roster.members.contains_key(&node) {
            return Err(Refusal::Conflict("it still has its data".into()));
        }
        draft.admit(node, member);
        Ok(())
    };
    loop {
        runtime::sleep(RECALL_INTERVAL).await;
        let (present, reachable) = (replica.metrics().membership_config, replica.reachable());
        let members = present.membership().members().iter();
        let silent =
            members.filter(|(member, _)| reachable.iter().all(|node| node.id != member.id));
        let calls = silent.filter_map(|(node, member)| {
            Some(take_in(replica, member.peer.as_ref()?, Some(node.id), succeed))
        });
        join_all(calls).await;
    }
}

pub async fn promote(replica: &Replica) -> ! {
    loop {
        let caught_up = replica.keeping_up(PROMOTION_CHECK_INTERVAL).await;
        let present = replica.metrics().membership_config;
        let membership = present.membership();
        let ready = caught_up.into_iter().find(|node| membership.is_promotable(node));
        if ready.is_none() && !membership.is_changing() {
            continue;
        }
        // The identity must say so by the time that the cluster first serves.
        if ready.is_some() && replica.expect_peers().await.is_err() {
            continue;
        }
        let promotion = |draft: &mut Draft| {
            ready.into_iter().for_each(|node| draft.enfranchise(node));
            Ok(())
        };
        // Whatever fails is tried again on the next round.
        if let (Ok(()), Some(node)) = (amend(replica, promotion).await, ready) {
            tracing::info!(node = node.id, "promoted a node to voter");
        }
    }
}
