//! The limits that a request must keep, judged before it is answered or enters the log.

use super::connection::Connection;
use super::context::Core;
use crate::limits::{
    CONNECTION_WATCHES_MAX, MULTI_STEPS_MAX, PATH_BYTES_MAX, PATH_DEPTH_MAX, WATCHES_OVERDRAFT,
};
use crate::wire::{Dialect, ErrorCode, Listing, Op, Read, Request, RequestHeader, Write};

#[derive(Debug, thiserror::Error)]
pub enum Excess {
    #[error("a multi of {0} steps: the limit is {MULTI_STEPS_MAX}")]
    Steps(usize),
    #[error("a path of {0} bytes: the limit is {PATH_BYTES_MAX}")]
    PathBytes(usize),
    #[error("a path {0} levels deep: the limit is {PATH_DEPTH_MAX}")]
    PathDepth(usize),
    #[error("a watch: the limit is {CONNECTION_WATCHES_MAX} for one connection")]
    Watches,
    #[error(
        "{what}: znodes and watches have used up clients.memory_mib ({budget_mib}). Delete \
         znodes, or raise it"
    )]
    Memory { what: &'static str, budget_mib: usize },
}

impl Excess {
    pub fn code(&self, dialect: Dialect) -> ErrorCode {
        match (self, dialect) {
            (Self::Steps(_) | Self::PathBytes(_) | Self::PathDepth(_), _) => {
                ErrorCode::BadArguments
            }
            (_, Dialect::ZooKeeper) => ErrorCode::QuotaExceeded,
            // It knows no quotas.
            (_, Dialect::ClickHouse) => ErrorCode::SystemError,
        }
    }
}

pub fn sets_watch(request: &Request) -> bool {
    fn watches(read: &Read) -> bool {
        match read {
            Read::Exists { watch, .. }
            | Read::GetData { watch, .. }
            | Read::List(Listing { watch, .. }) => *watch,
            Read::Multi { steps, dialect: Dialect::ClickHouse } => {
                steps.clone().any(|step| watches(&step))
            }
            _ => false,
        }
    }
    match request {
        Request::Read(read) => watches(read),
        Request::AddWatch { .. } | Request::SetWatches(_) => true,
        _ => false,
    }
}

/// Only a request this long can have too many steps, or too long or deep a path.
const SUSPECT_BYTES: usize = 2 * PATH_DEPTH_MAX;
const _: () = assert!(SUSPECT_BYTES <= PATH_BYTES_MAX && SUSPECT_BYTES <= MULTI_STEPS_MAX);

fn check_shape(request: &Request) -> Result<(), Excess> {
    let check_steps =
        |steps| if steps > MULTI_STEPS_MAX { Err(Excess::Steps(steps)) } else { Ok(()) };
    match request {
        Request::Read(Read::Multi { steps, .. }) => check_steps(steps.len()),
        Request::Write(Write::Multi(steps)) => {
            check_steps(steps.len())?;
            steps.clone().try_for_each(|op| check_new_path(&op))
        }
        Request::Write(Write::Op(op)) => check_new_path(op),
        _ => Ok(()),
    }
}

fn check_new_path(op: &Op) -> Result<(), Excess> {
    let Op::Create(create) = op else { return Ok(()) };
    match (create.path.len(), create.path.bytes().filter(|byte| *byte == b'/').count()) {
        (bytes, _) if bytes > PATH_BYTES_MAX => Err(Excess::PathBytes(bytes)),
        (_, depth) if depth > PATH_DEPTH_MAX => Err(Excess::PathDepth(depth)),
        _ => Ok(()),
    }
}

impl Core {
    pub(super) fn check_limits(
        &self,
        connection: &Connection,
        request: &Request,
        body_bytes: usize,
    ) -> Result<(), Excess> {
        if body_bytes > SUSPECT_BYTES {
            check_shape(request)?;
        }
        let (used, budget) = (self.memory_bytes(), self.shared.capacity.memory_bytes);
        let out_of_memory = |what| Err(Excess::Memory { what, budget_mib: budget >> 20 });
        match request {
            Request::Write(write) if used > budget && self.version.would_grow(write) => {
                out_of_memory("a write")
            }
            // Those who would clean up need their watches, so these stop later than writes.
            _ if used > budget + budget / WATCHES_OVERDRAFT && sets_watch(request) => {
                out_of_memory("a watch")
            }
            _ if self.watches.has_at_least(connection.key, CONNECTION_WATCHES_MAX)
                && sets_watch(request) =>
            {
                Err(Excess::Watches)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn refuse_excess(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        request: &Request,
        excess: &Excess,
    ) {
        if matches!(request, Request::SetWatches(_)) {
            // Clients ignore an error here, and would trust watches that do not exist.
            return self.expel(connection, format_args!("refused {excess}"));
        }
        self.complain(connection, format_args!("refused {excess}"));
        self.refuse(connection, header, excess.code(connection.dialect));
    }
}
