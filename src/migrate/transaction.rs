//! What ZooKeeper logs for one write: its result, not its request.

use super::digest;
use crate::state::{AclList, SessionId, StoredStat, Zxid};
use crate::wire::{List, Malformed, OpCode, Reader, Text};

pub(super) const CREATE_SESSION: i32 = -10;
pub(super) const ERROR: i32 = -1;
const DIGEST_BYTES: usize = 12;

pub(super) struct Transaction<'a> {
    pub session: SessionId,
    pub zxid: Zxid,
    pub time_ms: i64,
    /// None for a write that failed.
    pub edits: Vec<Edit<'a>>,
    /// Of the tree after it.
    pub digest: Option<i64>,
}

pub(super) enum Edit<'a> {
    OpenSession {
        timeout_ms: u32,
    },
    CloseSession {
        ephemerals: List<'a, Text<'a>>,
    },
    Create {
        path: &'a str,
        data: Data<'a>,
        acl: AclList,
        owner: i64,
        /// `None` in the oldest logs.
        parent_cversion: Option<i32>,
    },
    Delete {
        path: &'a str,
    },
    SetData {
        path: &'a str,
        data: Data<'a>,
        version: i32,
    },
    SetAcl {
        path: &'a str,
        acl: AclList,
        aversion: i32,
    },
}

type Data<'a> = Option<&'a [u8]>;

impl<'a> Transaction<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let reader = &mut Reader::new(bytes);
        let (session, _xid) = (reader.i64()?, reader.i32()?);
        let (zxid, time_ms, kind) = (reader.i64()?, reader.i64()?, reader.i32()?);
        let edits = match OpCode::from_code(kind) {
            Some(OpCode::Multi) => parse_multi(reader, session)?,
            _ => Vec::from_iter(parse_edit(kind, reader, session)?),
        };
        let has_digest = reader.rest().len() >= DIGEST_BYTES;
        let digest = if has_digest { digest::read(reader)? } else { None };
        Ok(Self { session, zxid, time_ms, edits, digest })
    }
}

fn parse_multi<'a>(
    reader: &mut Reader<'a>,
    session: SessionId,
) -> Result<Vec<Edit<'a>>, Malformed> {
    let (mut edits, mut failed) = (Vec::new(), false);
    for _ in 0..reader.i32()? {
        let (kind, body) = (reader.i32()?, reader.bytes()?);
        edits.extend(parse_edit(kind, &mut Reader::new(body), session)?);
        failed |= kind == ERROR;
    }
    Ok(if failed { Vec::new() } else { edits })
}

fn parse_edit<'a>(
    kind: i32,
    reader: &mut Reader<'a>,
    session: SessionId,
) -> Result<Option<Edit<'a>>, Malformed> {
    let opcode = match kind {
        ERROR => return reader.i32().map(|_| None),
        CREATE_SESSION => return Ok(Some(Edit::OpenSession { timeout_ms: reader.u32()? })),
        _ => OpCode::from_code(kind).ok_or(Malformed)?,
    };
    Ok(Some(match opcode {
        OpCode::Check => return reader.str().and_then(|_| reader.i32()).map(|_| None),
        OpCode::CloseSession => {
            // The list is optional. Read as one, a digest would have two paths in eight bytes.
            let rest = reader.rest();
            let is_digest =
                rest.len() == DIGEST_BYTES && rest.starts_with(&digest::VERSION.to_be_bytes());
            let has_list = !rest.is_empty() && !is_digest;
            Edit::CloseSession {
                ephemerals: if has_list { reader.read()? } else { List::default() },
            }
        }
        OpCode::Create | OpCode::Create2 | OpCode::CreateContainer | OpCode::CreateTtl => {
            let (path, data) = (reader.str()?, reader.nullable()?);
            let acl = AclList::stored(&reader.read()?);
            let is_ephemeral =
                matches!(opcode, OpCode::Create | OpCode::Create2) && reader.bool()?;
            let parent_cversion = reader.i32().ok().filter(|&cversion| cversion != -1);
            let owner = match opcode {
                OpCode::CreateContainer => StoredStat::CONTAINER,
                OpCode::CreateTtl => StoredStat::ttl_owner(reader.i64()?).ok_or(Malformed)?,
                _ if is_ephemeral => session,
                _ => 0,
            };
            Edit::Create { path, data, acl, owner, parent_cversion }
        }
        OpCode::Delete | OpCode::DeleteContainer => Edit::Delete { path: reader.str()? },
        OpCode::SetData | OpCode::Reconfig => {
            Edit::SetData { path: reader.str()?, data: reader.nullable()?, version: reader.i32()? }
        }
        OpCode::SetAcl => {
            let (path, acl) = (reader.str()?, AclList::stored(&reader.read()?));
            Edit::SetAcl { path, acl, aversion: reader.i32()? }
        }
        _ => return Err(Malformed),
    }))
}
