//! Records that several requests and replies share.

use super::{Decode, ErrorCode, Malformed, OpCode, Put, Reader, Text};

/// The permission bits of an [`Acl`].
pub mod perm {
    pub const READ: i32 = 1;
    pub const WRITE: i32 = 2;
    pub const CREATE: i32 = 4;
    pub const DELETE: i32 = 8;
    pub const ADMIN: i32 = 16;
    pub const ALL: i32 = READ | WRITE | CREATE | DELETE | ADMIN;
}

/// One entry of an access control list.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Acl<'a> {
    pub perms: i32,
    pub scheme: Text<'a>,
    pub id: Text<'a>,
}

impl Acl<'_> {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_i32(self.perms);
        out.put_str(&self.scheme);
        out.put_str(&self.id);
    }
}

impl<'a> Decode<'a> for Acl<'a> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(Self { perms: reader.i32()?, scheme: reader.text()?, id: reader.text()? })
    }

    /// Every create has an ACL, and hardly any needs its text.
    fn skip(reader: &mut Reader<'a>) -> Result<(), Malformed> {
        reader.i32().and_then(|_| reader.bytes()).and_then(|_| reader.bytes()).map(drop)
    }
}

/// A znode's metadata as clients see it. Times are Unix milliseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stat {
    pub czxid: i64,
    pub mzxid: i64,
    pub ctime: i64,
    pub mtime: i64,
    pub version: i32,
    pub cversion: i32,
    pub aversion: i32,
    pub ephemeral_owner: i64,
    pub data_length: i32,
    pub num_children: i32,
    pub pzxid: i64,
}

impl Stat {
    pub const BYTES: usize = 68;

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.reserve(Self::BYTES);
        out.put_i64(self.czxid);
        out.put_i64(self.mzxid);
        out.put_i64(self.ctime);
        out.put_i64(self.mtime);
        out.put_i32(self.version);
        out.put_i32(self.cversion);
        out.put_i32(self.aversion);
        out.put_i64(self.ephemeral_owner);
        out.put_i32(self.data_length);
        out.put_i32(self.num_children);
        out.put_i64(self.pzxid);
    }

    /// The fields in wire order.
    pub fn fields(&self) -> [i64; 11] {
        [
            self.czxid,
            self.mzxid,
            self.ctime,
            self.mtime,
            self.version.into(),
            self.cversion.into(),
            self.aversion.into(),
            self.ephemeral_owner,
            self.data_length.into(),
            self.num_children.into(),
            self.pzxid,
        ]
    }
}

impl Decode<'_> for Stat {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self {
            czxid: reader.i64()?,
            mzxid: reader.i64()?,
            ctime: reader.i64()?,
            mtime: reader.i64()?,
            version: reader.i32()?,
            cversion: reader.i32()?,
            aversion: reader.i32()?,
            ephemeral_owner: reader.i64()?,
            data_length: reader.i32()?,
            num_children: reader.i32()?,
            pzxid: reader.i64()?,
        })
    }
}

/// What precedes each item of a multi or multiRead, in both directions, and ends the list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MultiHeader {
    pub opcode: i32,
    pub done: bool,
    pub error: i32,
}

impl MultiHeader {
    pub const END: Self = Self { opcode: -1, done: true, error: -1 };

    pub fn item(opcode: OpCode, error: ErrorCode) -> Self {
        Self { opcode: opcode.code(), done: false, error: error.code() }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_i32(self.opcode);
        out.put_bool(self.done);
        out.put_i32(self.error);
    }

    /// Appends a whole error item, which states its code twice.
    pub fn put_error_item(out: &mut Vec<u8>, error: ErrorCode) {
        Self { opcode: -1, done: false, error: error.code() }.encode(out);
        out.put_i32(error.code());
    }
}

impl Decode<'_> for MultiHeader {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { opcode: reader.i32()?, done: reader.bool()?, error: reader.i32()? })
    }
}

type ParseStep<'a, T> = fn(OpCode, &mut Reader<'a>) -> Result<T, Malformed>;

/// The items of a multi or multiRead request, known to parse.
#[derive(Debug, Clone)]
pub struct Steps<'a, T> {
    len: usize,
    items: Reader<'a>,
    parse: ParseStep<'a, T>,
}

impl<'a, T> Steps<'a, T> {
    /// Checks every item, and shows it to `inspect`.
    pub(super) fn parse(
        reader: &mut Reader<'a>,
        parse: ParseStep<'a, T>,
        mut inspect: impl FnMut(T),
    ) -> Result<Self, Malformed> {
        let mut steps = Self { len: 0, items: *reader, parse };
        while let Some(step) = parse_step(reader, parse)? {
            inspect(step);
            steps.len += 1;
        }
        Ok(steps)
    }
}

fn parse_step<'a, T>(
    reader: &mut Reader<'a>,
    parse: ParseStep<'a, T>,
) -> Result<Option<T>, Malformed> {
    let header: MultiHeader = reader.read()?;
    if header.done {
        return Ok(None);
    }
    parse(OpCode::from_code(header.opcode).ok_or(Malformed)?, reader).map(Some)
}

impl<T> Iterator for Steps<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        parse_step(&mut self.items, self.parse).expect("the steps were checked when parsed")
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl<T> ExactSizeIterator for Steps<'_, T> {}
