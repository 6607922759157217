//! Answers to reads, with ZooKeeper's order of checks.

mod long;
mod paths;

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

pub use long::LongReply;
use long::{Body, Column};
use paths::Paths;

use super::identities::Presented;
use super::node::Node;
use super::{Identities, ServerFacts, SessionId, State, keeper};
use crate::limits::{READ_ACL_CHECKS_MAX, REPLY_OUTLINE_BYTES_MAX};
use crate::wire::{
    Check, ChildFilter, Dialect, ErrorCode, Expect, Listing, MultiHeader, OpCode, Put, Read, Steps,
    perm,
};

/// The connection that asks.
#[derive(Debug, Clone, Copy)]
pub struct Caller<'a> {
    pub session: SessionId,
    pub identities: &'a Identities,
    pub dialect: Dialect,
    pub server: ServerFacts<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum WatchKind {
    Data,
    Children,
}

type SetWatch<'w> = &'w mut dyn FnMut(WatchKind, &str);

impl State {
    /// Appends the body of the reply, or nothing on an error, and calls `watch` for each one-shot
    /// watch to set. A reply that would be too large is `BadArguments`.
    pub fn read(
        &self,
        read: &Read<'_>,
        caller: Caller<'_>,
        reply: &mut Vec<u8>,
        watch: impl FnMut(WatchKind, &str),
    ) -> ErrorCode {
        match self.read_within(read, caller, reply, REPLY_OUTLINE_BYTES_MAX, watch) {
            Ok(None) => ErrorCode::Ok,
            Ok(Some(_)) => ErrorCode::BadArguments,
            Err(error) => error,
        }
    }

    /// As [`Self::read`], but a body whose values and lists need more than about `room` bytes is
    /// returned instead, to be made in slices.
    pub fn read_within(
        &self,
        read: &Read<'_>,
        caller: Caller<'_>,
        reply: &mut Vec<u8>,
        room: usize,
        mut watch: impl FnMut(WatchKind, &str),
    ) -> Result<Option<LongReply>, ErrorCode> {
        let mut body = Body::new(reply, room);
        let query =
            Query { state: self, caller, acl_checks: Cell::new(0), reader: OnceCell::new() };
        match query.answer(read, &mut body, &mut watch) {
            Ok(()) => Ok(body.finish()),
            Err(error) => {
                body.discard();
                Err(error)
            }
        }
    }
}

struct Query<'a> {
    state: &'a State,
    caller: Caller<'a>,
    acl_checks: Cell<usize>,
    /// One copy of the caller's identities, for all the lists that are finished later.
    reader: OnceCell<Arc<Identities>>,
}

impl Query<'_> {
    fn answer(&self, read: &Read, body: &mut Body, set: SetWatch) -> Result<(), ErrorCode> {
        let out = &mut *body.out;
        match read {
            Read::Exists { path, watch } => {
                if path.contains('\0') {
                    return Err(ErrorCode::BadArguments);
                }
                let result = self.with_readable(path, perm::READ, |node| {
                    node.stat().encode(out);
                    Ok(())
                });
                if *watch && result != Err(ErrorCode::NoAuth) {
                    set(WatchKind::Data, path);
                }
                result
            }
            Read::GetData { path, watch } => self.with_readable(path, perm::READ, |node| {
                body.put_value(node);
                node.stat().encode(body.out);
                if *watch {
                    set(WatchKind::Data, path);
                }
                Ok(())
            }),
            Read::GetAcl { path } => self.with_readable(path, perm::READ | perm::ADMIN, |node| {
                let reveal_digests = node.acl().allows(self.identities(), perm::ADMIN);
                node.acl().encode(out, reveal_digests);
                node.stat().encode(out);
                Ok(())
            }),
            Read::List(listing) => self.with_readable(&listing.path, perm::READ, |node| {
                self.list(node, listing, body)?;
                if listing.watch {
                    set(WatchKind::Children, &listing.path);
                }
                Ok(())
            }),
            Read::ListRecursive { path, limit } => self.with_readable(path, perm::READ, |node| {
                let reader = self.reader.get_or_init(|| self.caller.identities.clone().into());
                body.put_paths(Paths::descendants(path, node, reader.clone(), *limit));
                Ok(())
            }),
            Read::GetAllChildrenNumber { path } => self.with_readable(path, perm::READ, |node| {
                out.put_i32(i32::try_from(node.totals().nodes - 1).unwrap_or(i32::MAX));
                Ok(())
            }),
            Read::GetEphemerals { prefix } => {
                let everything = matches!(prefix.trim_matches(|c| c <= ' '), "" | "/");
                let prefix = if everything { "" } else { prefix };
                body.put_paths(Paths::ephemerals(self.state, self.caller.session, prefix));
                Ok(())
            }
            Read::Check(check) => {
                self.with_node(&check.path, |node| verify(check, node, self.identities()))
            }
            Read::Multi { steps, dialect } => self.multi(steps.clone(), *dialect, body, set),
        }
    }

    fn multi(
        &self,
        steps: Steps<Read>,
        dialect: Dialect,
        body: &mut Body,
        set: SetWatch,
    ) -> Result<(), ErrorCode> {
        let set: SetWatch = match dialect {
            Dialect::ZooKeeper => &mut |_, _| {},
            Dialect::ClickHouse => set,
        };
        for step in steps {
            if body.len() > REPLY_OUTLINE_BYTES_MAX {
                return Err(ErrorCode::BadArguments);
            }
            let item_start = body.out.len();
            MultiHeader::item(step.opcode(), ErrorCode::Ok).encode(body.out);
            // A step fails before it leaves a gap.
            if let Err(error) = self.answer(&step, body, set) {
                let out = &mut *body.out;
                out.truncate(item_start);
                match dialect {
                    Dialect::ZooKeeper => MultiHeader::put_error_item(out, error),
                    Dialect::ClickHouse => MultiHeader::item(step.opcode(), error).encode(out),
                }
            }
        }
        MultiHeader::END.encode(body.out);
        Ok(())
    }

    fn list(&self, node: &Node, listing: &Listing, body: &mut Body) -> Result<(), ErrorCode> {
        let Listing { opcode, filter, with_stats, with_data, .. } = *listing;
        // Names are no secret, but even a filter tells something about each child.
        if filter != ChildFilter::All || with_stats || with_data {
            self.require_readable_children(node)?;
        }
        body.put_children(node, Column::Name, filter);
        if opcode != OpCode::GetChildren {
            node.stat().encode(body.out);
        }
        if opcode == OpCode::FilteredListWithStatsAndData {
            for (wanted, column) in [(with_stats, Column::Stat), (with_data, Column::Data)] {
                if wanted {
                    body.put_children(node, column, filter);
                } else {
                    body.out.put_len(0);
                }
            }
        }
        Ok(())
    }

    fn require_readable_children(&self, node: &Node) -> Result<(), ErrorCode> {
        let (acls, count) = (self.state.store.acls(), node.child_count() as usize);
        self.acl_checks.update(|checks| checks + count.min(acls.len()));
        let within_limit = || self.acl_checks.get() <= READ_ACL_CHECKS_MAX;
        // Most trees have few ACLs, and one who may read under all of them may read any child.
        if acls.len() < count
            && within_limit()
            && acls.lists().all(|acl| acl.allows(self.identities(), perm::READ))
        {
            return Ok(());
        }
        self.acl_checks.update(|checks| checks + count);
        if !within_limit() {
            return Err(ErrorCode::BadArguments);
        }
        node.children().try_for_each(|child| child.acl().require(self.identities(), perm::READ))
    }

    fn with_node<T>(&self, path: &str, then: impl FnOnce(Option<&Node>) -> T) -> T {
        let tree = self.state.store.tree();
        if keeper::is_virtual(tree, path, self.caller.dialect) {
            return then(keeper::virtual_tree(self.caller.server).get(path));
        }
        then(tree.get(path))
    }

    fn with_readable(
        &self,
        path: &str,
        perms: i32,
        then: impl FnOnce(&Node) -> Result<(), ErrorCode>,
    ) -> Result<(), ErrorCode> {
        self.with_node(path, |node| {
            let node = node.ok_or(ErrorCode::NoNode)?;
            node.acl().require(self.identities(), perms)?;
            then(node)
        })
    }

    fn identities(&self) -> Presented<'_> {
        self.caller.identities.presented()
    }
}

/// Whether `node`, which is what `check.path` names, passes the check.
pub(super) fn verify(
    check: &Check,
    node: Option<&Node>,
    identities: Presented,
) -> Result<(), ErrorCode> {
    let Some(node) = node else {
        return (check.expect == Expect::Absent).ok_or(ErrorCode::NoNode);
    };
    node.acl().require(identities, perm::READ)?;
    let version = require_version(check.version, node.meta().version);
    match check.expect {
        Expect::Present => version,
        Expect::Absent if version.is_ok() => Err(ErrorCode::NodeExists),
        Expect::Absent => Ok(()),
        Expect::Stat(expected) => {
            let mut fields = expected.fields().into_iter().zip(node.stat().fields());
            version.and(fields.try_for_each(|(expected, actual)| require_version(expected, actual)))
        }
    }
}

pub(super) fn require_version<T: PartialEq + From<i32>>(
    expected: T,
    actual: T,
) -> Result<(), ErrorCode> {
    (expected == T::from(-1) || expected == actual).ok_or(ErrorCode::BadVersion)
}
