//! How a starting node founds a cluster, or finds the one that it belongs to.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use futures_util::future::join_all;

use super::identity::{ClusterId, Identity};
use super::peer::message::{Admission, Request};
use super::raft::membership::{Member, Membership};
use super::{Replica, joining};
use crate::config::Config;
use crate::runtime;
use crate::storage::DataDir;

const RETRY_DELAY: Duration = Duration::from_millis(50);
/// Nodes start at about the same time, so a short wait is not worth a word.
const QUIET_WAIT: Duration = Duration::from_secs(2);

/// Returns once the cluster lists this node at its present addresses.
pub async fn run(replica: &Replica, dir: &DataDir, mut identity: Identity) -> io::Result<()> {
    let started = runtime::now();
    loop {
        let is_founder = identity.cluster.is_none()
            && replica
                .raft
                .is_initialized()
                .await
                .map_err(|fatal| io::Error::other(fatal.to_string()))?;
        let step = if is_founder { Ok(ClusterId::random()) } else { approach(replica).await };
        match step {
            Ok(cluster) if identity.cluster.is_none() => {
                identity.cluster = Some(cluster);
                identity.save(dir).await?;
                replica.dialer.credentials.cluster.set(identity.cluster);
                return Ok(());
            }
            Ok(_) => return Ok(()),
            Err(obstacle) if runtime::now() > started + QUIET_WAIT => {
                replica.dialer.warn_once(obstacle);
                runtime::sleep(4 * RETRY_DELAY).await;
            }
            Err(_) => runtime::sleep(RETRY_DELAY).await,
        }
    }
}

fn own_member(config: &Config) -> Member {
    let listed = config.own_member();
    Member {
        peer: listed.map(|own| &own.peer).or(config.listen.peer.as_ref()).map(ToString::to_string),
        client: listed.and_then(|own| own.client.as_ref()).map(ToString::to_string),
        zone: listed.and_then(|own| own.zone.clone()),
        priority: listed.map_or(1, |own| own.priority),
        watcher: listed.is_some_and(|own| own.watcher),
    }
}

/// One attempt. An error says what the node is waiting for.
async fn approach(replica: &Replica) -> Result<ClusterId, String> {
    let (config, own) = (&replica.config, own_member(&replica.config));
    let ours = replica.dialer.credentials.cluster.get();
    if config.passive && ours.is_none() {
        return Err("this node is passive, and waits to be added to a cluster".into());
    }
    if let Some(cluster) = ours
        && let Admission::Granted = joining::admit(replica, replica.node, own.clone()).await
    {
        return Ok(cluster);
    }

    let others: Vec<_> = config.members.iter().filter(|member| member.id != config.id).collect();
    let greet = async |member: &&crate::config::Member| {
        replica.dialer.connect(Some(member.id), &member.peer.to_string()).await.ok()
    };
    let greetings = join_all(others.iter().map(greet)).await;
    let mut obstacle = ours.map(|_| "no leader can be reached".to_owned());
    for (member, greeting) in others.iter().zip(&greetings) {
        if let Some((_, hello)) = greeting
            && let Some(cluster) = hello.cluster
        {
            match ask_to_join(replica, member.peer.to_string(), &own).await {
                Ok(()) => return Ok(cluster),
                Err(reason) => obstacle = Some(reason),
            }
        }
    }
    if let Some(obstacle) = obstacle {
        return Err(format!("waiting to join the cluster: {obstacle}"));
    }

    // A voter that we cannot reach may hold the data of a cluster that exists already.
    let voters = others.iter().zip(&greetings).filter(|(member, _)| !member.watcher);
    let silent: Vec<u32> =
        voters.clone().filter(|(_, hello)| hello.is_none()).map(|(member, _)| member.id).collect();
    if !silent.is_empty() {
        return Err(format!(
            "waiting for nodes {silent:?}: a new cluster forms once all voters are up"
        ));
    }
    let awaited: BTreeSet<u32> = voters.map(|(member, _)| member.id).collect();
    if let Some(founder) = awaited.first().filter(|&&first| own.watcher || first < config.id) {
        return Err(format!("waiting for node {founder} to found the cluster"));
    }
    let founded = replica.raft.initialize(Membership::founded_by(replica.node, own, awaited)).await;
    founded.map_err(|error| format!("cannot found a cluster: {error}"))?;
    tracing::info!("founded a new cluster");
    Ok(ClusterId::random())
}

async fn ask_to_join(replica: &Replica, mut address: String, own: &Member) -> Result<(), String> {
    let patience = 3 * replica.patience();
    for _ in 0..2 {
        let ask = async {
            let (mut channel, _) = replica.dialer.connect(None, &address).await?;
            channel.send(&Request::Join(own.clone()), patience).await?;
            channel.receive(patience).await
        };
        match ask.await.map_err(|error| format!("the node at {address} did not answer: {error}"))? {
            Admission::Granted => return Ok(()),
            Admission::AskLeader(leader) => address = leader,
            Admission::NotNow(reason) => return Err(reason),
        }
    }
    Err("the leader is changing".into())
}
