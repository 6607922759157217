//! Answers to reads, with ZooKeeper's order of checks.

use super::identities::Presented;
use super::node::Node;
use super::{Identities, ServerFacts, SessionId, State, keeper, tree};
use crate::wire::{
    Check, ChildFilter, Counted, Dialect, ErrorCode, Expect, Listing, MultiHeader, OpCode, Put,
    Read, Steps, perm,
};

/// A listing fails beyond this size, which is room for nine million names of 50 bytes.
const LISTING_BYTES_MAX: usize = 512 << 20;

/// A multiRead fails beyond this size: naming one node many times could ask for any amount.
const MULTI_READ_BYTES_MAX: usize = 128 << 20;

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
        mut watch: impl FnMut(WatchKind, &str),
    ) -> ErrorCode {
        let start = reply.len();
        let result = Query { state: self, caller }.answer(read, reply, &mut watch);
        result.err().inspect(|_| reply.truncate(start)).unwrap_or(ErrorCode::Ok)
    }
}

struct Query<'a> {
    state: &'a State,
    caller: Caller<'a>,
}

impl Query<'_> {
    fn answer(&self, read: &Read, out: &mut Vec<u8>, set: SetWatch) -> Result<(), ErrorCode> {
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
                out.put_nullable(node.data());
                node.stat().encode(out);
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
                self.list(node, listing, out)?;
                if listing.watch {
                    set(WatchKind::Children, &listing.path);
                }
                Ok(())
            }),
            Read::ListRecursive { path, limit } => self.with_readable(path, perm::READ, |node| {
                let found = tree::descendants(path, node, |node| self.may_read(node));
                put_vector(out, found.take(*limit as usize), |out, (path, _)| out.put_str(&path))
            }),
            Read::GetAllChildrenNumber { path } => self.with_readable(path, perm::READ, |node| {
                out.put_i32(i32::try_from(node.totals().nodes - 1).unwrap_or(i32::MAX));
                Ok(())
            }),
            Read::GetEphemerals { prefix } => {
                let everything = matches!(prefix.trim_matches(|c| c <= ' '), "" | "/");
                let prefix = if everything { "" } else { prefix };
                put_vector(
                    out,
                    self.state.store.ephemerals(self.caller.session, prefix),
                    Put::put_str,
                )
            }
            Read::Check(check) => {
                self.with_node(&check.path, |node| verify(check, node, self.identities()))
            }
            Read::Multi { steps, dialect } => self.multi(steps.clone(), *dialect, out, set),
        }
    }

    fn multi(
        &self,
        steps: Steps<Read>,
        dialect: Dialect,
        out: &mut Vec<u8>,
        set: SetWatch,
    ) -> Result<(), ErrorCode> {
        let set: SetWatch = match dialect {
            Dialect::ZooKeeper => &mut |_, _| {},
            Dialect::ClickHouse => set,
        };
        let start = out.len();
        for step in steps {
            let item_start = out.len();
            if item_start - start > MULTI_READ_BYTES_MAX {
                return Err(ErrorCode::BadArguments);
            }
            MultiHeader::item(step.opcode(), ErrorCode::Ok).encode(out);
            if let Err(error) = self.answer(&step, out, set) {
                out.truncate(item_start);
                match dialect {
                    Dialect::ZooKeeper => MultiHeader::put_error_item(out, error),
                    Dialect::ClickHouse => MultiHeader::item(step.opcode(), error).encode(out),
                }
            }
        }
        MultiHeader::END.encode(out);
        Ok(())
    }

    fn list(&self, node: &Node, listing: &Listing, out: &mut Vec<u8>) -> Result<(), ErrorCode> {
        let Listing { opcode, filter, with_stats, with_data, .. } = *listing;
        // Names are no secret, but even a filter tells something about each child.
        let reveals_more = filter != ChildFilter::All || with_stats || with_data;
        if reveals_more && !node.children().all(|child| self.may_read(child)) {
            return Err(ErrorCode::NoAuth);
        }
        let children = |wanted: bool| {
            node.children().take_while(move |_| wanted).filter(move |child| match filter {
                ChildFilter::All => true,
                ChildFilter::Persistent => child.session().is_none(),
                ChildFilter::Ephemeral => child.session().is_some(),
            })
        };
        put_vector(out, children(true), |out, child| out.put_bytes(child.name()))?;
        if opcode != OpCode::GetChildren {
            node.stat().encode(out);
        }
        if opcode == OpCode::FilteredListWithStatsAndData {
            put_vector(out, children(with_stats), |out, child| child.stat().encode(out))?;
            put_vector(out, children(with_data), |out, child| out.put_nullable(child.data()))?;
        }
        Ok(())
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

    fn may_read(&self, node: &Node) -> bool {
        node.acl().allows(self.identities(), perm::READ)
    }

    fn identities(&self) -> Presented<'_> {
        self.caller.identities.presented()
    }
}

fn put_vector<T>(
    out: &mut Vec<u8>,
    items: impl Iterator<Item = T>,
    mut put: impl FnMut(&mut Vec<u8>, T),
) -> Result<(), ErrorCode> {
    let end_max = out.len() + LISTING_BYTES_MAX;
    let count = Counted::begin(out);
    let mut len = 0;
    for item in items {
        put(out, item);
        len += 1;
        if out.len() > end_max {
            return Err(ErrorCode::BadArguments);
        }
    }
    count.end_items(out, len);
    Ok(())
}

/// Whether `node`, which is what `check.path` names, passes the check.
pub(super) fn verify(
    check: &Check,
    node: Option<&Node>,
    identities: Presented,
) -> Result<(), ErrorCode> {
    let Some(node) = node else {
        return if check.expect == Expect::Absent { Ok(()) } else { Err(ErrorCode::NoNode) };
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
    if expected == T::from(-1) || expected == actual { Ok(()) } else { Err(ErrorCode::BadVersion) }
}
