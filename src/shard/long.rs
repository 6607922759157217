//! Large replies, which are made a slice at a time as their sockets drain.
//!
//! The shard does one slice between rounds of everything else, so any number of them delay other
//! requests no more than one does.

use super::Shard;
use super::connection::Connection;
use super::context::Core;
use super::fair_queue::{Due, FairQueue};
use super::output::{Deferred, lengthen};
use crate::limits::{CONNECTION_UNSENT_BYTES_PAUSE, REPLY_BYTES_MAX};
use crate::state::{LongReply, Zxid};
use crate::wire::{ErrorCode, ReplyFrame};

pub struct Long {
    xid: i64,
    zxid: Zxid,
    body: LongReply,
    due: Due,
    /// Its length is known, and its header is in the output.
    begun: bool,
}

impl Long {
    pub fn new(xid: i64, zxid: Zxid, body: LongReply, slices: &FairQueue) -> Self {
        Self { xid, zxid, due: slices.due_after(body.effort()), body, begun: false }
    }

    pub fn held_bytes(&self) -> usize {
        self.body.held_bytes()
    }

    pub fn working_bytes(&self) -> usize {
        self.body.working_bytes()
    }
}

impl Core {
    /// Asks for the next slice once the last one has left.
    pub(super) fn await_slice(&mut self, connection: &mut Connection) {
        if let Some((Deferred::Long(long), frames)) = connection.output.next_deferred()
            && frames.is_empty()
            && !std::mem::replace(&mut connection.waits_for_slice, true)
        {
            self.slices.push(connection.key, long.due);
        }
    }

    fn continue_long(&mut self, connection: &mut Connection) {
        let room = self.holdings.room();
        let Some((Deferred::Long(long), frames)) = connection.output.next_deferred() else {
            unreachable!("it waited for a slice");
        };
        if !long.begun {
            self.slices.spend(CONNECTION_UNSENT_BYTES_PAUSE);
            let Some(bytes) = long.body.measure(CONNECTION_UNSENT_BYTES_PAUSE, REPLY_BYTES_MAX)
            else {
                return;
            };
            let out = frames.back(&mut self.buffers);
            let start = out.len();
            let frame = ReplyFrame::begin(out, connection.transport.xid, long.xid, long.zxid);
            if bytes > REPLY_BYTES_MAX {
                frame.finish(out, ErrorCode::BadArguments);
                connection.output.finish_deferred(None, &mut self.buffers);
                let complaint = format_args!("refused a reply of over {REPLY_BYTES_MAX} bytes");
                return self.complain(connection, complaint);
            }
            frame.finish(out, ErrorCode::Ok);
            lengthen(&mut out[start..], bytes);
            long.begun = true;
        }
        self.slices.spend(room);
        if long.body.write(frames.back(&mut self.buffers), room) {
            connection.output.finish_deferred(None, &mut self.buffers);
        }
    }
}

impl Shard {
    pub(super) fn make_slice(&mut self) {
        let core = &mut self.core;
        let Some(key) = core.slices.pop() else { return };
        let Some(connection) = self.connections.live(key) else { return };
        connection.waits_for_slice = false;
        core.continue_long(connection);
        core.account(connection);
        core.woken.push(key);
    }
}
