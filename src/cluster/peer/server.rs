//! Answering other nodes.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use openraft::raft::{AppendEntriesRequest, VoteRequest, VoteResponse};
use tokio::sync::Semaphore;

use super::Channel;
use super::greeting::{Hello, refusal};
use super::message::{Append, Appended, Request};
use crate::cluster::govern::{self, joining};
use crate::cluster::image::ImageLoader;
use crate::cluster::proposer::Proposer;
use crate::cluster::raft::membership::NodeId;
use crate::cluster::raft::{Types, Vote};
use crate::cluster::{Replica, failover, formation, leases};
use crate::runtime::{self, Listener, Stream};

/// Strangers cannot hold more sockets than this.
const UNGREETED_MAX: usize = 256;
/// A caller whose machine has vanished never closes its link.
const IDLE_TIME_MAX: Duration = Duration::from_secs(600);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(20);

pub async fn serve(replica: Rc<Replica>, listener: Listener) {
    let ungreeted = std::sync::Arc::new(Semaphore::new(UNGREETED_MAX));
    while let Ok(place) = ungreeted.clone().acquire_owned().await {
        let Ok((stream, address)) = listener.accept().await else {
            runtime::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let replica = replica.clone();
        runtime::spawn(async move {
            if let Err(error) = greet_and_answer(&replica, stream, place).await {
                replica.dialer.complain(&address.ip(), &error);
            }
        });
    }
}

async fn greet_and_answer(replica: &Replica, stream: Stream, place: impl Sized) -> io::Result<()> {
    let (mut channel, caller) = replica.dialer.credentials.answer(stream).await?;
    drop(place);
    let (raft, patience) = (&replica.raft, replica.patience());
    loop {
        let request = channel.receive(IDLE_TIME_MAX).await?;
        check_standing(replica, &caller, &request)?;
        match request {
            Request::Vote(vote) => channel.queue(&raft.vote(vote).await.map_err(stopped)?),
            Request::PreVote(vote) => channel.queue(&pre_vote(replica, caller.node, vote).await?),
            Request::TransferLeader(transfer) => {
                channel.queue(&raft.handle_transfer_leader(transfer).await.map_err(stopped)?);
            }
            Request::Renew(sessions) => {
                channel.queue(&leases::grant(replica, caller.node, &sessions).await)
            }
            Request::Join(member) => {
                channel.queue(&joining::admit(replica, caller.node, caller.seed, member).await);
            }
            Request::Invite => {
                let cluster = caller.cluster.expect("its standing was checked");
                replica.adopt(Some(cluster)).await.map_err(stopped)?;
                check_standing(replica, &caller, &request)?;
                channel.queue(&formation::own_member(&replica.config));
            }
            Request::Act(action) => channel.queue(&govern::perform(replica, action).await),
            Request::Digest(index) => channel.queue(&replica.machine.digests.borrow().at(index)),
            Request::Snapshot(vote) => {
                let vote = install(replica, &mut channel, vote).await?;
                channel.queue(&vote);
            }
            Request::Batches => return propose(replica, channel).await,
            Request::Appends => {
                let ended = replicate(replica, channel).await;
                failover::suspect(replica, caller.node).await;
                return ended;
            }
        }
        channel.flush(patience).await?;
    }
}

/// A node that is in no cluster yet takes part in nothing but its own joining.
fn check_standing(replica: &Replica, caller: &Hello, request: &Request) -> io::Result<()> {
    match (replica.identity().cluster, caller.cluster, request) {
        (Some(ours), Some(theirs), _) if ours == theirs => return Ok(()),
        (Some(_), None, Request::Join(_)) | (None, Some(_), Request::Invite) => return Ok(()),
        _ => {}
    }
    Err(refusal(format!("node {} and this one are not in one cluster", caller.node.id)))
}

/// Of two nodes with equal logs that ask each other at once, the one with the lower id goes on.
async fn pre_vote(
    replica: &Replica,
    caller: NodeId,
    request: VoteRequest<Types>,
) -> io::Result<VoteResponse<Types>> {
    let comes_first = replica.node < caller && replica.dialer.canvass.is_asking(caller);
    let their_log = request.last_log_id;
    let mut response = replica.raft.pre_vote(request).await.map_err(stopped)?;
    response.vote_granted &= !(comes_first && response.last_log_id == their_log);
    Ok(response)
}

fn stopped(error: impl ToString) -> io::Error {
    io::Error::other(error.to_string())
}

async fn replicate(replica: &Replica, channel: Channel) -> io::Result<()> {
    // openraft reads the requests in a task of its own.
    let link = Rc::new(RefCell::new(Follower { channel, quiet: VecDeque::new(), fault: None }));
    let reader = link.clone();
    let requests = stream::poll_fn(move |cx| {
        let link = &mut *reader.borrow_mut();
        let received = match link.channel.poll_receive(cx) {
            Poll::Pending => link.channel.poll_stalled(cx, IDLE_TIME_MAX).map(Err),
            received => received,
        };
        received.map(|received| {
            let Append { request, quiet } =
                received.map_err(|fault| link.fault = Some(fault)).ok()?;
            link.quiet.push_back(quiet);
            Some(request)
        })
    });
    let mut results = pin!(replica.raft.stream_append(requests).ready_chunks(64));
    while let Some(results) = results.next().await {
        for result in results {
            let result = result.map_err(stopped)?;
            let link = &mut *link.borrow_mut();
            if link.quiet.pop_front() == Some(false) || result.is_err() {
                link.channel.queue(&Appended::from(result));
            }
        }
        let flushed = poll_fn(|cx| link.borrow_mut().channel.poll_flush(cx));
        runtime::timeout(replica.patience(), flushed).await??;
    }
    let fault = link.borrow_mut().fault.take();
    fault.map_or(Ok(()), Err)
}

struct Follower {
    channel: Channel,
    /// For each append that has no result yet, whether it was quiet.
    quiet: VecDeque<bool>,
    fault: Option<io::Error>,
}

async fn propose(replica: &Replica, mut channel: Channel) -> io::Result<()> {
    let mut proposer = Proposer::new(replica);
    loop {
        let next = poll_fn(|cx| match proposer.poll_refused(cx) {
            Poll::Ready(refused) => Poll::Ready(Err(refused)),
            Poll::Pending => match channel.poll_receive(cx) {
                Poll::Pending => channel.poll_stalled(cx, IDLE_TIME_MAX).map(Err),
                received => received,
            },
        });
        let batch = next.await?;
        proposer.propose(&batch);
    }
}

async fn install(replica: &Replica, channel: &mut Channel, vote: Vote) -> io::Result<Vote> {
    let mut loader = ImageLoader::default();
    while let Some(block) = channel.receive::<Option<Bytes>>(replica.patience()).await? {
        loader.push(&block)?;
        runtime::yield_now().await;
    }
    let image = loader.finish()?;
    // On a conflict openraft drops every entry that it does not know to be committed, before the
    // snapshot is on disk, and a crash would then lose acknowledged ones. An empty append first
    // drops only what is in conflict.
    let (prev_log_id, entries) = (image.applied, Vec::new());
    let probe = AppendEntriesRequest { vote, prev_log_id, entries, leader_commit: None };
    replica.raft.append_entries(probe).await.map_err(stopped)?.ok();
    let installed = replica.raft.install_full_snapshot(vote, image.into_snapshot());
    Ok(installed.await.map_err(stopped)?.vote)
}
