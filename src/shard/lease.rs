//! Signs of life out, and permission to reply back.
//!
//! A client trusts its session for two thirds of the timeout after any reply. So a reply may
//! leave only while the leader is known to keep the session for at least that much longer.

use std::time::{Duration, Instant};

use super::connection::{Connection, Phase};
use super::link::Report;
use super::{Key, Shard};
use crate::limits::{EXPIRY_GRACE_MS, REPORT_INTERVAL_MS};
use crate::state::SessionId;

#[derive(Default)]
pub struct Reports {
    /// A sign of life counts even if its connection has closed by the time of the report.
    alive: Vec<(Key, SessionId)>,
    next_at: Option<Instant>,
    /// When the unanswered report left, and whom it named.
    unanswered: Option<(Instant, Vec<(Key, SessionId)>)>,
}

impl Reports {
    pub fn note_alive(&mut self, connection: &mut Connection, now: Instant) {
        if connection.lease.is_some() && !connection.in_next_report {
            connection.in_next_report = true;
            self.alive.push((connection.key, connection.session.id));
            self.next_at.get_or_insert(now + Duration::from_millis(REPORT_INTERVAL_MS));
        }
    }

    /// Whether the connection's output may leave. If not, a renewal is asked for at once.
    pub fn permits_output(&mut self, connection: &mut Connection, now: Instant) -> bool {
        if !connection.output.has_reply || connection.lease.is_none_or(|end| now < end) {
            return true;
        }
        if !connection.waits_for_lease {
            connection.waits_for_lease = true;
            self.note_alive(connection, now);
            self.next_at = Some(now);
        }
        false
    }

    /// An overdue report waits for the answer to the last one, and not for the clock.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        self.next_at.filter(|at| *at > now || self.unanswered.is_none())
    }
}

/// Extends the lease, given that the leader restarted the session's timer after `asked`.
pub fn renew(connection: &mut Connection, asked: Instant) {
    let span_ms = u64::from(connection.session.timeout_ms) / 3 + EXPIRY_GRACE_MS;
    connection.lease = connection.lease.max(Some(asked + Duration::from_millis(span_ms)));
}

impl Shard {
    /// The report to send now, if one is due.
    pub fn poll_report(&mut self) -> Option<Report> {
        let (now, reports) = (self.core.now, &mut self.core.reports);
        reports.deadline(now).filter(|due| *due <= now)?;
        reports.next_at = None;
        let named = std::mem::take(&mut reports.alive);
        for &(key, _) in &named {
            let Some(connection) = self.connections.live(key) else { continue };
            connection.in_next_report = false;
            if connection.waits_for_us() {
                reports.note_alive(connection, now);
            }
        }
        let sessions = named.iter().map(|(_, session)| *session).collect();
        reports.unanswered = Some((now, named));
        Some(Report { shard: self.core.index, sessions })
    }

    pub(super) fn handle_renewed(&mut self, refused: &[SessionId]) {
        let (asked, named) = self.core.reports.unanswered.take().expect("one answer per report");
        let mut refused = refused.to_vec();
        refused.sort_unstable();
        for (key, session) in named {
            let Some(connection) = self.connections.live(key) else { continue };
            if connection.lease.is_none() {
                continue;
            }
            if refused.binary_search(&session).is_err() {
                renew(connection, asked);
                if std::mem::take(&mut connection.waits_for_lease) {
                    self.core.woken.push(key);
                }
            } else if !matches!(connection.phase, Phase::Leaving) {
                self.core.close(connection);
            }
        }
    }
}
