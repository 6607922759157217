//! What the benchmarks share: the server's allocator, and requests as a client encodes them.

use ringkeeper::wire::{Acl, Put, perm};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The body of a create.
pub fn create(path: &str, data: &[u8], ephemeral: bool) -> Vec<u8> {
    let mut body = Vec::new();
    body.put_str(path);
    body.put_bytes(data);
    body.put_len(1);
    Acl { perms: perm::ALL, scheme: "world".into(), id: "anyone".into() }.encode(&mut body);
    body.put_i32(ephemeral.into());
    body
}

/// A request, without the length that goes before it.
pub fn request(xid: i32, opcode: i32, body: &[u8]) -> Vec<u8> {
    [&xid.to_be_bytes(), &opcode.to_be_bytes(), body].concat()
}
