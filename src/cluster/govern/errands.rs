//! Carries this node's operator actions to the leader.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::{mpsc, oneshot};

use super::{perform, view};
use crate::cluster::Replica;
use crate::cluster::peer::message::Request;
use crate::runtime;
use crate::topology::{Action, Answer, Refusal};

const CONCURRENT_MAX: usize = 16;
const RETRY_DELAY: Duration = Duration::from_millis(10);

pub async fn run(
    replica: &Replica,
    mut errands: mpsc::Receiver<(Action, oneshot::Sender<Answer>)>,
) -> ! {
    let answer = async |(action, reply): (Action, oneshot::Sender<Answer>)| {
        reply.send(act(replica, action).await).ok();
    };
    stream::poll_fn(|cx| errands.poll_recv(cx)).for_each_concurrent(CONCURRENT_MAX, answer).await;
    std::future::pending().await
}

async fn act(replica: &Replica, action: Action) -> Answer {
    if view::is_passive(replica) && action != Action::Show {
        return Err(Refusal::Conflict("this node is in no cluster; ask one that is".into()));
    }
    match action {
        Action::Show => Ok(show(replica).await),
        // The node that answered no longer leads, and knows little.
        Action::Reelect(_) => match carry(replica, &action).await {
            Ok(_) => Ok(show_once_led(replica).await),
            refused => refused,
        },
        _ => carry(replica, &action).await,
    }
}

/// A new leader calls itself one only when a quorum has answered it.
async fn show_once_led(replica: &Replica) -> crate::topology::Topology {
    let deadline = runtime::now() + replica.patience();
    loop {
        let topology = show(replica).await;
        if topology.leader.is_some() || runtime::now() >= deadline {
            return topology;
        }
        runtime::sleep(RETRY_DELAY).await;
    }
}

async fn show(replica: &Replica) -> crate::topology::Topology {
    if !view::is_passive(replica)
        && let Ok(Ok(topology)) =
            runtime::timeout(replica.patience(), carry(replica, &Action::Show)).await
    {
        return topology;
    }
    view::topology(replica)
}

pub(super) async fn carry(replica: &Replica, action: &Action) -> Answer {
    let deadline = runtime::now() + 4 * replica.patience();
    while runtime::now() < deadline {
        if let Some(answer) = try_leader(replica, action).await {
            return answer;
        }
        runtime::sleep(RETRY_DELAY).await;
    }
    Err(Refusal::Unavailable(
        "no leader carried it out in time; a majority of the voters must be up".into(),
    ))
}

/// `None` if nothing was done, so that it is safe to try again.
async fn try_leader(replica: &Replica, action: &Action) -> Option<Answer> {
    let leader = replica.leader.get()?;
    if leader.node == replica.node {
        return perform(replica, action.clone()).await;
    }
    let mut channel = replica.dialer.peer(leader.node, &leader.member).connect().await.ok()?;
    channel.send(&Request::Act(action.clone()), replica.patience()).await.ok()?;
    channel.receive(10 * replica.patience()).await.unwrap_or_else(|error| {
        let doubt =
            format!("the leader did not answer ({error}); see whether the change took effect");
        Some(Err(Refusal::Unavailable(doubt)))
    })
}
