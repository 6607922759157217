//! What clients may ask of the cluster's shape: `reconfig`, and the words that move the leader.
//!
//! A `reconfig` first passes through the log like any write, which checks its session and its
//! permission at its place in the order. The connection is not read again until it has its reply.

use std::time::Instant;

use super::connection::{Connection, Pending};
use super::context::Core;
use super::{Key, Shard};
use crate::limits::RECONFIG_BYTES_MAX;
use crate::topology::{
    Action, Answer, CONFIG_PATH, Objection, Reconfig, Refusal, Topology, config_version,
};
use crate::wire::{ErrorCode, OpCode, Put, Reader, Stat};

impl Pending {
    pub(super) fn is_reconfig(&self) -> bool {
        self.header.opcode == OpCode::Reconfig.code()
    }
}

impl Core {
    /// Takes up the connection's oldest request if it is a `reconfig` that this node allows.
    /// `petition` is what the state made of it.
    pub(super) fn take_reconfig(&mut self, connection: &mut Connection, petition: &[u8]) -> bool {
        if !connection.pending.front().is_some_and(Pending::is_reconfig)
            || !self.shared.config.clients.reconfig
        {
            return false;
        }
        match read_petition(petition).filter(|_| petition.len() <= RECONFIG_BYTES_MAX) {
            Some(request) => self.errands.push_back((connection.key, Action::Reconfig(request))),
            None => self.end_reconfig(connection, ErrorCode::BadArguments, &[]),
        }
        true
    }

    fn end_reconfig(&mut self, connection: &mut Connection, error: ErrorCode, body: &[u8]) {
        let request = self.dequeue(connection, Pending::is_reconfig).expect("it is the oldest");
        self.wake_for_output(connection);
        self.reply(connection, request.header, request.since, self.version.zxid(), error, body);
        self.account(connection);
    }

    /// The new config and its Stat. `None` until this shard has that config too, so that the watch
    /// event comes first and no later read is older. A node that was removed never gets it.
    fn reconfig_reply(&self, topology: &Topology) -> Option<Vec<u8>> {
        let (own, _) = self.version.inspect(CONFIG_PATH).expect("it cannot be deleted");
        let mzxid = config_version(&topology.config);
        let is_member = topology.nodes.iter().any(|node| node.id == self.shared.config.id);
        if is_member && self.version.zxid() < mzxid {
            return None;
        }
        let mut body = Vec::new();
        body.put_str(&topology.config);
        Stat { mzxid, data_length: topology.config.len() as i32, ..own }.encode(&mut body);
        Some(body)
    }
}

fn read_petition(petition: &[u8]) -> Option<Reconfig> {
    let mut reader = Reader::new(petition);
    let mut text = || Some(reader.text().ok()?.into_owned());
    let (joining, leaving, members) = (text()?, text()?, text()?);
    let from_version = Some(reader.i64().ok()?).filter(|version| *version != -1);
    Some(Reconfig { joining, leaving, members, from_version, permitted: reader.bool().ok()? })
}

/// `None` if it is not known whether the change was made.
fn error_code(refusal: &Refusal) -> Option<ErrorCode> {
    Some(match refusal {
        Refusal::Reconfig(Objection::Standalone) => ErrorCode::Unimplemented,
        Refusal::Reconfig(Objection::InProgress) => ErrorCode::ReconfigInProgress,
        Refusal::Reconfig(Objection::Outdated) => ErrorCode::BadVersion,
        Refusal::Reconfig(Objection::NotPermitted) => ErrorCode::NoAuth,
        Refusal::Invalid(_) | Refusal::NoSuchNode(_) | Refusal::Conflict(_) => {
            ErrorCode::BadArguments
        }
        Refusal::NoQuorum(_) => ErrorCode::NewConfigNoQuorum,
        Refusal::Unavailable(_) => return None,
    })
}

impl Shard {
    pub fn has_errand(&self) -> bool {
        !self.core.errands.is_empty()
    }

    /// The next action for the cluster. Its answer goes to [`Self::handle_answer`].
    pub fn poll_errand(&mut self) -> Option<(Key, Action)> {
        let mut waiting = std::iter::from_fn(|| self.core.errands.pop_front());
        waiting.find(|(key, _)| self.connections.live(*key).is_some())
    }

    /// Returns `false` if the answer is ahead of this shard, and has to be offered again.
    pub fn handle_answer(&mut self, now: Instant, key: Key, answer: &Answer) -> bool {
        let core = &mut self.core;
        core.now = now;
        let Some(connection) = self.connections.live(key) else { return true };
        if let Err(refusal) = answer {
            core.complain(connection, format_args!("did not change the cluster: {refusal}"));
        }
        match answer {
            _ if connection.pending.is_empty() => core.end_errand_word(connection, answer.is_ok()),
            Ok(topology) => match core.reconfig_reply(topology) {
                Some(body) => core.end_reconfig(connection, ErrorCode::Ok, &body),
                None => return false,
            },
            Err(refusal) => match error_code(refusal) {
                Some(error) => core.end_reconfig(connection, error, &[]),
                None => core.close(connection),
            },
        }
        true
    }
}
