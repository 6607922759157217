//! The leader's end of replication: appends go out without waiting for the answers before them.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, Stream, StreamExt};
use openraft::raft::{AppendEntriesRequest, AppendResult};

use super::Channel;
use super::message::{Append, Appended};
use crate::cluster::raft::Types;
use crate::limits::BATCH_BYTES_TARGET;
use crate::runtime;

/// Bounds what a slow follower has to hold in memory.
const UNANSWERED_MAX: usize = 32;
/// After an append of this size another is likely to follow its commit at once.
const BUSY_APPEND_BYTES: usize = 2 << 10;

pub struct Pipeline<'a, S> {
    /// `None` once the pipeline has ended.
    channel: Option<Channel>,
    /// Where a link with nothing on its way goes back to. Heartbeats are a pipeline each.
    home: &'a mut Option<Channel>,
    /// `None` once it has ended.
    requests: Option<S>,
    patience: Duration,
    unanswered: usize,
    sent: usize,
    last_append_bytes: usize,
    /// News of a commit, which waits a moment for the next entries to carry it. A follower then
    /// starts their write before it applies, and saves a message.
    notice: Option<(AppendEntriesRequest<Types>, LocalBoxFuture<'static, ()>)>,
}

impl<'a, S: Stream<Item = AppendEntriesRequest<Types>> + Unpin> Pipeline<'a, S> {
    pub fn new(
        channel: Channel,
        home: &'a mut Option<Channel>,
        requests: S,
        patience: Duration,
    ) -> Self {
        let (channel, requests) = (Some(channel), Some(requests));
        Self {
            channel,
            home,
            requests,
            patience,
            unanswered: 0,
            sent: 0,
            last_append_bytes: 0,
            notice: None,
        }
    }

    fn poll_answer(
        &mut self,
        channel: &mut Channel,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<Option<Appended>>> {
        while self.queue_requests(channel, cx) && channel.poll_flush(cx)?.is_ready() {}
        if channel.poll_flush(cx)?.is_ready() && self.requests.is_none() && self.unanswered == 0 {
            return Poll::Ready(Ok(None));
        }
        if let Poll::Ready(answer) = channel.poll_receive(cx)? {
            self.unanswered = self.unanswered.saturating_sub(1);
            return Poll::Ready(Ok(Some(answer)));
        }
        if self.unanswered == 0 && channel.unsent_bytes() == 0 {
            return Poll::Pending;
        }
        channel.poll_stalled(cx, self.patience).map(Err)
    }

    /// Returns whether it stopped only because the socket has enough to do.
    fn queue_requests(&mut self, channel: &mut Channel, cx: &mut Context<'_>) -> bool {
        while let Some(requests) = &mut self.requests
            && self.unanswered < UNANSWERED_MAX
        {
            if channel.unsent_bytes() >= BATCH_BYTES_TARGET {
                return true;
            }
            match requests.poll_next_unpin(cx) {
                Poll::Ready(Some(request)) => {
                    // A later request tells of every commit that an earlier one does.
                    self.notice = None;
                    if request.entries.is_empty() && self.last_append_bytes >= BUSY_APPEND_BYTES {
                        self.notice = Some((request, runtime::give_way()));
                    } else {
                        self.queue(channel, request);
                    }
                }
                Poll::Ready(None) => self.requests = None,
                Poll::Pending => break,
            }
        }
        let is_last = self.requests.is_none();
        let due = self.notice.take_if(|(_, moment)| is_last || moment.poll_unpin(cx).is_ready());
        if let Some((notice, _)) = due {
            self.queue(channel, notice);
        }
        false
    }

    fn queue(&mut self, channel: &mut Channel, request: AppendEntriesRequest<Types>) {
        if self.unanswered == 0 {
            channel.expect_progress();
        }
        let (quiet, before) = (self.sent > 0 && request.entries.is_empty(), channel.unsent_bytes());
        self.unanswered += usize::from(!quiet);
        self.sent += 1;
        channel.queue(&Append { request, quiet });
        if !quiet {
            self.last_append_bytes = channel.unsent_bytes() - before;
        }
    }
}

impl<S: Stream<Item = AppendEntriesRequest<Types>> + Unpin> Stream for Pipeline<'_, S> {
    type Item = io::Result<AppendResult<Types>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(mut channel) = self.channel.take() else { return Poll::Ready(None) };
        let poll = self.poll_answer(&mut channel, cx);
        match poll {
            Poll::Pending | Poll::Ready(Ok(Some(Appended::Through(_)))) => {
                self.channel = Some(channel);
            }
            // After a quiet append, a refusal might still be on its way.
            Poll::Ready(Ok(None)) if self.sent <= 1 => *self.home = Some(channel),
            Poll::Ready(_) => {}
        }
        poll.map(|answer| answer.map(|answer| answer.map(Into::into)).transpose())
    }
}
