//! Judges a history by the [`Rule`]s.

/// Returns a [`Violation`] of this rule unless the condition holds.
macro_rules! require {
    ($condition:expr, $rule:ident, $($detail:tt)+) => {
        if !$condition {
            return Err(Violation { rule: Rule::$rule, detail: format!($($detail)+) });
        }
    };
}

mod model;
mod order;
mod watches;

use std::collections::BTreeMap;

use self::model::Timeline;
use super::types::*;
use super::{Rule, Violation};

type Verdict = Result<(), Violation>;
/// The zxid of each write that took effect.
type Places = BTreeMap<WriteId, Zxid>;

/// How much a history held, by name. A run that did nothing proves nothing.
pub type Summary = BTreeMap<&'static str, u64>;

pub fn check(history: &History) -> Result<Summary, Violation> {
    for connection in connections(history) {
        require!(connection.breach.is_none(), Protocol, "{:?}", connection.breach);
    }
    let places = place_writes(history)?;
    let timeline = Timeline::replay(history)?;
    let sightings = order::Sightings::of(history);
    for session in &history.sessions {
        let end = history.ledger.endings.get(&session.id).copied();
        order::check_session_order(session, &places)?;
        order::check_real_time(session, &places, &sightings)?;
        end.map_or(Ok(()), |end| order::check_end(session, end, &places, &sightings))?;
        session.calls().try_for_each(|call| timeline.check_reply(session.id, call))?;
    }
    connections(history).try_for_each(|connection| watches::check(connection, &timeline))?;
    Ok(summarize(history, &places))
}

fn connections(history: &History) -> impl Iterator<Item = &Connection> {
    history.sessions.iter().flat_map(|session| &session.connections)
}

fn calls(history: &History) -> impl Iterator<Item = &Call> {
    history.sessions.iter().flat_map(Session::calls)
}

fn place_writes(history: &History) -> Result<Places, Violation> {
    let mut places = Places::new();
    for &(zxid, id) in &history.ledger.journal {
        let before = places.insert(id, zxid);
        require!(before.is_none(), Once, "write {id} took effect at {before:?} and at {zxid}");
    }
    for call in calls(history) {
        let (Request::Write { id, .. }, Some(reply)) = (&call.request, &call.reply) else {
            continue;
        };
        let place = places.get(id);
        if reply.answer == Answer::Done {
            require!(place == Some(&reply.zxid), Durable, "{call:?} is now at {place:?}");
        } else {
            require!(place.is_none(), Once, "{call:?} took effect at {place:?}");
        }
    }
    Ok(places)
}

fn summarize(history: &History, places: &Places) -> Summary {
    let unheard = |call: &&Call| {
        call.reply.is_none()
            && matches!(call.request, Request::Write { id, .. } if places.contains_key(&id))
    };
    let sessions = history.sessions.len();
    let expired = history.sessions.iter().filter(|session| session.told_expired_at.is_some());
    let counts = [
        ("replies", calls(history).filter(|call| call.reply.is_some()).count()),
        ("writes that took effect", places.len()),
        ("writes that took effect unacknowledged", calls(history).filter(unheard).count()),
        ("watch events", connections(history).map(|it| it.events.len()).sum()),
        ("sessions", sessions),
        ("sessions resumed", connections(history).count() - sessions),
        ("sessions found expired", expired.count()),
    ];
    counts.into_iter().map(|(name, count)| (name, count as u64)).collect()
}
