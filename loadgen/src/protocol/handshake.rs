//! Opening and resuming a session.

use std::time::Duration;

use bytes::{Buf, BufMut};

use super::{Fault, bytes};

/// The protocol version with which ClickHouse asks for its compressed stream.
const COMPRESSED_VERSION: i32 = 10;

/// What resumes a session. The default asks for a new one.
#[derive(Default)]
pub struct Credentials {
    session: i64,
    password: [u8; 16],
}

impl Credentials {
    pub(super) fn put_request(
        &self,
        timeout: Duration,
        compressed: bool,
        last_zxid: i64,
        out: &mut Vec<u8>,
    ) {
        out.put_i32(45); // frame length
        out.put_i32(if compressed { COMPRESSED_VERSION } else { 0 });
        out.put_i64(last_zxid);
        out.put_i32(timeout.as_millis() as i32);
        out.put_i64(self.session);
        out.put_i32(self.password.len() as i32);
        out.put_slice(&self.password);
        out.put_u8(0); // a read-only server will not do
    }

    /// Takes the server's reply and returns the timeout that it granted.
    pub fn accept(&mut self, mut frame: &[u8]) -> Result<Duration, Fault> {
        let _version = frame.try_get_i32()?;
        let timeout_ms = frame.try_get_u32()?;
        if timeout_ms == 0 {
            *self = Self::default();
            return Err(Fault::SessionExpired);
        }
        self.session = frame.try_get_i64()?;
        self.password = bytes(&mut frame)?.try_into().map_err(|_| Fault::Malformed)?;
        Ok(Duration::from_millis(timeout_ms.into()))
    }
}
