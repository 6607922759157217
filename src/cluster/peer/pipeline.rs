//! The leader's end of replication: appends go out without waiting for the answers before them.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use openraft::raft::{AppendEntriesRequest, AppendResult};

use super::Channel;
use super::message::{Append, Appended};
use crate::cluster::raft::Types;
use crate::limits::BATCH_BYTES_TARGET;

/// Bounds what a slow follower has to hold in memory.
const UNANSWERED_MAX: usize = 32;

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
}

impl<'a, S: Stream<Item = AppendEntriesRequest<Types>> + Unpin> Pipeline<'a, S> {
    pub fn new(
        channel: Channel,
        home: &'a mut Option<Channel>,
        requests: S,
        patience: Duration,
    ) -> Self {
        let (channel, requests) = (Some(channel), Some(requests));
        Self { channel, home, requests, patience, unanswered: 0, sent: 0 }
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
                    if self.unanswered == 0 {
                        channel.expect_progress();
                    }
                    let quiet = self.sent > 0 && request.entries.is_empty();
                    self.unanswered += usize::from(!quiet);
                    self.sent += 1;
                    channel.queue(&Append { request, quiet });
                }
                Poll::Ready(None) => self.requests = None,
                Poll::Pending => break,
            }
        }
        false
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
