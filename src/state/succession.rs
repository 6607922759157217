//! How a state passes from a cluster that has ended to a new one.

use super::{Changes, SessionId, State, Zxid};

/// The high half of a zxid. ZooKeeper raises it with each leader, and we with each new cluster.
pub fn era(zxid: Zxid) -> u32 {
    (zxid >> 32) as u32
}

impl State {
    /// Moves the zxid on to the start of `era`, which lies ahead, and then ends every session.
    /// So no lock keeps its old holder, and no later zxid has been seen before.
    pub fn begin_era(&mut self, era: u32, time_ms: i64) {
        let first = Zxid::from(era) << 32;
        assert!(first > self.zxid, "zxids never go back");
        self.zxid = first;
        let sessions: Vec<SessionId> = self.sessions().map(|(id, _)| id).collect();
        let mut changes = Changes::default();
        for session in sessions {
            self.end_session(time_ms, session, &mut changes);
            changes.clear();
        }
    }
}
