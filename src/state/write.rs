//! Clients' writes: their checks, in ZooKeeper's order, and their replies.
//!
//! A step changes nothing until all its checks have passed, so only a multi ever rolls back.

use super::identities::Presented;
use super::node::{self, Node};
use super::read::{require_version, verify};
use super::transaction::Transaction;
use super::tree::{self, Totals, Tree};
use super::{AclList, Changes, QuotaBreach, SessionId, State, keeper, path};
use crate::limits::REQUEST_BYTES_MAX;
use crate::wire::{
    Acl, Create, CreateMode, Dialect, ErrorCode, List, MultiHeader, Op, OpCode, Put, Stat, Steps,
    Text, Write, perm,
};

/// The connection that a write came from.
#[derive(Clone, Copy)]
pub(super) struct Author<'a> {
    pub(super) session: SessionId,
    pub(super) identities: Presented<'a>,
    pub(super) dialect: Dialect,
}

impl State {
    pub(super) fn write(
        &mut self,
        time_ms: i64,
        author: Author<'_>,
        write: Write<'_>,
        reply: Option<&mut Vec<u8>>,
        changes: &mut Changes,
    ) -> ErrorCode {
        match write {
            Write::Sync { path } => {
                if let Some(reply) = reply {
                    reply.put_nullable(path);
                }
                return ErrorCode::Ok;
            }
            Write::CloseSession => {
                self.end_session(time_ms, author.session, changes);
                return ErrorCode::Ok;
            }
            _ => {}
        }
        let mut writer = Writer {
            transaction: self.begin(time_ms, changes),
            author,
            reply,
            acl_budget_bytes: REQUEST_BYTES_MAX,
            breach: None,
        };
        let result = match write {
            Write::Op(op) => writer.step(op),
            Write::Multi(steps) => {
                writer.multi(steps);
                Ok(())
            }
            Write::SetAcl { path, acl, version } => writer.set_acl(path, acl, version),
            // The state cannot change members. A shard that allows it takes the request up.
            Write::Reconfig { joining, leaving, members, from_config } => {
                let permitted = writer.permitted(path::CONFIG, perm::WRITE).is_ok();
                writer.reply(|out| {
                    [joining, leaving, members].iter().for_each(|list| out.put_str(list));
                    out.put_i64(from_config);
                    out.put_bool(permitted);
                });
                Err(ErrorCode::ReconfigDisabled)
            }
            // It is the reaper's, and checks no ACL.
            Write::DeleteContainer { .. } => Err(ErrorCode::NoAuth),
            Write::Sync { .. } | Write::CloseSession => unreachable!("answered above"),
        };
        if let Some(breach) = writer.into_breach() {
            changes.push_quota_exceeded(author.session, breach);
        }
        result.err().unwrap_or(ErrorCode::Ok)
    }
}

struct Writer<'t> {
    transaction: Transaction<'t>,
    author: Author<'t>,
    /// `None` on the replicas that do not hold the connection.
    reply: Option<&'t mut Vec<u8>>,
    acl_budget_bytes: usize,
    breach: Option<QuotaBreach>,
}

impl<'t> Writer<'t> {
    fn into_breach(self) -> Option<QuotaBreach> {
        self.breach
    }

    fn multi<'a: 't>(&mut self, steps: Steps<'a, Op<'a>>) {
        let (count, reply_start) = (steps.len(), self.reply.as_ref().map_or(0, |out| out.len()));
        self.transaction.allow_rollback(count);
        let failure = steps.enumerate().find_map(|(position, op)| {
            self.reply(|out| MultiHeader::item(op.reply_opcode(), ErrorCode::Ok).encode(out));
            self.step(op).err().map(|error| (position, error))
        });
        if let Some((failed, error)) = failure {
            self.transaction.roll_back();
            self.breach.take_if(|breach| !breach.hard);
            self.reply(|out| {
                out.truncate(reply_start);
                (0..failed).for_each(|_| MultiHeader::put_error_item(out, ErrorCode::Ok));
                MultiHeader::put_error_item(out, error);
                for _ in failed + 1..count {
                    MultiHeader::put_error_item(out, ErrorCode::RuntimeInconsistency);
                }
            });
        }
        self.reply(|out| MultiHeader::END.encode(out));
    }

    fn step<'a: 't>(&mut self, op: Op<'a>) -> Result<(), ErrorCode> {
        self.refuse_virtual(op.path())?;
        match op {
            Op::Create(create) => self.create(create),
            Op::Delete { path, version } => self.delete(path, version),
            Op::TryRemove { path, version } => match self.delete(path, version) {
                Err(ErrorCode::NoNode | ErrorCode::BadVersion | ErrorCode::NotEmpty) => Ok(()),
                result => result,
            },
            Op::RemoveRecursive { path, limit } => match self.remove_recursive(path, limit) {
                Err(ErrorCode::NoNode) => Ok(()),
                result => result,
            },
            Op::SetData { path, data, version } => self.set_data(path, data, version),
            Op::Check(check) => {
                path::validate(&check.path)?;
                verify(&check, self.tree().get(&check.path), self.author.identities)
            }
        }
    }

    fn create<'a: 't>(&mut self, create: Create<'a>) -> Result<(), ErrorCode> {
        let (owner, sequential) = kind_of(&create, self.author.session)?;
        let with_stat = create.replies_with_stat();
        let Create { opcode, mut path, data, acl, .. } = create;
        let parent_path = path::lenient_parent(&path)?;
        let acl = self.resolve(acl)?;
        let parent = self.permitted(parent_path, perm::CREATE)?;
        if sequential {
            path = path::numbered(&path, parent.history().creations).into();
        }
        path::validate(&path)?;
        if path == "/" || parent.child(path::name(&path)).is_some() {
            if opcode != OpCode::CreateIfNotExists {
                return Err(ErrorCode::NodeExists);
            }
            self.reply(|out| out.put_str(&path));
            return Ok(());
        }
        if parent.session().is_some() {
            return Err(ErrorCode::NoChildrenForEphemerals);
        }
        let bytes = data.map_or(0, <[u8]>::len) as i64;
        self.check_quota(&path, Totals { nodes: 1, bytes, ..Totals::default() })?;
        self.reply(|out| out.put_str(&path));
        let stat = self.transaction.create(path, data, acl, owner);
        if with_stat {
            self.reply_stat(stat);
        }
        Ok(())
    }

    fn delete(&mut self, path: Text<'t>, version: i32) -> Result<(), ErrorCode> {
        let node = self.deletable(&path)?;
        require_version(version, node.meta().version)?;
        if node.child_count() != 0 {
            return Err(ErrorCode::NotEmpty);
        }
        self.transaction.delete(path);
        Ok(())
    }

    fn remove_recursive(&mut self, path: Text<'t>, limit: u32) -> Result<(), ErrorCode> {
        let node = self.deletable(&path)?;
        if node.totals().nodes > limit.into() {
            return Err(ErrorCode::NotEmpty);
        }
        let require_delete = |node: &Node| node.acl().require(self.author.identities, perm::DELETE);
        require_delete(node)?;
        let below: Vec<String> = tree::descendants(&path, node)
            .map(|(path, node)| require_delete(node).map(|()| path))
            .collect::<Result<_, _>>()?;
        for path in below.into_iter().rev() {
            self.transaction.delete(path.into());
        }
        self.transaction.delete(path);
        Ok(())
    }

    fn set_data(
        &mut self,
        path: Text<'t>,
        data: Option<&[u8]>,
        version: i32,
    ) -> Result<(), ErrorCode> {
        path::validate(&path)?;
        let node = self.permitted(&path, perm::WRITE)?;
        let current = node.meta().version;
        self.check_quota(&path, Totals::of_rewrite(node, data.map_or(0, <[u8]>::len)))?;
        require_version(version, current).inspect_err(|_| self.breach = None)?;
        let stat = self.transaction.set_data(path, data, current.wrapping_add(1));
        self.reply_stat(stat);
        Ok(())
    }

    fn set_acl<'a>(
        &mut self,
        path: Text<'t>,
        acl: List<'a, Acl<'a>>,
        version: i32,
    ) -> Result<(), ErrorCode> {
        self.refuse_virtual(&path)?;
        path::validate(&path)?;
        let acl = self.resolve(acl)?;
        let current = self.permitted(&path, perm::ADMIN)?.meta().aversion;
        require_version(version, current)?;
        let stat = self.transaction.set_acl(path, acl, current.wrapping_add(1));
        self.reply_stat(stat);
        Ok(())
    }

    /// The checks that all ways of deleting start with.
    fn deletable(&self, path: &str) -> Result<&Node, ErrorCode> {
        if path::is_built_in(path) {
            return Err(ErrorCode::BadArguments);
        }
        let parent_path = path::lenient_parent(path)?;
        let parent = self.permitted(parent_path, perm::DELETE)?;
        // `//a` has the root for a parent, but it is not `/a`.
        parent.child(path::name(path)).filter(|_| parent_path != "/").ok_or(ErrorCode::NoNode)
    }

    fn permitted(&self, path: &str, perms: i32) -> Result<&Node, ErrorCode> {
        let node = self.tree().get(path).ok_or(ErrorCode::NoNode)?;
        node.acl().require(self.author.identities, perms)?;
        Ok(node)
    }

    fn refuse_virtual(&self, path: &str) -> Result<(), ErrorCode> {
        let is_virtual = keeper::is_virtual(self.tree(), path, self.author.dialect);
        if is_virtual { Err(ErrorCode::BadArguments) } else { Ok(()) }
    }

    fn resolve<'a>(&mut self, acl: List<'a, Acl<'a>>) -> Result<AclList, ErrorCode> {
        let acls = self.transaction.store().acls();
        acls.resolve(acl, self.author.identities, &mut self.acl_budget_bytes)
    }

    fn check_quota(&mut self, path: &str, growth: Totals) -> Result<(), ErrorCode> {
        let quota = self.transaction.store().quota_over(path);
        let breach = quota.and_then(|quota| quota.breach(self.tree(), growth));
        let refused = breach.is_some_and(|breach| self.breach.insert(breach).hard);
        if refused { Err(ErrorCode::QuotaExceeded) } else { Ok(()) }
    }

    fn tree(&self) -> &Tree {
        self.transaction.store().tree()
    }

    fn reply(&mut self, append: impl FnOnce(&mut Vec<u8>)) {
        if let Some(out) = &mut self.reply {
            append(out);
        }
    }

    fn reply_stat(&mut self, stat: Stat) {
        self.reply(|out| stat.encode(out));
    }
}

/// The owner of the node that a create asks for, and whether its name gets a sequence number.
fn kind_of(create: &Create, session: SessionId) -> Result<(i64, bool), ErrorCode> {
    let mode = create.mode.ok_or(ErrorCode::BadArguments)?;
    let owner = match (create.opcode, mode) {
        (OpCode::CreateTtl, CreateMode::Ttl { .. })
            if (1..=node::TTL_MS_MAX).contains(&create.ttl_ms) =>
        {
            node::ttl_owner(create.ttl_ms)
        }
        (OpCode::CreateTtl, _) | (_, CreateMode::Ttl { .. }) => {
            return Err(ErrorCode::BadArguments);
        }
        (OpCode::CreateIfNotExists, _) if mode.is_sequential() => {
            return Err(ErrorCode::BadArguments);
        }
        (OpCode::CreateContainer, _) => node::CONTAINER,
        (_, CreateMode::Ephemeral { .. }) => session,
        _ => node::PERSISTENT,
    };
    Ok((owner, mode.is_sequential()))
}
