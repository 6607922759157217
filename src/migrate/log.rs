//! The framing of ZooKeeper's logs: a header, then records of checksum, length, transaction and an
//! end mark, then the zeros that the file was extended with.

use std::path::Path;

use indicatif::ProgressBar;
use simd_adler32::{Adler32, adler32};

use super::Error;
use super::input::{HEADER_BYTES, Input, RECORD_BYTES_MAX};
use super::transaction::Transaction;
use crate::wire::{Malformed, Reader};

pub(super) const MAGIC: [u8; 4] = *b"ZKLG";
pub(super) const END_MARK: u8 = 0x42;
const PREFIX_BYTES: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Clean,
    /// The last record trails off into the zeros: ZooKeeper was killed before it acknowledged it.
    Torn,
    /// The file itself ends within the record at this offset.
    Cut(u64),
}

pub(super) fn read(
    path: &Path,
    progress: &ProgressBar,
    mut visit: impl FnMut(Transaction<'_>) -> Result<(), Error>,
) -> Result<Ending, Error> {
    let input = &mut Input::open(path, progress)?;
    match input.peek(HEADER_BYTES)?.len() {
        0 => return Ok(Ending::Torn),
        1..HEADER_BYTES => return Ok(Ending::Cut(0)),
        _ => input.expect_header(MAGIC, "log")?,
    }
    loop {
        let offset = input.offset();
        let (sum, len) = match read_prefix(input.peek(PREFIX_BYTES)?) {
            Ok((0, 0)) => return only_zeros_after(input, 0).map(|()| Ending::Clean),
            Ok(prefix) => prefix,
            Err(Malformed) if is_zeros(input.unconsumed()) => return Ok(Ending::Clean),
            Err(Malformed) => return Ok(Ending::Cut(offset)),
        };
        if len > RECORD_BYTES_MAX {
            return Err(input.damaged(format!("a record claims to have {len} bytes")));
        }
        let end = PREFIX_BYTES + len;
        input.peek(end + 1)?;
        let bytes = input.unconsumed();
        let payload = &bytes[PREFIX_BYTES..end.min(bytes.len())];
        match bytes.get(end) {
            Some(&END_MARK) if i64::from(adler32(&payload)) == sum => {
                let unknown = |_| input.damaged("a record is of no known form");
                visit(Transaction::parse(payload).map_err(unknown)?)?;
                input.consume(end + 1);
            }
            _ if ends_early(payload, sum) => {
                return Err(input.damaged("a record's length is wrong"));
            }
            None => return Ok(Ending::Cut(offset)),
            Some(0) => return only_zeros_after(input, end).map(|()| Ending::Torn),
            Some(_) => return Err(input.damaged("a record does not match its checksum")),
        }
    }
}

fn read_prefix(bytes: &[u8]) -> Result<(i64, usize), Malformed> {
    let mut reader = Reader::new(bytes);
    Ok((reader.i64()?, reader.u32()? as usize))
}

/// Whether a whole record lies at the start of `payload`. With too high a length it would pass for
/// torn, and take the records after it along.
fn ends_early(payload: &[u8], sum: i64) -> bool {
    let mut running = Adler32::new();
    payload.split_inclusive(|&byte| byte == END_MARK).any(|piece| {
        let Some(before_mark) = piece.strip_suffix(&[END_MARK]) else { return false };
        running.write(before_mark);
        let found = i64::from(running.finish()) == sum;
        running.write(&[END_MARK]);
        found
    })
}

fn only_zeros_after(input: &mut Input, skipped: usize) -> Result<(), Error> {
    let damage = input.damaged("a record is incomplete, yet the log goes on after it");
    input.consume(skipped);
    loop {
        match input.peek(1)? {
            [] => return Ok(()),
            bytes if !is_zeros(bytes) => return Err(damage),
            _ => input.consume(input.unconsumed().len()),
        }
    }
}

fn is_zeros(bytes: &[u8]) -> bool {
    // With no early exit, this is vectorized.
    bytes.iter().fold(0, |any, byte| any | byte) == 0
}
