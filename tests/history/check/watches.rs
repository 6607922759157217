//! Whether a connection got exactly the events that its watches call for, each in its place.

use std::collections::BTreeSet;

use super::super::types::*;
use super::model::{Timeline, Tree};
use super::{Rule, Verdict, Violation};

struct Watcher<'a> {
    watches: BTreeSet<Watch>,
    /// The changes that the connection has yet to pass.
    ahead: &'a [(Zxid, Change)],
    reached: Zxid,
}

impl Watcher<'_> {
    /// Moves on to the next change that is watched, but not beyond `zxid`.
    fn next_due(&mut self, zxid: Zxid) -> Option<(Zxid, Change)> {
        while let [(at, change), rest @ ..] = self.ahead
            && *at <= zxid
        {
            self.ahead = rest;
            if self.watches.iter().any(|watch| watch.sees(*change)) {
                self.watches.retain(|watch| watch.outlasts(*change));
                return Some((*at, *change));
            }
        }
        None
    }

    fn hear(&mut self, event: &Event) -> Verdict {
        let due = self.next_due(Zxid::MAX);
        let is_due = due.is_some() && due == event.zxid.map(|zxid| (zxid, event.change));
        require!(is_due, Watches, "{event:?} came when {due:?} was due");
        self.reached = event.zxid.unwrap_or_default();
        Ok(())
    }
}

pub fn check(connection: &Connection, timeline: &Timeline) -> Verdict {
    let mut watcher = Watcher { watches: BTreeSet::new(), ahead: &timeline.changes, reached: 0 };
    let mut events = connection.events.iter().peekable();
    for (position, call) in connection.calls.iter().enumerate() {
        let restores = matches!(call.request, Request::Restore { .. });
        let mut caught_up = Vec::new();
        while let Some(event) = events.next_if(|event| event.after_replies == position) {
            match event.zxid {
                None if restores => caught_up.push(event.change),
                _ => watcher.hear(event)?,
            }
        }
        let Some(reply) = &call.reply else { return Ok(()) };
        let missed = watcher.next_due(reply.zxid);
        require!(missed.is_none(), Watches, "no event told of {missed:?} before {call:?}");
        let reached = watcher.reached;
        require!(reached <= reply.zxid, Watches, "an event at {reached} came before {call:?}");

        watcher.watches.extend(Watch::set_by(&call.request, &reply.answer));
        if let Request::Restore { seen, watches } = &call.request {
            let missed = |watch: &Watch| missed_since(*seen, *watch, &timeline.at(reply.zxid));
            let due: Vec<Change> = watches.iter().filter_map(missed).collect();
            require!(caught_up == due, Watches, "{call:?} fired {caught_up:?}, not {due:?}");
            watcher.watches.extend(watches.iter().filter(|watch| missed(watch).is_none()));
        }
    }
    events.try_for_each(|event| watcher.hear(event))
}

/// What a watch fires as it is restored.
fn missed_since(seen: Zxid, watch: Watch, tree: &Tree) -> Option<Change> {
    match watch {
        Watch::Data(key) => match tree.keys[key] {
            None => Some(Change::Deleted(key)),
            Some(node) => (node.stat.mzxid > seen).then_some(Change::Rewritten(key)),
        },
        Watch::Absent(key) => tree.keys[key].map(|_| Change::Created(key)),
        Watch::List => (tree.listed_at > seen).then_some(Change::Listed),
        Watch::All => None,
    }
}
