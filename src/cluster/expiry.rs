//! The leader's timers for sessions. They are not replicated: a new leader starts them afresh.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::limits::EXPIRY_GRACE_MS;
use crate::state::{Change, SessionId, State};

/// An expiry that has not been applied after this long is proposed again.
const REPEAT_INTERVAL: Duration = Duration::from_secs(1);

/// Ordered maps never pause to rehash.
pub struct Timers {
    pub term: u64,
    /// No session is judged on time before this.
    attentive_since: Instant,
    timers: BTreeMap<SessionId, Timer>,
    /// A renewal leaves this alone. The timer is looked at, and moved on, when it comes due.
    queue: BTreeSet<(Instant, SessionId)>,
}

struct Timer {
    heard_at: Instant,
    queued_for: Instant,
    /// Its expiry is on its way to the log, so no sign of life may be acknowledged any more.
    condemned: bool,
}

fn allowance(timeout_ms: u32) -> Duration {
    Duration::from_millis(u64::from(timeout_ms) + EXPIRY_GRACE_MS)
}

impl Timers {
    pub fn new(term: u64, now: Instant) -> Self {
        Self { term, attentive_since: now, timers: BTreeMap::new(), queue: BTreeSet::new() }
    }

    /// Gives every session a full timeout, after a time in which we could not have heard it.
    pub fn forgive(&mut self, now: Instant) {
        self.attentive_since = now;
    }

    /// Takes on a session that began under an earlier leader.
    pub fn inherit(&mut self, session: SessionId, timeout_ms: u32) {
        if !self.timers.contains_key(&session) {
            self.start(self.attentive_since, session, timeout_ms);
        }
    }

    pub fn observe<'a>(&mut self, now: Instant, changes: impl Iterator<Item = Change<'a>>) {
        for change in changes {
            match change {
                Change::SessionConnected { session, timeout_ms, .. } => {
                    self.start(now, session, timeout_ms);
                }
                Change::SessionEnded { session } => self.stop(session),
                _ => {}
            }
        }
    }

    /// Returns whether the session has a full timeout from `now`.
    pub fn renew(&mut self, now: Instant, session: SessionId, state: &State) -> bool {
        if let Some(timer) = self.timers.get_mut(&session) {
            timer.heard_at = now;
            return !timer.condemned;
        }
        // It may not have been inherited yet.
        let live = state.session(session);
        live.inspect(|live| self.start(now, session, live.timeout_ms)).is_some()
    }

    /// Looks at up to `limit` timers, and returns the sessions to expire, with their generations.
    pub fn condemn(&mut self, now: Instant, state: &State, limit: usize) -> Vec<(SessionId, u32)> {
        let mut condemned = Vec::new();
        for _ in 0..limit {
            let Some(&(_, id)) = self.queue.first().filter(|(due, _)| *due <= now) else { break };
            self.queue.pop_first();
            let (Some(timer), Some(session)) = (self.timers.get_mut(&id), state.session(id)) else {
                self.timers.remove(&id);
                continue;
            };
            let deadline = timer.heard_at.max(self.attentive_since) + allowance(session.timeout_ms);
            timer.condemned |= deadline <= now;
            timer.queued_for = if timer.condemned { now + REPEAT_INTERVAL } else { deadline };
            self.queue.insert((timer.queued_for, id));
            if timer.condemned {
                condemned.push((id, session.generation));
            }
        }
        condemned
    }

    pub fn has_due(&self, now: Instant) -> bool {
        self.queue.first().is_some_and(|(due, _)| *due <= now)
    }

    fn start(&mut self, now: Instant, session: SessionId, timeout_ms: u32) {
        self.stop(session);
        let queued_for = now + allowance(timeout_ms);
        self.timers.insert(session, Timer { heard_at: now, queued_for, condemned: false });
        self.queue.insert((queued_for, session));
    }

    fn stop(&mut self, session: SessionId) {
        if let Some(timer) = self.timers.remove(&session) {
            self.queue.remove(&(timer.queued_for, session));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::{Changes, Command};

    const SESSION: SessionId = 5;
    const TIMEOUT_MS: u32 = 4000;
    const LIFE_MS: u64 = TIMEOUT_MS as u64 + EXPIRY_GRACE_MS;

    struct Leader {
        start: Instant,
        state: State,
        timers: Timers,
    }

    impl Leader {
        fn with_a_session() -> Self {
            let start = Instant::now();
            let mut leader = Self { start, state: State::new(), timers: Timers::new(1, start) };
            let (session, password_hash, timeout_ms) = (SESSION, [0; 16], TIMEOUT_MS);
            leader
                .apply(0, &Command::Open { session, password_hash, timeout_ms, last_zxid_seen: 0 });
            leader
        }

        fn at(&self, ms: u64) -> Instant {
            self.start + Duration::from_millis(ms)
        }

        fn apply(&mut self, ms: u64, command: &Command) {
            let mut changes = Changes::default();
            self.state.apply(0, command, None, &mut changes);
            self.timers.observe(self.at(ms), changes.iter(0..changes.len()));
        }

        fn renews(&mut self, ms: u64) -> bool {
            self.timers.renew(self.at(ms), SESSION, &self.state)
        }

        fn condemns(&mut self, ms: u64) -> bool {
            !self.timers.condemn(self.at(ms), &self.state, 10).is_empty()
        }
    }

    #[test]
    fn a_session_lives_one_timeout_and_the_grace_after_its_last_sign() {
        let mut leader = Leader::with_a_session();
        assert!(leader.renews(3000));
        assert!(!leader.condemns(3000 + LIFE_MS - 1));
        assert!(leader.condemns(3000 + LIFE_MS));
    }

    #[test]
    fn a_condemned_session_gets_no_lease_unless_it_resumes_first() {
        let mut leader = Leader::with_a_session();
        assert!(leader.condemns(LIFE_MS));
        assert!(!leader.renews(LIFE_MS + 1));
        assert!(leader.condemns(LIFE_MS + 1000), "a lost expiry is proposed again");

        let (session, password_hash, timeout_ms) = (SESSION, [0; 16], TIMEOUT_MS);
        let resume = Command::Resume { session, password_hash, timeout_ms, last_zxid_seen: 0 };
        leader.apply(LIFE_MS + 1001, &resume);
        assert!(leader.renews(LIFE_MS + 1002));
    }

    #[test]
    fn time_in_which_the_leader_was_deaf_does_not_count() {
        let mut leader = Leader::with_a_session();
        leader.timers.forgive(leader.at(60_000));
        assert!(!leader.condemns(60_000 + LIFE_MS - 1));
        assert!(leader.condemns(60_000 + LIFE_MS));
    }

    #[test]
    fn a_new_leader_renews_a_session_before_it_has_inherited_it() {
        let mut leader = Leader::with_a_session();
        leader.timers = Timers::new(2, leader.at(0));
        assert!(leader.renews(2000));
        leader.timers.inherit(SESSION, TIMEOUT_MS);
        assert!(!leader.condemns(2000 + LIFE_MS - 1));
        assert!(!leader.timers.renew(leader.at(0), SESSION + 1, &leader.state));
    }
}
