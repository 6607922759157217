//! ClickHouse Keeper's words that move the leader, with the answers that its scripts look for.

use super::{Part, Script};
use crate::shard::connection::{Connection, Phase};
use crate::shard::context::Core;
use crate::shard::link::Role;
use crate::shard::{Key, Service};
use crate::topology::{Action, Name};

const REQUEST: &str = "leadership request to leader.";
const YIELD: &str = "yield leadership request to leader.";

impl Core {
    /// `None` for any other word.
    pub(super) fn leadership_script(&mut self, key: Key, word: &str) -> Option<Script> {
        let follows = matches!(self.service, Service::Full(Role::Follower | Role::Observer));
        let (successor, subject) = match word {
            "rqld" => (Some(Name::Id(self.shared.config.id)), REQUEST),
            "ydld" if follows => return Some(Script::default().say("Sent ").say(YIELD)),
            "ydld" => (None, YIELD),
            _ => return None,
        };
        if !matches!(self.service, Service::Full(_)) {
            return Some(Script::default().say("Failed to send ").say(subject));
        }
        self.errands.push_back((key, Action::Reelect(successor)));
        Some(Script { awaits_slice: true, ..Script::default() }.say(subject))
    }

    pub(in crate::shard) fn end_errand_word(&mut self, connection: &mut Connection, done: bool) {
        let Phase::Reciting(script) = &mut connection.phase else { return };
        let verdict = if done { "Sent " } else { "Failed to send " };
        script.parts.push_front(Part::Text(verdict.into()));
        script.awaits_slice = false;
        self.woken.push(connection.key);
    }
}
