//! Which commands take long to apply, so that the caller can keep them off its core.

use memchr::memchr_iter;

use super::{Command, SessionId, State, parse_write};
use crate::wire::{Op, OpCode, Write};

/// Changing this many znodes takes a few milliseconds.
const LENGTHY_ZNODES: usize = 4096;
/// A longer multi may have as many steps.
const LENGTHY_MULTI_BYTES: usize = 256 << 10;

impl State {
    pub fn is_lengthy(&self, command: &Command<'_>) -> bool {
        let (session, dialect, opcode, body) = match *command {
            Command::Request { session, dialect, opcode, body, .. } => {
                (session, dialect, opcode, body)
            }
            Command::Expire { session, .. } => return self.owns_many(session),
            Command::Open { .. } | Command::Resume { .. } | Command::Reap { .. } => return false,
        };
        // A multi without the bytes of that opcode has no such step, and need not be parsed.
        let code @ [.., last] = OpCode::RemoveRecursive.code().to_be_bytes();
        let may_remove_subtree = || memchr_iter(last, body).any(|at| body[..=at].ends_with(&code));
        match OpCode::from_code(opcode) {
            Some(OpCode::CloseSession) => return self.owns_many(session),
            Some(OpCode::Multi) if body.len() > LENGTHY_MULTI_BYTES => return true,
            Some(OpCode::Multi) if may_remove_subtree() => {}
            Some(OpCode::RemoveRecursive) => {}
            _ => return false,
        }
        let removed = match parse_write(opcode, body, dialect) {
            Ok(Write::Op(op)) => self.subtree_size(op),
            Ok(Write::Multi(steps)) => steps.map(|op| self.subtree_size(op)).sum(),
            _ => 0,
        };
        removed > LENGTHY_ZNODES
    }

    fn owns_many(&self, session: SessionId) -> bool {
        self.ephemerals(session).nth(LENGTHY_ZNODES).is_some()
    }

    fn subtree_size(&self, op: Op<'_>) -> usize {
        let Op::RemoveRecursive { path, .. } = op else { return 0 };
        self.store.tree().get(&path).map_or(0, |node| node.totals().nodes as usize)
    }
}
