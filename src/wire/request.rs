//! From an opcode and a body to a request.

use super::{
    Check, Dialect, ErrorCode, List, Malformed, Op, OpCode, Read, Reader, Steps, Text, Write,
    features,
};

#[derive(Debug, Clone)]
pub enum Request<'a> {
    Read(Read<'a>),
    Write(Write<'a>),
    Ping,
    Auth {
        scheme: Text<'a>,
        credentials: &'a [u8],
    },
    Sasl {
        token: &'a [u8],
    },
    WhoAmI,
    SetWatches(SetWatches<'a>),
    /// Its reply has a body: the `i32` 0.
    AddWatch {
        path: Text<'a>,
        mode: WatchMode,
    },
    CheckWatches {
        path: Text<'a>,
        watcher: WatcherType,
    },
    RemoveWatches {
        path: Text<'a>,
        watcher: WatcherType,
    },
}

/// The watches that a client held when it had seen `relative_zxid`.
#[derive(Debug, Clone)]
pub struct SetWatches<'a> {
    pub relative_zxid: i64,
    pub data: List<'a, Text<'a>>,
    pub exist: List<'a, Text<'a>>,
    pub children: List<'a, Text<'a>>,
    pub persistent: List<'a, Text<'a>>,
    pub recursive: List<'a, Text<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WatchMode {
    Persistent,
    Recursive,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WatcherType {
    Children,
    Data,
    Any,
    Persistent,
    Recursive,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    /// ZooKeeper replies, with zxid -1, and closes the connection.
    #[error("opcode {0} is not a ZooKeeper request")]
    UnknownOpcode(i32),
    /// ZooKeeper replies and keeps the connection.
    #[error("the request's body does not match its opcode")]
    Malformed,
}

impl ParseError {
    pub fn code(self) -> ErrorCode {
        match self {
            Self::UnknownOpcode(_) => ErrorCode::Unimplemented,
            Self::Malformed => ErrorCode::MarshallingError,
        }
    }
}

impl<'a> Request<'a> {
    /// Surplus bytes after the body are ignored, as in ZooKeeper.
    pub fn parse(opcode: i32, body: &'a [u8], dialect: Dialect) -> Result<Self, ParseError> {
        match OpCode::from_code(opcode) {
            None => Err(ParseError::UnknownOpcode(opcode)),
            Some(OpCode::Check) if dialect == Dialect::ZooKeeper => {
                Err(ParseError::UnknownOpcode(opcode))
            }
            Some(opcode) => Self::parse_body(opcode, &mut Reader::new(body), dialect)
                .map_err(|Malformed| ParseError::Malformed),
        }
    }

    fn parse_body(
        opcode: OpCode,
        reader: &mut Reader<'a>,
        dialect: Dialect,
    ) -> Result<Self, Malformed> {
        Ok(match opcode {
            OpCode::Exists
            | OpCode::GetData
            | OpCode::GetChildren
            | OpCode::GetChildren2
            | OpCode::FilteredList
            | OpCode::FilteredListWithStatsAndData
            | OpCode::ListRecursive => Self::Read(Read::parse_step(opcode, reader)?),
            OpCode::MultiRead => Self::Read(Read::parse_multi(reader, dialect)?),
            OpCode::GetAcl => Self::Read(Read::GetAcl { path: reader.path()? }),
            OpCode::GetAllChildrenNumber => {
                Self::Read(Read::GetAllChildrenNumber { path: reader.path()? })
            }
            OpCode::GetEphemerals => Self::Read(Read::GetEphemerals { prefix: reader.text()? }),
            OpCode::Check | OpCode::CheckNotExists | OpCode::CheckStat => {
                Self::Read(Read::Check(Check::parse(opcode, reader)?))
            }

            OpCode::Create
            | OpCode::Create2
            | OpCode::CreateContainer
            | OpCode::CreateTtl
            | OpCode::CreateIfNotExists
            | OpCode::Delete
            | OpCode::TryRemove
            | OpCode::RemoveRecursive
            | OpCode::SetData => Self::Write(Write::Op(Op::parse(opcode, reader)?)),
            OpCode::Multi => {
                Self::Write(Write::Multi(Steps::parse(reader, Op::parse_in_multi, drop)?))
            }
            OpCode::SetAcl => Self::Write(Write::SetAcl {
                path: reader.text()?,
                acl: reader.read()?,
                version: reader.i32()?,
            }),
            OpCode::Sync => Self::Write(Write::Sync { path: reader.nullable()? }),
            OpCode::Reconfig => Self::Write(Write::Reconfig {
                joining: reader.text()?,
                leaving: reader.text()?,
                members: reader.text()?,
                from_config: reader.i64()?,
            }),
            OpCode::DeleteContainer => Self::Write(Write::DeleteContainer { path: reader.path()? }),
            OpCode::CloseSession => Self::Write(Write::CloseSession),

            OpCode::Ping => Self::Ping,
            OpCode::Auth => {
                let _unused_type = reader.i32()?;
                Self::Auth { scheme: reader.text()?, credentials: reader.bytes()? }
            }
            OpCode::Sasl => Self::Sasl { token: reader.bytes()? },
            OpCode::WhoAmI => Self::WhoAmI,
            OpCode::SetWatches | OpCode::SetWatches2 => {
                Self::SetWatches(SetWatches::parse(opcode, reader)?)
            }
            OpCode::AddWatch => {
                Self::AddWatch { path: reader.path()?, mode: WatchMode::parse(reader)? }
            }
            OpCode::CheckWatches => {
                Self::CheckWatches { path: reader.path()?, watcher: WatcherType::parse(reader)? }
            }
            OpCode::RemoveWatches => {
                Self::RemoveWatches { path: reader.path()?, watcher: WatcherType::parse(reader)? }
            }
        })
    }

    /// Whether this is how ClickHouse opens a conversation, after any auth and ping packets.
    pub fn is_clickhouse_probe(&self) -> bool {
        matches!(self, Self::Read(Read::GetData { path, .. })
            if path == features::FLAGS_PATH || path == features::API_VERSION_PATH)
    }
}

impl<'a> SetWatches<'a> {
    fn parse(opcode: OpCode, reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let second_form = opcode == OpCode::SetWatches2;
        Ok(Self {
            relative_zxid: reader.i64()?,
            data: reader.read()?,
            exist: reader.read()?,
            children: reader.read()?,
            persistent: if second_form { reader.read()? } else { List::default() },
            recursive: if second_form { reader.read()? } else { List::default() },
        })
    }
}

impl WatchMode {
    fn parse(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        match reader.i32()? {
            0 => Ok(Self::Persistent),
            1 => Ok(Self::Recursive),
            _ => Err(Malformed),
        }
    }
}

impl WatcherType {
    fn parse(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        match reader.i32()? {
            1 => Ok(Self::Children),
            2 => Ok(Self::Data),
            3 => Ok(Self::Any),
            4 => Ok(Self::Persistent),
            5 => Ok(Self::Recursive),
            _ => Err(Malformed),
        }
    }
}
