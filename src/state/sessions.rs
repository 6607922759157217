//! The table of live sessions.

use imbl::OrdMap;
use subtle::ConstantTimeEq;

use super::{PasswordHash, SessionId, mix};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Session {
    pub timeout_ms: u32,
    /// Rises on each resume, which fences the connections before it.
    pub generation: u32,
    pub(super) password_hash: PasswordHash,
}

impl Session {
    pub(super) fn new(password_hash: PasswordHash, timeout_ms: u32) -> Self {
        Self { timeout_ms, generation: 0, password_hash }
    }

    pub fn has_password(&self, password_hash: &PasswordHash) -> bool {
        self.password_hash.ct_eq(password_hash).into()
    }

    /// `None` if the password is wrong.
    pub(super) fn resumed(&self, password_hash: PasswordHash, timeout_ms: u32) -> Option<Self> {
        let generation = self.generation.wrapping_add(1);
        self.has_password(&password_hash).then_some(Self { timeout_ms, generation, password_hash })
    }

    fn hash(&self, id: SessionId) -> u64 {
        let password = crc32fast::hash(&self.password_hash);
        mix(&[id, self.timeout_ms.into(), self.generation.into(), password.into()])
    }
}

#[derive(Clone, Default)]
pub(super) struct Sessions {
    table: OrdMap<SessionId, Session>,
    digest: u64,
}

impl Sessions {
    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    pub(super) fn digest(&self) -> u64 {
        self.digest
    }

    pub(super) fn get(&self, id: SessionId) -> Option<&Session> {
        self.table.get(&id)
    }

    pub(super) fn starting_at(
        &self,
        first: SessionId,
    ) -> impl Iterator<Item = (SessionId, &Session)> {
        self.table.range(first..).map(|(&id, session)| (id, session))
    }

    pub(super) fn into_entries(self) -> impl Iterator<Item = (SessionId, Session)> + Send {
        self.table.into_iter()
    }

    pub(super) fn put(&mut self, id: SessionId, session: Session) {
        let old = self.table.insert(id, session).map_or(0, |old| old.hash(id));
        self.digest = self.digest.wrapping_sub(old).wrapping_add(session.hash(id));
    }

    pub(super) fn remove(&mut self, id: SessionId) {
        let old = self.table.remove(&id).map_or(0, |old| old.hash(id));
        self.digest = self.digest.wrapping_sub(old);
    }
}
