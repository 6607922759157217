//! Requests as a client encodes them.

use crate::wire::{Acl, MultiHeader, OpCode, Put, perm};

#[derive(Debug, Clone)]
pub struct Call {
    pub opcode: i32,
    pub body: Vec<u8>,
}

pub fn call(opcode: OpCode, write: impl FnOnce(&mut Vec<u8>)) -> Call {
    let mut body = Vec::new();
    write(&mut body);
    Call { opcode: opcode.code(), body }
}

pub fn bare(opcode: OpCode) -> Call {
    call(opcode, |_| ())
}

pub fn create_as(path: &str, flags: i32, scheme: &str, id: &str) -> Call {
    call(OpCode::Create, |out| {
        out.put_str(path);
        out.put_str("");
        out.put_i32(1);
        Acl { perms: perm::ALL, scheme: scheme.into(), id: id.into() }.encode(out);
        out.put_i32(flags);
    })
}

pub fn create(path: &str) -> Call {
    create_as(path, 0, "world", "anyone")
}

pub fn set(path: &str, data: impl AsRef<[u8]>) -> Call {
    call(OpCode::SetData, |out| {
        out.put_str(path);
        out.put_bytes(data.as_ref());
        out.put_i32(-1);
    })
}

pub fn delete(path: &str) -> Call {
    with_number(OpCode::Delete, path, -1)
}

pub fn with_number(opcode: OpCode, path: &str, number: i32) -> Call {
    call(opcode, |out| {
        out.put_str(path);
        out.put_i32(number);
    })
}

pub fn read(opcode: OpCode, path: &str, watch: bool) -> Call {
    call(opcode, |out| {
        out.put_str(path);
        out.put_bool(watch);
    })
}

pub fn get(path: &str) -> Call {
    read(OpCode::GetData, path, false)
}

pub fn watch(path: &str) -> Call {
    read(OpCode::GetData, path, true)
}

pub fn multi(opcode: OpCode, steps: &[Call]) -> Call {
    call(opcode, |out| {
        for step in steps {
            MultiHeader { opcode: step.opcode, done: false, error: -1 }.encode(out);
            out.put_raw(&step.body);
        }
        MultiHeader::END.encode(out);
    })
}

pub fn auth(scheme: &str, credentials: &str) -> Call {
    call(OpCode::Auth, |out| {
        out.put_i32(0);
        out.put_str(scheme);
        out.put_str(credentials);
    })
}

#[derive(Clone, Default)]
pub struct Hello {
    pub version: i32,
    /// ClickHouse's, which its stated length leaves out.
    pub flags: Vec<u8>,
    pub last_zxid_seen: i64,
    pub session: i64,
    pub password: [u8; 16],
    pub read_only: bool,
}

pub const TIMEOUT_MS: u64 = 6000;

impl Hello {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_i32(45);
        out.put_i32(self.version);
        out.put_raw(&self.flags);
        out.put_i64(self.last_zxid_seen);
        out.put_i32(TIMEOUT_MS as i32);
        out.put_i64(self.session);
        out.put_bytes(&self.password);
        out.put_bool(self.read_only);
        out
    }
}
