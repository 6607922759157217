//! What a reply's body must look like, and the ways in which a request can fail.

use std::hash::{DefaultHasher, Hasher};

use bytes::{Buf, TryGetError};

use super::STAT_BYTES;

const SEQUENCE_DIGITS: usize = 10;
const STAT_DATA_LENGTH_OFFSET: usize = 52;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Fault {
    #[error("{} ({})", error_name(*.0), .0)]
    Server(i32),
    #[error("malformed reply")]
    Malformed,
    #[error("reply out of order")]
    OutOfOrder,
    #[error("zxid went back")]
    ZxidWentBack,
    #[error("wrong path")]
    WrongPath,
    #[error("wrong value length")]
    WrongLength,
    #[error("wrong count")]
    WrongCount,
    #[error("wrong multi results")]
    WrongSteps,
    #[error("found a node that should be absent")]
    NotAbsent,
    #[error("session expired")]
    SessionExpired,
    #[error("lost with its connection")]
    Lost,
    #[error("unanswered at the end")]
    Unanswered,
}

impl From<TryGetError> for Fault {
    fn from(_: TryGetError) -> Self {
        Self::Malformed
    }
}

fn error_name(code: i32) -> &'static str {
    match code {
        -4 => "ConnectionLoss",
        -5 => "MarshallingError",
        -6 => "Unimplemented",
        -7 => "OperationTimeout",
        -8 => "BadArguments",
        -101 => "NoNode",
        -102 => "NoAuth",
        -103 => "BadVersion",
        -110 => "NodeExists",
        -111 => "NotEmpty",
        -112 => "SessionExpired",
        -118 => "SessionMoved",
        -119 => "NotReadOnly",
        -121 => "NoWatcher",
        -124 => "SessionClosedRequireAuth",
        -125 => "QuotaExceeded",
        -127 => "Throttled",
        _ => "server error",
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expect {
    Nothing,
    /// The error NoNode.
    Absent,
    /// A hash stands in for the path, so that a pending request owns no memory.
    Path {
        hash: u64,
        sequential: bool,
        stat: bool,
    },
    Stat {
        value_bytes: usize,
    },
    Value {
        bytes: usize,
    },
    Names {
        count: usize,
        stat: bool,
    },
    /// ClickHouse's list with each child's Stat and value.
    NamesWithValues {
        count: usize,
        value_bytes: usize,
    },
    Number(i32),
    /// One ACL entry and a Stat.
    Acl,
    /// A list of scheme and user.
    Identities,
    /// The caller reads the body itself.
    Anything,
}

impl Expect {
    pub(super) fn path(path: &[u8], sequential: bool, stat: bool) -> Self {
        Self::Path { hash: hash_path(path), sequential, stat }
    }

    /// Consumes and checks the body of a successful reply, or of one step of a multi.
    pub(super) fn check(self, body: &mut &[u8]) -> Result<(), Fault> {
        match self {
            Self::Nothing => Ok(()),
            Self::Absent => Err(Fault::NotAbsent),
            Self::Path { hash, sequential, stat } => {
                let path = bytes(body)?;
                let digits = if sequential { SEQUENCE_DIGITS } else { 0 };
                let (stem, suffix) = path.split_at(path.len().saturating_sub(digits));
                let same = hash_path(stem) == hash && suffix.iter().all(u8::is_ascii_digit);
                require(same, Fault::WrongPath)?;
                skip_stat(body, stat)
            }
            Self::Stat { value_bytes } => {
                let mut field = &take(body, STAT_BYTES)?[STAT_DATA_LENGTH_OFFSET..];
                require(field.get_u32() as usize == value_bytes, Fault::WrongLength)
            }
            Self::Value { bytes: value_bytes } => {
                require(bytes(body)?.len() == value_bytes, Fault::WrongLength)?;
                Self::Stat { value_bytes }.check(body)
            }
            Self::Names { count, stat } => {
                list(body, count, |body| bytes(body).map(drop))?;
                skip_stat(body, stat)
            }
            Self::NamesWithValues { count, value_bytes } => {
                Self::Names { count, stat: true }.check(body)?;
                list(body, count, |body| Self::Stat { value_bytes }.check(body))?;
                list(body, count, |body| {
                    require(bytes(body)?.len() == value_bytes, Fault::WrongLength)
                })
            }
            Self::Number(number) => require(body.try_get_i32()? == number, Fault::WrongCount),
            Self::Acl => {
                list(body, 1, |body| take(body, 4).and_then(|_permissions| skip_identity(body)))?;
                skip_stat(body, true)
            }
            Self::Identities => (0..body.try_get_u32()?).try_for_each(|_| skip_identity(body)),
            Self::Anything => take(body, body.len()).map(drop),
        }
    }
}

/// Takes a string or buffer off `body`. Null reads as empty.
pub fn bytes<'a>(body: &mut &'a [u8]) -> Result<&'a [u8], Fault> {
    let length = body.try_get_i32()?.max(0);
    take(body, length as usize)
}

/// Reads a list of strings.
pub fn names(mut body: &[u8]) -> Result<Vec<String>, Fault> {
    (0..body.try_get_u32()?)
        .map(|_| Ok(String::from_utf8_lossy(bytes(&mut body)?).into_owned()))
        .collect()
}

pub(super) fn require(holds: bool, fault: Fault) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(fault) }
}

fn take<'a>(body: &mut &'a [u8], length: usize) -> Result<&'a [u8], Fault> {
    body.split_off(..length).ok_or(Fault::Malformed)
}

fn list(
    body: &mut &[u8],
    count: usize,
    item: impl Fn(&mut &[u8]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    require(body.try_get_u32()? as usize == count, Fault::WrongCount)?;
    (0..count).try_for_each(|_| item(body))
}

fn skip_stat(body: &mut &[u8], present: bool) -> Result<(), Fault> {
    take(body, if present { STAT_BYTES } else { 0 }).map(drop)
}

fn skip_identity(body: &mut &[u8]) -> Result<(), Fault> {
    bytes(body).and_then(|_scheme| bytes(body)).map(drop)
}

fn hash_path(path: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(path);
    hasher.finish()
}
