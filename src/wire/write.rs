//! Requests that go through the log.

use super::{Acl, List, Malformed, OpCode, Reader, Stat, Steps, Text};

#[derive(Debug, Clone)]
pub enum Write<'a> {
    /// One change on its own.
    Op(Op<'a>),
    Multi(Steps<'a, Op<'a>>),
    SetAcl {
        path: Text<'a>,
        acl: List<'a, Acl<'a>>,
        version: i32,
    },
    /// Changes nothing: its place in the log is the read barrier. The path is only echoed.
    Sync {
        path: Option<&'a [u8]>,
    },
    Reconfig {
        joining: Text<'a>,
        leaving: Text<'a>,
        members: Text<'a>,
        from_config: i64,
    },
    DeleteContainer {
        path: Text<'a>,
    },
    CloseSession,
}

/// What a multi may hold. A `version` of -1 matches any.
#[derive(Debug, Clone)]
pub enum Op<'a> {
    Create(Create<'a>),
    Delete {
        path: Text<'a>,
        version: i32,
    },
    /// A delete that succeeds, doing nothing, where the node is missing, newer or not empty.
    TryRemove {
        path: Text<'a>,
        version: i32,
    },
    /// Deletes a subtree of at most `limit` nodes.
    RemoveRecursive {
        path: Text<'a>,
        limit: u32,
    },
    SetData {
        path: Text<'a>,
        data: Option<&'a [u8]>,
        version: i32,
    },
    Check(Check<'a>),
}

#[derive(Debug, Clone)]
pub struct Create<'a> {
    /// One of the five creating opcodes. It decides the kind of node before `mode` does.
    pub opcode: OpCode,
    pub path: Text<'a>,
    pub data: Option<&'a [u8]>,
    pub acl: List<'a, Acl<'a>>,
    /// `None` for flags that name no mode.
    pub mode: Option<CreateMode>,
    /// -1 unless the opcode carries one.
    pub ttl_ms: i64,
}

/// The flags of a create, which are an enumeration and not bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CreateMode {
    Persistent { sequential: bool },
    Ephemeral { sequential: bool },
    Container,
    Ttl { sequential: bool },
}

#[derive(Debug, Clone)]
pub struct Check<'a> {
    pub path: Text<'a>,
    pub version: i32,
    pub expect: Expect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    /// The node is there at that version.
    Present,
    /// The node is not there at that version.
    Absent,
    /// As `Present`, and every field that is not -1 matches.
    Stat(Stat),
}

impl CreateMode {
    fn from_flags(flags: i32) -> Option<Self> {
        Some(match flags {
            0 | 2 => Self::Persistent { sequential: flags == 2 },
            1 | 3 => Self::Ephemeral { sequential: flags == 3 },
            4 => Self::Container,
            5 | 6 => Self::Ttl { sequential: flags == 6 },
            _ => return None,
        })
    }

    pub fn is_sequential(self) -> bool {
        match self {
            Self::Persistent { sequential }
            | Self::Ephemeral { sequential }
            | Self::Ttl { sequential } => sequential,
            Self::Container => false,
        }
    }
}

impl<'a> Create<'a> {
    fn parse(opcode: OpCode, reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(Self {
            opcode,
            path: reader.path()?,
            data: reader.nullable()?,
            acl: reader.read()?,
            mode: CreateMode::from_flags(reader.i32()?),
            ttl_ms: if opcode == OpCode::CreateTtl { reader.i64()? } else { -1 },
        })
    }

    /// Inside a multi, ZooKeeper derives the opcode from the flags.
    fn follow_flags(&mut self) -> Result<(), Malformed> {
        self.opcode = match (self.opcode, self.mode) {
            (OpCode::CreateIfNotExists, _) | (OpCode::CreateTtl, Some(CreateMode::Ttl { .. })) => {
                return Ok(());
            }
            (_, Some(CreateMode::Container)) => OpCode::CreateContainer,
            (OpCode::CreateTtl, _) => OpCode::Create,
            (_, None | Some(CreateMode::Ttl { .. })) => return Err(Malformed),
            (opcode, _) => opcode,
        };
        self.ttl_ms = -1;
        Ok(())
    }

    pub fn replies_with_stat(&self) -> bool {
        !matches!(self.opcode, OpCode::Create | OpCode::CreateIfNotExists)
    }
}

impl<'a> Check<'a> {
    pub(super) fn parse(opcode: OpCode, reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let (path, version) = (reader.path()?, reader.i32()?);
        let expect = match opcode {
            OpCode::CheckNotExists => Expect::Absent,
            OpCode::CheckStat => Expect::Stat(reader.read()?),
            _ => Expect::Present,
        };
        Ok(Self { path, version, expect })
    }

    pub fn opcode(&self) -> OpCode {
        match self.expect {
            Expect::Present => OpCode::Check,
            Expect::Absent => OpCode::CheckNotExists,
            Expect::Stat(_) => OpCode::CheckStat,
        }
    }
}

impl<'a> Op<'a> {
    pub(super) fn parse(opcode: OpCode, reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(match opcode {
            OpCode::Create
            | OpCode::Create2
            | OpCode::CreateContainer
            | OpCode::CreateTtl
            | OpCode::CreateIfNotExists => Self::Create(Create::parse(opcode, reader)?),
            OpCode::Delete => Self::Delete { path: reader.path()?, version: reader.i32()? },
            OpCode::TryRemove => Self::TryRemove { path: reader.path()?, version: reader.i32()? },
            OpCode::RemoveRecursive => {
                Self::RemoveRecursive { path: reader.path()?, limit: reader.u32()? }
            }
            OpCode::SetData => Self::SetData {
                // Here and in setACL, ZooKeeper takes null for a bad path, not for a bad body.
                path: reader.text()?,
                data: reader.nullable()?,
                version: reader.i32()?,
            },
            OpCode::Check | OpCode::CheckNotExists | OpCode::CheckStat => {
                Self::Check(Check::parse(opcode, reader)?)
            }
            _ => return Err(Malformed),
        })
    }

    pub(super) fn parse_in_multi(
        opcode: OpCode,
        reader: &mut Reader<'a>,
    ) -> Result<Self, Malformed> {
        let mut op = Self::parse(opcode, reader)?;
        if let Self::Create(create) = &mut op {
            create.follow_flags()?;
        }
        Ok(op)
    }

    pub fn path(&self) -> &str {
        match self {
            Self::Create(Create { path, .. })
            | Self::Delete { path, .. }
            | Self::TryRemove { path, .. }
            | Self::RemoveRecursive { path, .. }
            | Self::SetData { path, .. }
            | Self::Check(Check { path, .. }) => path,
        }
    }

    /// The opcode of this step's item in the reply to a multi.
    pub fn reply_opcode(&self) -> OpCode {
        match self {
            Self::Create(create) if create.replies_with_stat() => OpCode::Create2,
            Self::Create(create) => create.opcode,
            Self::Delete { .. } => OpCode::Delete,
            Self::TryRemove { .. } => OpCode::TryRemove,
            Self::RemoveRecursive { .. } => OpCode::RemoveRecursive,
            Self::SetData { .. } => OpCode::SetData,
            Self::Check(check) => check.opcode(),
        }
    }
}
