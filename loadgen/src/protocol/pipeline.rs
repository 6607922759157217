//! One connection's requests: encodes them, and matches each reply to what was expected.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

use bytes::{Buf, BufMut};

use super::check::require;
use super::{ANY_VERSION, Credentials, Expect, Fault, Mode, code, op};

const EVENT_XID: i32 = -1;
const PING_XID: i32 = -2;
const SET_WATCHES_XID: i32 = -8;
/// One entry: every permission for `world:anyone`.
const OPEN_ACL: &[u8] = b"\0\0\0\x01\0\0\0\x1f\0\0\0\x05world\0\0\0\x06anyone";
const END_OF_MULTI: &[u8] = b"\xff\xff\xff\xff\x01\xff\xff\xff\xff";
const TTL_MS: i64 = 3_600_000;

#[derive(Debug, PartialEq)]
pub enum Reply<'a> {
    Event,
    Pong,
    /// The body of the answer to the oldest request, or what is wrong with it.
    Answer(Result<&'a [u8], Fault>),
}

struct Pending {
    xid: i32,
    /// How many entries of `Pipeline::steps` are this request's.
    steps: usize,
    multi: bool,
}

/// Paths are `Display` so that `format_args!` writes them straight into the output.
#[derive(Default)]
pub struct Pipeline {
    /// Bytes for the socket. The owner drains what it has sent.
    pub output: Vec<u8>,
    pending: VecDeque<Pending>,
    steps: VecDeque<(i32, Expect)>,
    in_multi: bool,
    xid: i32,
    last_zxid: i64,
}

impl Pipeline {
    /// Starts a connection. Of an earlier one, only the last zxid seen is kept.
    pub fn handshake(&mut self, credentials: &Credentials, timeout: Duration, compressed: bool) {
        *self = Self { last_zxid: self.last_zxid, ..Self::default() };
        credentials.put_request(timeout, compressed, self.last_zxid, &mut self.output);
    }

    pub fn outstanding(&self) -> usize {
        self.pending.len()
    }

    pub fn ping(&mut self) {
        [8, PING_XID, op::PING].into_iter().for_each(|field| self.output.put_i32(field));
    }

    pub fn close_session(&mut self) {
        self.request(op::CLOSE_SESSION, |_| Expect::Nothing);
    }

    pub fn who_am_i(&mut self) {
        self.request(op::WHO_AM_I, |_| Expect::Identities);
    }

    /// Any request whose body is a path and then `rest`.
    pub fn on_path(&mut self, opcode: i32, path: impl Display, rest: &[u8], expect: Expect) {
        self.request(opcode, |out| {
            put_text(out, path);
            out.put_slice(rest);
            expect
        });
    }

    pub fn create(&mut self, path: impl Display, value_bytes: usize) {
        self.create_as(op::CREATE, Mode::Persistent, path, value_bytes);
    }

    pub fn create_as(&mut self, opcode: i32, mode: Mode, path: impl Display, value_bytes: usize) {
        self.create_with(opcode, mode, path, |out| put_value(out, value_bytes));
    }

    pub fn create_holding(&mut self, path: impl Display, text: &str) {
        self.create_with(op::CREATE, Mode::Persistent, path, |out| _ = put_text(out, text));
    }

    fn create_with(
        &mut self,
        opcode: i32,
        mode: Mode,
        path: impl Display,
        put_data: impl FnOnce(&mut Vec<u8>),
    ) {
        let stat = matches!(opcode, op::CREATE2 | op::CREATE_CONTAINER | op::CREATE_TTL);
        self.request(opcode, |out| {
            let expect = Expect::path(put_text(out, path), mode == Mode::Sequential, stat);
            put_data(out);
            out.put_slice(OPEN_ACL);
            out.put_i32(mode as i32);
            if opcode == op::CREATE_TTL {
                out.put_i64(TTL_MS);
            }
            expect
        });
    }

    pub fn delete(&mut self, path: impl Display) {
        self.on_path(op::DELETE, path, &ANY_VERSION, Expect::Nothing);
    }

    pub fn check(&mut self, path: impl Display) {
        self.on_path(op::CHECK, path, &ANY_VERSION, Expect::Nothing);
    }

    pub fn set(&mut self, path: impl Display, value_bytes: usize) {
        self.request(op::SET_DATA, |out| {
            put_text(out, path);
            put_value(out, value_bytes);
            out.put_slice(&ANY_VERSION);
            Expect::Stat { value_bytes }
        });
    }

    pub fn set_acl(&mut self, path: impl Display, value_bytes: usize) {
        let rest = [OPEN_ACL, &ANY_VERSION].concat();
        self.on_path(op::SET_ACL, path, &rest, Expect::Stat { value_bytes });
    }

    pub fn get(&mut self, path: impl Display, watch: bool, bytes: usize) {
        self.on_path(op::GET_DATA, path, &[watch.into()], Expect::Value { bytes });
    }

    pub fn list(&mut self, opcode: i32, path: impl Display, watch: bool, count: usize) {
        let stat = opcode == op::GET_CHILDREN2;
        self.on_path(opcode, path, &[watch.into()], Expect::Names { count, stat });
    }

    pub fn sync(&mut self, path: impl Display) {
        self.request(op::SYNC, |out| Expect::path(put_text(out, path), false, false));
    }

    /// Restores data, exists, child, persistent and recursive watches, in that order.
    pub fn set_watches(&mut self, lists: [&[String]; 5]) {
        let last_zxid = self.last_zxid;
        self.request(op::SET_WATCHES2, |out| {
            out.put_i64(last_zxid);
            for paths in lists {
                out.put_u32(paths.len() as u32);
                paths.iter().for_each(|path| _ = put_text(out, path));
            }
            Expect::Nothing
        });
    }

    /// Sends the requests that `steps` makes as one multi or multiRead.
    pub fn multi(&mut self, opcode: i32, steps: impl FnOnce(&mut Self)) {
        self.frame(opcode, true, |this| {
            this.in_multi = true;
            steps(this);
            this.in_multi = false;
            this.output.put_slice(END_OF_MULTI);
        });
    }

    fn request(&mut self, opcode: i32, body: impl FnOnce(&mut Vec<u8>) -> Expect) {
        let step = |this: &mut Self| this.steps.push_back((opcode, body(&mut this.output)));
        if self.in_multi {
            self.output.put_i32(opcode);
            self.output.put_u8(0);
            self.output.put_i32(-1);
            step(self);
        } else {
            self.frame(opcode, false, step);
        }
    }

    fn frame(&mut self, opcode: i32, multi: bool, body: impl FnOnce(&mut Self)) {
        self.xid = self.xid % i32::MAX + 1;
        let xid = if opcode == op::SET_WATCHES2 { SET_WATCHES_XID } else { self.xid };
        let (start, steps_before) = (self.output.len(), self.steps.len());
        [0, xid, opcode].into_iter().for_each(|field| self.output.put_i32(field));
        body(self);
        patch_length(&mut self.output, start);
        self.pending.push_back(Pending { xid, steps: self.steps.len() - steps_before, multi });
    }

    /// Takes a frame from the server. After an error the connection is beyond use.
    pub fn accept<'a>(&mut self, mut frame: &'a [u8]) -> Result<Reply<'a>, Fault> {
        let (xid, zxid, error) = (frame.try_get_i32()?, frame.try_get_i64()?, frame.try_get_i32()?);
        match xid {
            EVENT_XID => return Ok(Reply::Event),
            PING_XID => return Ok(Reply::Pong),
            _ => {}
        }
        let request = self.pending.pop_front_if(|oldest| oldest.xid == xid);
        let request = request.ok_or(Fault::OutOfOrder)?;
        // Replies that are not about the tree carry no zxid.
        let went_back = zxid > 0 && zxid < self.last_zxid;
        self.last_zxid = self.last_zxid.max(zxid);

        let mut steps = self.steps.drain(..request.steps);
        let checked = match error {
            _ if went_back => Err(Fault::ZxidWentBack),
            0 => check_body(frame, steps, request.multi),
            code::NO_NODE if matches!(steps.next(), Some((_, Expect::Absent))) => Ok(()),
            _ => Err(Fault::Server(error)),
        };
        Ok(Reply::Answer(checked.map(|()| frame)))
    }
}

fn check_body(
    mut body: &[u8],
    steps: impl Iterator<Item = (i32, Expect)>,
    multi: bool,
) -> Result<(), Fault> {
    for (opcode, expect) in steps {
        if multi {
            check_step_header(&mut body, opcode)?;
        }
        expect.check(&mut body)?;
    }
    if multi {
        require(body == END_OF_MULTI, Fault::WrongSteps)
    } else {
        require(body.is_empty(), Fault::Malformed)
    }
}

fn check_step_header(body: &mut &[u8], opcode: i32) -> Result<(), Fault> {
    let mut rolled_back = false;
    loop {
        match (body.try_get_i32()?, body.try_get_u8()?, body.try_get_i32()?) {
            (kind, 0, 0) if kind == opcode && !rolled_back => return Ok(()),
            // In a failed multi, steps before the culprit are errors with code 0.
            (-1, 0, 0) => body.try_get_i32().map(|_| rolled_back = true)?,
            (_, 0, error) if error != 0 => return Err(Fault::Server(error)),
            _ => return Err(Fault::WrongSteps),
        }
    }
}

fn put_text(out: &mut Vec<u8>, text: impl Display) -> &[u8] {
    let start = out.len();
    out.put_u32(0);
    write!(out, "{text}").expect("a Vec takes any write");
    patch_length(out, start);
    &out[start + 4..]
}

/// New random bytes each time, so that no server gains by compressing them.
fn put_value(out: &mut Vec<u8>, bytes: usize) {
    out.put_u32(bytes as u32);
    let start = out.len();
    out.put_bytes(0, bytes);
    fastrand::fill(&mut out[start..]);
}

/// Fills the four bytes at `start` with the number of bytes after them.
fn patch_length(out: &mut [u8], start: usize) {
    let (mut length, rest) = out[start..].split_at_mut(4);
    length.put_u32(rest.len() as u32);
}
