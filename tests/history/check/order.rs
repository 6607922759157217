//! Whether the order of zxids agrees with each session's order, and with the clock.

use std::time::Instant;

use super::super::types::*;
use super::{Places, Rule, Verdict, Violation};

/// The greatest zxid that any client had seen, each time that it rose.
pub struct Sightings(Vec<(Instant, Zxid)>);

impl Sightings {
    pub fn of(history: &History) -> Self {
        let mut seen = Vec::new();
        for session in &history.sessions {
            let replies = session.calls().filter_map(|call| call.reply.as_ref());
            seen.extend(replies.map(|reply| (reply.received_at, reply.zxid)));
            let events = session.connections.iter().flat_map(|connection| &connection.events);
            seen.extend(events.filter_map(|event| Some((event.received_at, event.zxid?))));
            let end = history.ledger.endings.get(&session.id).copied();
            seen.extend(session.told_expired_at.zip(end));
        }
        seen.sort_unstable();
        seen.dedup_by(|later, earlier| later.1 <= earlier.1);
        Self(seen)
    }

    fn before(&self, time: Instant) -> Zxid {
        let earlier = &self.0[..self.0.partition_point(|(at, _)| *at < time)];
        earlier.last().map_or(0, |(_, zxid)| *zxid)
    }
}

/// Where a call took effect, if it is known to have.
fn place(call: &Call, places: &Places) -> Option<Zxid> {
    match (&call.request, &call.reply) {
        (_, Some(reply)) => Some(reply.zxid),
        (Request::Write { id, .. }, None) => places.get(id).copied(),
        _ => None,
    }
}

/// The least zxid of a call that comes after `zxid`.
fn least_after(zxid: Zxid, call: &Call) -> Zxid {
    zxid + Zxid::from(matches!(call.request, Request::Write { .. } | Request::Close))
}

pub fn check_session_order(session: &Session, places: &Places) -> Verdict {
    let mut reached = 0;
    for connection in &session.connections {
        let mut skipped = None;
        for call in &connection.calls {
            if let Some(zxid) = place(call, places) {
                let in_order = zxid >= least_after(reached, call);
                require!(in_order, SessionOrder, "{call:?} is at {zxid}, after one at {reached}");
                require!(skipped.is_none(), SessionOrder, "{call:?} has passed {skipped:?}");
                reached = zxid;
            } else if matches!(&call.request, Request::Write { steps, .. } if steps.is_empty()) {
                // It cannot fail, so it never reached the log.
                skipped = Some(call);
            }
        }
    }
    Ok(())
}

/// With session order, this also covers the reads that follow a sync.
pub fn check_real_time(session: &Session, places: &Places, sightings: &Sightings) -> Verdict {
    for call in session.calls() {
        if matches!(call.request, Request::Write { .. } | Request::Sync)
            && let Some(zxid) = place(call, places)
        {
            let seen = sightings.before(call.sent_at);
            let is_fresh = zxid >= least_after(seen, call);
            require!(is_fresh, Linearizable, "{call:?} is at {zxid}, but {seen} had been seen");
        }
    }
    Ok(())
}

pub fn check_end(session: &Session, end: Zxid, places: &Places, sightings: &Sightings) -> Verdict {
    let id = session.id;
    let mut was_closed = false;
    for call in session.calls() {
        let closes = matches!(call.request, Request::Close);
        was_closed |= closes;
        let fits = |zxid| if closes { zxid == end } else { zxid < end };
        let fits = place(call, places).is_none_or(fits);
        require!(fits, SessionLife, "session {id} ended at {end}, and yet had {call:?}");
    }
    // A client counts from a reply's arrival, which no server can know. This counts from the
    // request, the one moment that is surely before the reply left.
    let answered = session.calls().filter(|call| call.reply.is_some()).map(|call| call.sent_at);
    let opened = session.connections.iter().map(|connection| connection.opened_at);
    let asked_at = answered.chain(opened).max().expect("a session has a connection");
    let trusted_until = asked_at + session.timeout * 2 / 3;
    let is_timely = was_closed || sightings.before(trusted_until) < end;
    require!(is_timely, SessionLife, "session {id} ended at {end} while its client trusted it");
    Ok(())
}
