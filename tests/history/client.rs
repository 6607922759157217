//! A client that behaves as the real ones do, and writes everything down.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use ringkeeper::runtime::{now, sleep, timeout};

use super::link::{Link, Ticket};
use super::protocol::{EVENT_XID, Frame, Message, PING_XID, RESTORE_XID};
use super::types::*;
use super::{Run, workload};

const UNANSWERED_MAX: usize = 24;
const RETRY_DELAY: Duration = Duration::from_millis(100);
/// The mean time between two whims of a client, in session timeouts.
const WHIM_INTERVAL: f64 = 1.5;

pub struct Client {
    run: Rc<Run>,
    rng: SmallRng,
    /// Whether a write that was sent after the faults has been acknowledged.
    is_satisfied: bool,
}

/// What a client remembers of its session from one connection to the next.
struct Memory {
    ticket: Ticket,
    seen: Zxid,
    watches: BTreeSet<Watch>,
    has_badge: bool,
}

enum Then {
    Resume { after: Duration },
    Leave,
}

impl Client {
    pub fn new(run: &Rc<Run>, seed: u64) -> Self {
        Self { run: run.clone(), rng: SmallRng::seed_from_u64(seed), is_satisfied: false }
    }

    pub async fn run(mut self) {
        while !self.is_satisfied {
            if let Some(session) = self.live_a_session().await {
                self.run.sessions.borrow_mut().push(session);
            }
        }
    }

    async fn live_a_session(&mut self) -> Option<Session> {
        let fresh = Ticket::fresh(self.run.plan.session_timeout);
        let (mut opened_at, mut link, ticket) = self.connect(&fresh, 0).await?;
        let (id, timeout) = (ticket.session, ticket.timeout);
        let mut session = Session { id, timeout, connections: Vec::new(), told_expired_at: None };
        let mut memory = Memory { ticket, seen: 0, watches: BTreeSet::new(), has_badge: false };
        loop {
            let mut talk = Talk::new(link, opened_at, &mut memory);
            let then = self.converse(&mut talk).await;
            session.connections.push(talk.record);
            // The old connection may stay open until the new one is there.
            let _old = self.rng.random::<bool>().then_some(talk.link);
            let Then::Resume { after } = then else { break };
            sleep(after).await;
            let Some(resumed) = self.connect(&memory.ticket, memory.seen).await else { break };
            if resumed.2.timeout.is_zero() {
                session.told_expired_at = Some(now());
                break;
            }
            (opened_at, link, _) = resumed;
        }
        Some(session)
    }

    /// Tries nodes at random, and gives up after a few timeouts.
    async fn connect(&mut self, ticket: &Ticket, seen: Zxid) -> Option<(Instant, Link, Ticket)> {
        let give_up_at = now() + 3 * ticket.timeout;
        while now() < give_up_at {
            let (address, opened_at) = (self.run.plan.addresses.choose(&mut self.rng)?, now());
            match timeout(ticket.timeout / 2, Link::open(address, ticket, seen)).await {
                Ok(Some((link, granted))) => return Some((opened_at, link, granted)),
                _ => sleep(RETRY_DELAY.mul_f64(self.rng.random())).await,
            }
        }
        None
    }

    async fn converse(&mut self, talk: &mut Talk<'_>) -> Then {
        let lost = Then::Resume { after: Duration::ZERO };
        let span = talk.memory.ticket.timeout;
        let (mut heard_at, mut burst_at) = (now(), now());
        let mut whim_at = now() + self.around(span.mul_f64(WHIM_INTERVAL));
        if !talk.memory.watches.is_empty() {
            talk.send(Request::Restore {
                seen: talk.memory.seen,
                watches: talk.memory.watches.clone(),
            });
        }
        if !talk.memory.has_badge {
            talk.send(workload::write(&self.run, vec![Step::Badge]));
        }
        // The first call that is known to have been made after the faults.
        let mut proof = None;
        loop {
            if self.run.faults_are_over.get() && proof.is_none() {
                proof = Some(talk.record.calls.len());
                talk.send(workload::write(&self.run, Vec::new()));
            }
            if proof.is_some_and(|proof| talk.answered > proof) {
                self.is_satisfied = true;
                return talk.close().await;
            }
            if now() >= whim_at {
                whim_at = now() + self.around(span.mul_f64(WHIM_INTERVAL));
                match self.rng.random_range(0..10) {
                    0 => return talk.close().await,
                    1 => return Then::Leave,
                    // Comes back at about the moment of its expiry.
                    2..4 => return Then::Resume { after: span / 2 + self.around(span / 2) },
                    4..6 => burst_at = now() + self.around(span),
                    _ => return lost,
                }
            }
            if now() >= burst_at {
                burst_at = now() + self.around(self.run.plan.pace);
                if talk.record.calls.len() - talk.answered < UNANSWERED_MAX {
                    let burst = workload::burst(&self.run, &mut self.rng, talk.memory.has_badge);
                    burst.into_iter().for_each(|request| talk.send(request));
                }
            }
            if now() >= talk.sent_at() + span / 3 {
                talk.send(Request::Ping);
            }
            let distrust_at = heard_at + span * 2 / 3;
            let wake_at = distrust_at.min(burst_at).min(talk.sent_at() + span / 3);
            match timeout(wake_at.saturating_duration_since(now()), talk.listen()).await {
                Ok(true) => heard_at = now(),
                Err(_) if now() < distrust_at => {}
                _ => return lost,
            }
        }
    }

    fn around(&mut self, mean: Duration) -> Duration {
        mean.mul_f64(self.rng.random_range(0.0..2.0))
    }
}

/// One connection of a session.
struct Talk<'a> {
    link: Link,
    memory: &'a mut Memory,
    record: Connection,
    answered: usize,
}

impl<'a> Talk<'a> {
    fn new(link: Link, opened_at: Instant, memory: &'a mut Memory) -> Self {
        let record = Connection { opened_at, calls: Vec::new(), events: Vec::new(), breach: None };
        Self { link, memory, record, answered: 0 }
    }

    fn sent_at(&self) -> Instant {
        self.record.calls.last().map_or(self.record.opened_at, |call| call.sent_at)
    }

    fn send(&mut self, request: Request) {
        let xid = xid_of(&request, self.record.calls.len());
        self.link.queue(xid, Message::of(&request, self.memory.ticket.session));
        self.record.calls.push(Call { request, sent_at: now(), reply: None });
    }

    async fn close(&mut self) -> Then {
        self.send(Request::Close);
        timeout(self.memory.ticket.timeout, async { while self.listen().await {} }).await.ok();
        Then::Leave
    }

    /// Takes in one frame. Returns whether the connection goes on.
    async fn listen(&mut self) -> bool {
        let Some(frame) = self.link.receive().await else { return false };
        if self.take(frame.clone()).is_none() {
            let awaited = self.record.calls.get(self.answered);
            self.record.breach = Some(format!("{frame:?} is no event and no reply to {awaited:?}"));
        }
        self.record.breach.is_none()
    }

    fn take(&mut self, mut frame: Frame) -> Option<()> {
        let ((xid, zxid, error), received_at) = (frame.header()?, now());
        let memory = &mut *self.memory;
        if xid == EVENT_XID {
            let (change, zxid) = (frame.change()?, (zxid >= 0).then_some(zxid));
            memory.watches.retain(|watch| watch.outlasts(change));
            let event = Event { received_at, after_replies: self.answered, zxid, change };
            self.record.events.push(event);
            return Some(());
        }
        let call = self.record.calls.get_mut(self.answered)?;
        (xid == xid_of(&call.request, self.answered)).then_some(())?;
        let answer = frame.answer(&call.request, error)?;
        memory.seen = memory.seen.max(zxid);
        memory.watches.extend(Watch::set_by(&call.request, &answer));
        // A badge fails only if an earlier attempt has made it.
        memory.has_badge |= matches!(&call.request, Request::Write { steps, .. } if matches!(steps[..], [Step::Badge]));
        call.reply = Some(Reply { received_at, zxid, answer });
        self.answered += 1;
        Some(())
    }
}

fn xid_of(request: &Request, position: usize) -> i32 {
    match request {
        Request::Ping => PING_XID,
        Request::Restore { .. } => RESTORE_XID,
        _ => position as i32 + 1,
    }
}
