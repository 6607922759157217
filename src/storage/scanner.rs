//! Reads a file from front to back in large pieces, for callers that take small ones.

use super::Error;
use super::error::During;
use crate::runtime::fs::File;

const READ_AHEAD_BYTES: usize = 1 << 20;

/// A window that moves forward over one file.
#[derive(Default)]
pub struct Scanner {
    window: Vec<u8>,
    start: u64,
    at_end: bool,
}

impl Scanner {
    /// `bytes` bytes from `offset`, or fewer where the file ends. `offset` never moves back.
    pub async fn read(&mut self, file: &File, offset: u64, bytes: usize) -> Result<&[u8], Error> {
        let mut skip = (offset - self.start) as usize;
        if skip + bytes > self.window.len() && !self.at_end {
            self.window.drain(..skip.min(self.window.len()));
            (self.start, skip) = (offset, 0);
            let held = self.window.len();
            let asked = (bytes - held).next_multiple_of(READ_AHEAD_BYTES);
            let read = file.read_at(offset + held as u64, asked, &mut self.window).await;
            read.during("read", file.path())?;
            self.at_end = self.window.len() < held + asked;
        }
        let rest = self.window.get(skip..).unwrap_or_default();
        Ok(&rest[..bytes.min(rest.len())])
    }
}
