//! Requests that one version of the tree can answer.

use super::{Check, Dialect, Malformed, OpCode, Reader, Steps, Text};

#[derive(Debug, Clone)]
pub enum Read<'a> {
    Exists {
        path: Text<'a>,
        watch: bool,
    },
    GetData {
        path: Text<'a>,
        watch: bool,
    },
    GetAcl {
        path: Text<'a>,
    },
    List(Listing<'a>),
    /// The full paths of at most `limit` descendants, breadth first.
    ListRecursive {
        path: Text<'a>,
        limit: u32,
    },
    GetAllChildrenNumber {
        path: Text<'a>,
    },
    GetEphemerals {
        prefix: Text<'a>,
    },
    /// A check outside a multi, which only ClickHouse Keeper serves.
    Check(Check<'a>),
    /// `dialect` decides the shape of a failed item, and whether watch flags count.
    Multi {
        steps: Steps<'a, Read<'a>>,
        dialect: Dialect,
    },
}

/// Any of the four ways to list a node's children.
#[derive(Debug, Clone)]
pub struct Listing<'a> {
    /// Decides the shape of the reply.
    pub opcode: OpCode,
    pub path: Text<'a>,
    pub watch: bool,
    pub filter: ChildFilter,
    pub with_stats: bool,
    pub with_data: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChildFilter {
    All,
    Persistent,
    Ephemeral,
}

impl<'a> Listing<'a> {
    fn parse(opcode: OpCode, reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let (path, watch) = (reader.path()?, reader.bool()?);
        let detailed = opcode == OpCode::FilteredListWithStatsAndData;
        let filtered = detailed || opcode == OpCode::FilteredList;
        let filter = match if filtered { reader.u8()? } else { 0 } {
            0 => ChildFilter::All,
            1 => ChildFilter::Persistent,
            2 => ChildFilter::Ephemeral,
            _ => return Err(Malformed),
        };
        let (with_stats, with_data) = (detailed && reader.bool()?, detailed && reader.bool()?);
        Ok(Self { opcode, path, watch, filter, with_stats, with_data })
    }
}

impl<'a> Read<'a> {
    /// Parses the reads that a multiRead may hold.
    pub(super) fn parse_step(opcode: OpCode, reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(match opcode {
            OpCode::Exists => Self::Exists { path: reader.path()?, watch: reader.bool()? },
            OpCode::GetData => Self::GetData { path: reader.path()?, watch: reader.bool()? },
            OpCode::GetChildren
            | OpCode::GetChildren2
            | OpCode::FilteredList
            | OpCode::FilteredListWithStatsAndData => Self::List(Listing::parse(opcode, reader)?),
            OpCode::ListRecursive => {
                Self::ListRecursive { path: reader.path()?, limit: reader.u32()? }
            }
            _ => return Err(Malformed),
        })
    }

    /// An item that ZooKeeper would reject shows that the client expects Keeper's reply.
    pub(super) fn parse_multi(
        reader: &mut Reader<'a>,
        mut dialect: Dialect,
    ) -> Result<Self, Malformed> {
        let steps = Steps::parse(reader, Self::parse_step, |step| {
            if !matches!(step.opcode(), OpCode::GetData | OpCode::GetChildren) {
                dialect = Dialect::ClickHouse;
            }
        })?;
        Ok(Self::Multi { steps, dialect })
    }

    pub fn opcode(&self) -> OpCode {
        match self {
            Self::Exists { .. } => OpCode::Exists,
            Self::GetData { .. } => OpCode::GetData,
            Self::GetAcl { .. } => OpCode::GetAcl,
            Self::List(listing) => listing.opcode,
            Self::ListRecursive { .. } => OpCode::ListRecursive,
            Self::GetAllChildrenNumber { .. } => OpCode::GetAllChildrenNumber,
            Self::GetEphemerals { .. } => OpCode::GetEphemerals,
            Self::Check(check) => check.opcode(),
            Self::Multi { .. } => OpCode::MultiRead,
        }
    }
}
