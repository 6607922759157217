//! Carries the outbox to whichever node leads.
//!
//! After any doubt (a new leader, a refusal, a broken link, a long silence) it starts over from
//! the oldest unapplied batch. Apply drops the repeats, so clients never notice.

use std::future::poll_fn;
use std::io;
use std::ops::Range;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use tokio::sync::mpsc;

use super::Replica;
use super::leader::Leader;
use super::peer::Channel;
use super::peer::message::{Batch, Request};
use super::proposer::Proposer;
use crate::runtime;
use crate::shard::link::Proposal;

/// A leader that was elected a moment ago may refuse a batch, so the first retries come quickly.
const RETRY_DELAYS: Range<Duration> = Duration::from_micros(500)..Duration::from_millis(16);
/// Large writes get more time before they are sent again: we allow for 10 MB a second.
const COMMIT_TIME_PER_BYTE: Duration = Duration::from_nanos(100);

pub async fn run(replica: &Replica, mut proposals: mpsc::Receiver<Proposal>) -> ! {
    let mut delay = RETRY_DELAYS.start;
    loop {
        // A node that does not serve has no client waiting, and may be no member.
        replica.role.subscribe().wait_for(Option::is_some).await.ok();
        let leader = replica.leader.known().await;
        let forward = async {
            let Err(error) = forward(replica, &leader, &mut proposals).await;
            tracing::debug!("forwarding starts over: {error}");
            runtime::sleep(delay).await;
        };
        let is_replaced = matches!(
            select(pin!(replica.leader.replaced(&leader)), pin!(forward)).await,
            Either::Left(_)
        );
        delay = if is_replaced { RETRY_DELAYS.start } else { RETRY_DELAYS.end.min(2 * delay) };
    }
}

async fn forward(
    replica: &Replica,
    leader: &Leader,
    proposals: &mut mpsc::Receiver<Proposal>,
) -> io::Result<!> {
    let outbox = &replica.machine.outbox;
    let mut way = Way::open(replica, leader).await?;
    let mut next_sequence = 0;
    let mut watchdog = Watchdog { oldest: None, since: runtime::now() };
    let mut check = runtime::sleep(replica.patience() / 4);
    loop {
        while let Ok(proposal) = proposals.try_recv() {
            outbox.gather(proposal);
        }
        while let Some(batch) = outbox.batch_from(next_sequence) {
            way.send(replica, &batch).await?;
            next_sequence = batch.id.sequence + 1;
        }
        tokio::select! {
            biased;
            error = way.broken() => return Err(error),
            () = &mut check => {
                watchdog.check(outbox.backlog(), replica.patience())?;
                check = runtime::sleep(replica.patience() / 4);
            }
            () = outbox.settled.notified() => {}
            Some(proposal) = proposals.recv() => outbox.gather(proposal),
        }
    }
}

enum Way<'a> {
    Local(Proposer<'a>),
    Remote(Box<Channel>),
}

impl<'a> Way<'a> {
    async fn open(replica: &'a Replica, leader: &Leader) -> io::Result<Self> {
        if leader.node == replica.node {
            return Ok(Self::Local(Proposer::new(replica)));
        }
        let mut channel = replica.dialer.peer(leader.node, &leader.member).connect().await?;
        channel.send(&Request::Batches, replica.patience()).await?;
        Ok(Self::Remote(Box::new(channel)))
    }

    async fn send(&mut self, replica: &Replica, batch: &Batch) -> io::Result<()> {
        match self {
            Self::Local(proposer) => {
                proposer.propose(batch);
                Ok(())
            }
            Self::Remote(channel) => channel.send(batch, replica.patience()).await,
        }
    }

    async fn broken(&mut self) -> io::Error {
        poll_fn(|cx| match self {
            Self::Local(proposer) => proposer.poll_refused(cx),
            Self::Remote(channel) => channel.poll_closed(cx),
        })
        .await
    }
}

/// Catches the losses that nobody reports, such as a link that swallows everything.
struct Watchdog {
    oldest: Option<u64>,
    since: Instant,
}

impl Watchdog {
    fn check(&mut self, backlog: Option<(u64, usize)>, patience: Duration) -> io::Result<()> {
        let now = runtime::now();
        match backlog {
            Some((oldest, bytes)) if self.oldest == Some(oldest) => {
                if now > self.since + patience + COMMIT_TIME_PER_BYTE * bytes as u32 {
                    return Err(io::ErrorKind::TimedOut.into());
                }
            }
            _ => *self = Self { oldest: backlog.map(|(oldest, _)| oldest), since: now },
        }
        Ok(())
    }
}
