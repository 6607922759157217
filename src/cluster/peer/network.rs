//! openraft's network traits on our links.

use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{Either, select};
use futures_util::{Stream, TryStreamExt};
use openraft::base::{BoxFuture, BoxStream};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{
    Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption,
    RaftNetworkFactory,
};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};

use super::message::Request;
use super::pipeline::Pipeline;
use super::{Channel, Dialer, Peer};
use crate::cluster::image::{Image, Snapshot};
use crate::cluster::pace::Pace;
use crate::cluster::raft::membership::{Member, NodeId};
use crate::cluster::raft::{Types, Vote};
use crate::storage::Log;

/// An append waits for the follower's disk, and a disk can be slow without being dead.
const DISK_PATIENCE: Duration = Duration::from_secs(10);
/// A follower writes a snapshot to its disk before it answers. We allow it 1 MB a second.
const INSTALL_TIME_PER_BYTE: Duration = Duration::from_micros(1);

type Reply<T> = Result<T, RPCError<Types>>;

pub struct Network {
    pub dialer: Rc<Dialer>,
    pub log: Log,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, node: NodeId, member: &Member) -> Client {
        let (peer, log) = (self.dialer.peer(node, member), self.log.clone());
        Client {
            append_patience: peer.patience() + DISK_PATIENCE,
            dialer: self.dialer.clone(),
            peer,
            log,
            appends: None,
        }
    }

    async fn new_heartbeat_client(&mut self, node: NodeId, member: &Member) -> Client {
        let client = self.new_client(node, member).await;
        Client { append_patience: client.peer.patience(), ..client }
    }
}

pub struct Client {
    dialer: Rc<Dialer>,
    peer: Peer,
    log: Log,
    appends: Option<Channel>,
    append_patience: Duration,
}

/// openraft backs off after this kind of error, and retries any other at once.
fn unreachable<E: From<Unreachable<Types>>>(error: io::Error) -> E {
    Unreachable::new(&error).into()
}

impl NetBackoff<Types> for Client {
    fn backoff(&self) -> Option<Backoff> {
        None
    }
}

impl NetVote<Types> for Client {
    async fn vote(&mut self, vote: VoteRequest<Types>, _: RPCOption) -> Reply<VoteResponse<Types>> {
        self.dialer.canvass.ask(&mut self.peer, &Request::Vote(vote)).await.map_err(unreachable)
    }

    async fn pre_vote(
        &mut self,
        vote: VoteRequest<Types>,
        _: RPCOption,
    ) -> Reply<VoteResponse<Types>> {
        self.dialer.canvass.ask(&mut self.peer, &Request::PreVote(vote)).await.map_err(unreachable)
    }
}

impl NetTransferLeader<Types> for Client {
    async fn transfer_leader(
        &mut self,
        transfer: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Reply<TransferLeaderResponse<Types>> {
        self.peer.call(&Request::TransferLeader(transfer)).await.map_err(unreachable)
    }
}

impl NetStreamAppend<Types> for Client {
    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Reply<BoxStream<'s, Reply<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Unpin + 'static,
    {
        Box::pin(async move {
            let channel = match self.appends.take() {
                Some(channel) => channel,
                None => {
                    self.peer.open(&Request::Appends).await.map_err(unreachable::<RPCError<_>>)?
                }
            };
            let pipeline =
                Pipeline::new(channel, &mut self.appends, requests, self.append_patience);
            Ok(Box::pin(pipeline.map_err(unreachable)) as BoxStream<'s, _>)
        })
    }
}

impl NetSnapshot<Types> for Client {
    type SnapshotData = Image;

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        match select(pin!(self.send_image(vote, snapshot.snapshot)), pin!(cancel)).await {
            Either::Left((vote, _)) => vote.map(SnapshotResponse::new).map_err(unreachable),
            Either::Right((closed, _)) => Err(closed.into()),
        }
    }
}

impl Client {
    async fn send_image(&mut self, vote: Vote, image: Image) -> io::Result<Vote> {
        let mut channel = self.peer.open(&Request::Snapshot(vote)).await?;
        let mut install_time = self.append_patience;
        let mut pace = Pace::of_image(&self.log);
        for block in image.into_blocks() {
            let bytes = block.len();
            install_time += INSTALL_TIME_PER_BYTE * bytes as u32;
            channel.send(&Some(Bytes::from(block)), self.append_patience).await?;
            pace.rest(&self.log, bytes).await;
        }
        channel.send(&None::<Bytes>, self.append_patience).await?;
        channel.receive(install_time).await
    }
}
