//! How a starting node founds a cluster, or finds the one that it belongs to.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;

use super::govern::{Draft, joining};
use super::identity::ClusterId;
use super::peer::Hello;
use super::peer::message::{Admission, Request};
use super::raft::membership::{Member, NodeId};
use super::raft::{StoredMembership, Vote, log_id};
use super::{Error, Replica};
use crate::config::{self, Address, Config};
use crate::runtime;
use crate::storage::Position;

const RETRY_DELAY: Duration = Duration::from_millis(50);
const INQUIRY_INTERVAL: Duration = Duration::from_millis(500);
/// Nodes start at about the same time, so a short wait is not worth a word.
const QUIET_WAIT: Duration = Duration::from_secs(2);

/// A listed node, and its greeting if it answered.
type Sighting<'a> = (&'a config::Member, Option<Hello>);

/// Returns only if the disk fails.
pub async fn run(replica: &Replica) -> Result<!, Error> {
    settle(replica).await?;
    loop {
        runtime::sleep(INQUIRY_INTERVAL).await;
        // No leader calls a node that was removed while it was away, so it has to ask.
        if replica.role.borrow().is_none() && !replica.is_removed.get() {
            ask_fellows(replica, Member::default()).await;
        }
    }
}

/// Returns once the cluster lists this node at its present addresses, or has no place for it.
async fn settle(replica: &Replica) -> Result<(), Error> {
    let started = runtime::now();
    await_recall(replica).await;
    loop {
        match approach(replica).await {
            Ok(cluster) => return replica.adopt(cluster).await,
            Err(obstacle) if runtime::now() > started + QUIET_WAIT => {
                replica.dialer.warn_once(obstacle);
                runtime::sleep(4 * RETRY_DELAY).await;
            }
            Err(_) => runtime::sleep(RETRY_DELAY).await,
        }
    }
}

/// A lone node may have grown into a cluster and then lost its disk. Its config does not say so,
/// and it would found a second cluster if the leader had no time to call it back.
async fn await_recall(replica: &Replica) {
    let config = &replica.config;
    let could_have_grown = config.members.is_empty() && config.listen.peer.is_some();
    if !could_have_grown || config.passive || replica.dialer.credentials.seed.is_some() {
        return;
    }
    let deadline = runtime::now() + 2 * replica.patience();
    while replica.identity().cluster.is_none() && runtime::now() < deadline {
        runtime::sleep(RETRY_DELAY).await;
    }
}

pub fn own_member(config: &Config) -> Member {
    let listed = config.own_member();
    let reachable_at = |listed: Option<&Address>, listening: &Option<Address>| {
        listed
            .or(listening.as_ref().filter(|address| !address.is_wildcard()))
            .map(Address::to_string)
    };
    Member {
        peer: reachable_at(listed.map(|own| &own.peer), &config.listen.peer),
        client: match listed {
            Some(own) => own.client.as_ref().map(Address::to_string),
            None => reachable_at(None, &config.listen.client),
        },
        zone: listed.and_then(|own| own.zone.clone()),
        priority: listed.map_or(1, |own| own.priority),
        watcher: listed.is_some_and(|own| own.watcher),
        ..Member::default()
    }
}

/// One attempt. Returns the cluster, or `None` for one that this node has just founded. An error
/// says what the node is waiting for.
async fn approach(replica: &Replica) -> Result<Option<ClusterId>, String> {
    let (config, identity) = (&replica.config, replica.identity());
    let present = replica.metrics().membership_config;
    let members = present.membership().members();
    match identity.cluster {
        // It founded one, and could not note that. Its election proves the founding to be on disk.
        None if !members.is_empty() => {
            return replica.leader.get().map(|_| None).ok_or("founding a cluster".into());
        }
        None if config.passive => return Err("this node is passive, and waits to be added".into()),
        None => {}
        // An operator told the cluster this node's address.
        Some(cluster) if config.members.is_empty() && !members.keys().eq([&replica.node]) => {
            return Ok(Some(cluster));
        }
        Some(cluster) => {
            let admission = joining::admit(replica, replica.node, None, own_member(config)).await;
            // The members in the config may all have left since.
            if matches!(admission, Admission::Granted)
                || ask_fellows(replica, own_member(config)).await
            {
                return Ok(Some(cluster));
            }
        }
    }

    let others = config.members.iter().filter(|member| member.id != config.id);
    let sightings: Vec<Sighting> = join_all(others.map(async |member| {
        let greeted = replica.dialer.connect(Some(member.id), &member.peer.to_string()).await;
        (member, greeted.ok().map(|(_, hello)| hello))
    }))
    .await;
    let was_in_one = identity.cluster.is_some() || identity.has_peers;
    let mut obstacle = was_in_one.then(|| "no leader can be reached".to_owned());
    for (member, hello) in &sightings {
        match hello {
            Some(Hello { cluster: Some(cluster), .. }) => {
                match ask_to_join(replica, member.peer.to_string(), own_member(config)).await {
                    Ok(()) => return Ok(Some(*cluster)),
                    Err(reason) => obstacle = Some(reason),
                }
            }
            Some(hello) if hello.has_peers => {
                obstacle.get_or_insert(format!("node {} has lost its data", member.id));
            }
            _ => {}
        }
    }
    if let Some(obstacle) = obstacle {
        return Err(format!("waiting to join the cluster: {obstacle}"));
    }
    check_turn_to_found(replica, &sightings)?;
    let voters = sightings.iter().filter(|(member, _)| !member.watcher);
    found(replica, voters.map(|(member, _)| member.id).collect()).await
}

/// The founder is the lowest voter that holds an import, or else the lowest voter.
fn check_turn_to_found(replica: &Replica, sightings: &[Sighting]) -> Result<(), String> {
    // A voter that we cannot reach may hold the data of a cluster that exists already.
    let silent = sightings.iter().filter(|(member, hello)| !member.watcher && hello.is_none());
    let silent: Vec<u32> = silent.map(|(member, _)| member.id).collect();
    if !silent.is_empty() {
        return Err(format!(
            "waiting for nodes {silent:?}: a cluster forms once all voters are up"
        ));
    }
    let own =
        (replica.node.id, own_member(&replica.config).watcher, replica.dialer.credentials.seed);
    let seen =
        sightings.iter().filter_map(|(it, hello)| Some((it.id, it.watcher, hello.as_ref()?.seed)));
    let nodes: Vec<_> = seen.chain([own]).collect();
    let seeds: Vec<_> = nodes.iter().filter_map(|(id, _, seed)| Some((id, (*seed)?))).collect();
    if let Some([(a, ours), (b, theirs)]) = seeds.windows(2).find(|pair| pair[0].1 != pair[1].1) {
        return Err(format!(
            "no cluster can form: node {a} imported zxid {:#x}, and node {b} another state, at \
             {:#x}. Empty the data directory of the one that is wrong",
            ours.zxid, theirs.zxid
        ));
    }
    let able =
        nodes.iter().filter(|(_, watcher, seed)| !watcher && (seeds.is_empty() || seed.is_some()));
    match able.map(|(id, ..)| *id).min() {
        Some(founder) if founder == replica.node.id => Ok(()),
        Some(founder) => Err(format!("waiting for node {founder} to found the cluster")),
        None => {
            Err("no cluster can form: only a watcher holds the import. Import on a voter".into())
        }
    }
}

async fn found(replica: &Replica, awaited: BTreeSet<u32>) -> Result<Option<ClusterId>, String> {
    let failed = |error: &dyn std::fmt::Display| format!("cannot found a cluster: {error}");
    // No invitation may be accepted meanwhile.
    let _turn = replica.dir.lock().await;
    if let Some(cluster) = replica.identity().cluster {
        return Ok(Some(cluster));
    }
    let origin = replica.dialer.credentials.seed;
    let mut draft = Draft::default();
    draft.roster.awaited = awaited.into_iter().chain([replica.node.id]).collect();
    draft.roster.origin = origin;
    draft.roster.preferred_zone.clone_from(&replica.config.cluster.preferred_zone);
    draft.admit(replica.node, own_member(&replica.config));
    draft.enfranchise(replica.node);
    let membership = draft.finish(&[replica.node].into()).map_err(|error| failed(&error))?;

    if origin.is_none() {
        replica.raft.initialize(membership).await.map_err(|error| failed(&error))?;
    } else {
        // As a snapshot from an imagined first leader, the import leaves no log that a node
        // without it could replay.
        let mut image = replica.machine.image().clone();
        image.applied = Some(log_id(Position { index: 1, term: 1 }));
        image.membership = StoredMembership::new(image.applied, membership);
        let vote = Vote::new_committed(1, NodeId::default());
        let installed = replica.raft.install_full_snapshot(vote, image.into_snapshot()).await;
        installed.and(replica.raft.trigger().elect(false).await).map_err(|error| failed(&error))?;
    }
    tracing::info!("founded a new cluster");
    Ok(None)
}

/// Asks the members that this node last knew. Returns whether their leader gave a verdict.
async fn ask_fellows(replica: &Replica, own: Member) -> bool {
    let present = replica.metrics().membership_config;
    let others =
        present.membership().members().iter().filter(|(node, _)| node.id != replica.node.id);
    let addresses = others.filter_map(|(_, member)| member.peer.clone());
    let answers = addresses.map(|address| ask_to_join(replica, address, own.clone()));
    answers.collect::<FuturesUnordered<_>>().any(async |answer| answer.is_ok()).await
}

async fn ask_to_join(replica: &Replica, mut address: String, own: Member) -> Result<(), String> {
    let patience = 4 * replica.patience();
    for _ in 0..2 {
        let ask = async {
            let (mut channel, hello) = replica.dialer.connect(None, &address).await?;
            if hello.cluster.is_none() {
                return Ok(Admission::NotNow(format!("node {} has lost its data", hello.node.id)));
            }
            channel.send(&Request::Join(own.clone()), patience).await?;
            channel.receive(patience).await
        };
        let silent = |error| {
            format!("{address} did not answer ({error}); a majority of its voters must be up")
        };
        match ask.await.map_err(silent)? {
            Admission::Granted => return Ok(()),
            Admission::Removed => {
                replica.note_removal(true);
                return Ok(());
            }
            Admission::AskLeader(leader) => address = leader,
            Admission::NotNow(reason) => return Err(reason),
        }
    }
    Err("the leader is changing".into())
}
