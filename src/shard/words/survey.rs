//! What the words list, as values for the admin port. Each shard gives it a slice at a time.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::oneshot;

use super::Mail;
use super::listings::{Cursor, SLICE_ITEMS, Topic, abbreviate};
use crate::shard::connection::Connection;
use crate::shard::{Shard, Shared};
use crate::state::{SessionId, Zxid};

/// One connection, under the names of ZooKeeper's JSON. Times are in milliseconds.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Client {
    pub remote_socket_address: SocketAddr,
    /// 1 while we read from it.
    pub interest_ops: u8,
    pub outstanding_requests: usize,
    pub packets_received: u64,
    pub packets_sent: u64,
    /// 0 before the handshake.
    pub session_id: SessionId,
    pub last_operation: &'static str,
    pub established: i64,
    pub session_timeout: u32,
    pub last_cxid: i64,
    pub last_zxid: Zxid,
    pub last_response_time: i64,
    pub last_latency: u32,
    pub min_latency: u32,
    pub avg_latency: u64,
    pub max_latency: u32,
}

impl Client {
    pub(super) fn of(connection: &Connection, shared: &Shared) -> Self {
        let Connection { session, traffic, .. } = connection;
        let (started, started_ms) = shared.started;
        let established = started_ms + traffic.since.duration_since(started).as_millis() as i64;
        Self {
            remote_socket_address: connection.peer,
            interest_ops: connection.stall.is_none().into(),
            outstanding_requests: connection.pending.len(),
            packets_received: traffic.received,
            packets_sent: traffic.sent,
            session_id: session.id,
            last_operation: abbreviate(traffic.last_opcode),
            established,
            session_timeout: session.timeout_ms,
            last_cxid: traffic.last_xid,
            last_zxid: traffic.last_zxid,
            last_response_time: established + traffic.last_reply_ms as i64,
            last_latency: traffic.last_latency_ms,
            min_latency: traffic.min_latency_ms.min(traffic.max_latency_ms),
            avg_latency: traffic.sum_latency_ms / traffic.replies.max(1),
            max_latency: traffic.max_latency_ms,
        }
    }
}

/// Some items, and where the next slice starts.
type Slice<T, C> = (Vec<T>, Option<C>);

impl Shared {
    pub async fn clients(&self) -> Vec<Client> {
        self.survey(|shard, first: usize| {
            let (connections, end) = (&mut shard.connections, first + SLICE_ITEMS);
            let clients = (first..end).filter_map(|slot| {
                Some(Client::of(connections.live_at(slot)?, &shard.core.shared))
            });
            (clients.collect(), (end < connections.slots()).then_some(end))
        })
        .await
    }

    /// Watched paths with their watchers. A path appears once for each shard that watches it.
    pub async fn watches(&self) -> Vec<(String, Vec<SessionId>)> {
        self.survey(|shard, slice: usize| {
            let (paths, next) = shard.core.watches.paths(slice);
            let mut session_of = |key| Some(shard.connections.live(key)?.session.id);
            let watches =
                paths.map(|(path, keys)| (path.into(), keys.filter_map(&mut session_of).collect()));
            (watches.collect(), next)
        })
        .await
    }

    pub async fn reset_client_counters(&self) {
        self.survey(|shard, cursor| shard.reset(Topic::ResetClients, cursor)).await;
    }

    pub async fn reset_counters(&self) {
        self.survey(|shard, cursor| shard.reset(Topic::ResetCounters, cursor)).await;
    }

    pub fn trace_mask(&self) -> i64 {
        self.trace_mask.load(Relaxed)
    }

    pub fn set_trace_mask(&self, mask: i64) {
        self.trace_mask.store(mask, Relaxed);
    }

    async fn survey<T, C>(&self, slice: fn(&mut Shard, C) -> Slice<T, C>) -> Vec<T>
    where
        T: Send + 'static,
        C: Default + Send + 'static,
    {
        let mut all = Vec::new();
        for desk in &self.desks {
            let mut next = Some(C::default());
            while let Some(cursor) = next {
                let (reply, answer) = oneshot::channel();
                let visit = move |shard: &mut Shard| drop(reply.send(slice(shard, cursor)));
                // Both fail only while the node stops.
                desk.mailbox.send(Mail::Visit(Box::new(visit))).ok();
                let (items, rest) = answer.await.unwrap_or_default();
                all.extend(items);
                next = rest;
            }
        }
        all
    }
}

impl Shard {
    fn reset(&mut self, topic: Topic, cursor: Cursor) -> Slice<(), Cursor> {
        (Vec::new(), self.list(topic, cursor, &mut String::new()))
    }
}
