//! What a shard counts: for itself, where any thread can read it, and for each connection.

use std::time::{Duration, Instant};

use crate::meters::{Counter, Histogram};
use crate::state::Zxid;
use crate::wire::{OpCode, RequestHeader};

/// Aligned to a pair of cache lines, which processors fetch together.
#[derive(Default)]
#[repr(align(128))]
pub struct Counters {
    pub packets_received: Counter,
    pub packets_sent: Counter,
    pub bytes_received: Counter,
    pub bytes_sent: Counter,
    pub replies: Counter,
    pub latency_sum_us: Counter,
    pub latency_min_us: Counter,
    pub latency_max_us: Counter,
    pub outstanding: Counter,
    pub connections: Counter,
    pub connections_rejected: Counter,
    pub local_sessions: Counter,
    pub auth_failures: Counter,
    pub watchers: Counter,
    pub watched_paths: Counter,
    pub watches: Counter,
    // Of the shard's version of the state.
    pub zxid: Counter,
    pub nodes: Counter,
    pub ephemerals: Counter,
    pub sessions: Counter,
    pub data_bytes: Counter,
    // Unlike the rest, these are never reset.
    pub read_latency_us: Histogram,
    pub write_latency_us: Histogram,
}

impl Counters {
    pub fn record_reply(&self, opcode: i32, latency_us: u64) {
        let kind = if is_write(opcode) { &self.write_latency_us } else { &self.read_latency_us };
        kind.record(latency_us);
        if self.replies.get() == 0 || latency_us < self.latency_min_us.get() {
            self.latency_min_us.set(latency_us);
        }
        self.latency_max_us.set(self.latency_max_us.get().max(latency_us));
        self.latency_sum_us.add(latency_us);
        self.replies.add(1);
        self.packets_sent.add(1);
    }

    pub fn reset(&self) {
        let latency = [&self.latency_sum_us, &self.latency_min_us, &self.latency_max_us];
        let traffic = [&self.packets_received, &self.packets_sent, &self.replies];
        latency.into_iter().chain(traffic).for_each(|counter| counter.set(0));
    }
}

fn is_write(opcode: i32) -> bool {
    use OpCode::*;
    matches!(
        OpCode::from_code(opcode),
        Some(Create | Create2 | CreateTtl | CreateContainer | CreateIfNotExists)
            | Some(Delete | DeleteContainer | TryRemove | RemoveRecursive)
            | Some(SetData | SetAcl | Multi | Reconfig | CloseSession)
    )
}

/// One connection's figures, as `cons` shows them.
pub struct Traffic {
    pub since: Instant,
    pub received: u64,
    pub sent: u64,
    pub replies: u64,
    pub last_opcode: i32,
    /// Of the last request that had an ordinary one, else -1.
    pub last_xid: i64,
    pub last_zxid: Zxid,
    /// Counted from `since`.
    pub last_reply_ms: u64,
    pub last_latency_ms: u32,
    pub min_latency_ms: u32,
    pub max_latency_ms: u32,
    pub sum_latency_ms: u64,
}

impl Traffic {
    pub fn new(now: Instant) -> Self {
        Self {
            since: now,
            received: 0,
            sent: 0,
            replies: 0,
            last_opcode: 0,
            last_xid: -1,
            last_zxid: -1,
            last_reply_ms: 0,
            last_latency_ms: 0,
            min_latency_ms: u32::MAX,
            max_latency_ms: 0,
            sum_latency_ms: 0,
        }
    }

    pub fn record_reply(&mut self, to: RequestHeader, zxid: Zxid, now: Instant, latency: Duration) {
        let latency_ms = latency.as_millis() as u32;
        self.sent += 1;
        self.replies += 1;
        self.last_opcode = to.opcode;
        if to.xid >= 0 {
            self.last_xid = to.xid;
        }
        (self.last_zxid, self.last_latency_ms) = (zxid, latency_ms);
        self.last_reply_ms = now.saturating_duration_since(self.since).as_millis() as u64;
        self.min_latency_ms = self.min_latency_ms.min(latency_ms);
        self.max_latency_ms = self.max_latency_ms.max(latency_ms);
        self.sum_latency_ms += u64::from(latency_ms);
    }
}
