//! Requests and replies as bytes.

use bytes::{Buf, BufMut, Bytes};

use super::types::*;

pub const KEYS_PATH: &str = "/keys";
pub const JOURNAL_PATH: &str = "/journal";
pub const BADGES_PATH: &str = "/badges";

pub const EVENT_XID: i32 = -1;
pub const PING_XID: i32 = -2;
pub const RESTORE_XID: i32 = -8;

const CREATE: i32 = 1;
const DELETE: i32 = 2;
const EXISTS: i32 = 3;
const GET_DATA: i32 = 4;
const SET_DATA: i32 = 5;
const GET_CHILDREN: i32 = 8;
const SYNC: i32 = 9;
const PING: i32 = 11;
const MULTI: i32 = 14;
const SET_WATCHES_2: i32 = 105;
const ADD_WATCH: i32 = 106;
const CLOSE: i32 = -11;

const EPHEMERAL: i32 = 1;
const SEQUENTIAL: i32 = 2;
const RECURSIVE: i32 = 1;

/// A request after its xid, or a handshake.
#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn new(opcode: i32) -> Self {
        Self(Vec::with_capacity(128)).int(opcode)
    }

    pub fn int(mut self, value: i32) -> Self {
        self.0.put_i32(value);
        self
    }

    pub fn long(mut self, value: i64) -> Self {
        self.0.put_i64(value);
        self
    }

    pub fn flag(mut self, value: bool) -> Self {
        self.0.push(value.into());
        self
    }

    pub fn sized(self, bytes: impl AsRef<[u8]>) -> Self {
        let mut message = self.int(bytes.as_ref().len() as i32);
        message.0.extend_from_slice(bytes.as_ref());
        message
    }

    pub fn create(path: &str) -> Self {
        Self::new(CREATE).node(path, &[], 0)
    }

    pub fn exists(path: &str, watch: bool) -> Self {
        Self::new(EXISTS).sized(path).flag(watch)
    }

    pub fn list(path: &str, watch: bool) -> Self {
        Self::new(GET_CHILDREN).sized(path).flag(watch)
    }

    pub fn of(request: &Request, session: SessionId) -> Self {
        match *request {
            Request::Write { id, ref steps } => Self::write(id, steps, session),
            Request::Get { key, watch } => Self::new(GET_DATA).sized(path_of(key)).flag(watch),
            Request::Exists { key, watch } => Self::exists(&path_of(key), watch),
            Request::List { watch } => Self::list(KEYS_PATH, watch),
            Request::WatchAll => Self::new(ADD_WATCH).sized(KEYS_PATH).int(RECURSIVE),
            Request::Restore { seen, ref watches } => {
                // Data, exist, children, persistent, recursive.
                let mut lists: [Vec<String>; 5] = Default::default();
                for watch in watches {
                    match *watch {
                        Watch::Data(key) => lists[0].push(path_of(key)),
                        Watch::Absent(key) => lists[1].push(path_of(key)),
                        Watch::List => lists[2].push(KEYS_PATH.into()),
                        Watch::All => lists[4].push(KEYS_PATH.into()),
                    }
                }
                lists.iter().fold(Self::new(SET_WATCHES_2).long(seen), |message, paths| {
                    paths.iter().fold(message.int(paths.len() as i32), Self::sized)
                })
            }
            Request::Sync => Self::new(SYNC).sized("/"),
            Request::Ping => Self::new(PING),
            Request::Close => Self::new(CLOSE),
        }
    }

    fn write(id: WriteId, steps: &[Step], session: SessionId) -> Self {
        let entry = format!("{JOURNAL_PATH}/{id}-");
        if steps.is_empty() {
            return Self::new(CREATE).node(&entry, &[], SEQUENTIAL);
        }
        let multi = steps.iter().fold(Self::new(MULTI), |multi, step| match *step {
            Step::Create { key, ephemeral } => {
                let flags = if ephemeral { EPHEMERAL } else { 0 };
                multi.step(CREATE).node(&path_of(key), &value_of(id), flags)
            }
            Step::Set { key, version } => {
                multi.step(SET_DATA).sized(path_of(key)).sized(value_of(id)).int(version)
            }
            Step::Delete { key, version } => multi.step(DELETE).sized(path_of(key)).int(version),
            Step::Badge => {
                let holder = format!("{BADGES_PATH}/{session}");
                let multi = multi.step(CREATE).node(&holder, &[], 0);
                multi.step(CREATE).node(&format!("{holder}/badge"), &[], EPHEMERAL)
            }
        });
        multi.step(CREATE).node(&entry, &[], SEQUENTIAL).int(-1).flag(true).int(-1)
    }

    fn step(self, opcode: i32) -> Self {
        self.int(opcode).flag(false).int(-1)
    }

    fn node(self, path: &str, data: &[u8], flags: i32) -> Self {
        self.sized(path).sized(data).int(1).int(31).sized("world").sized("anyone").int(flags)
    }
}

fn path_of(key: Key) -> String {
    format!("{KEYS_PATH}/{key}")
}

/// One value in sixteen spans sectors, so that a write to disk can tear inside it.
fn value_of(id: WriteId) -> Vec<u8> {
    let copies = if id.is_multiple_of(16) { 300 + id * 37 % 900 } else { 1 + id % 4 };
    id.to_be_bytes().repeat(copies as usize)
}

/// A frame from the server, being read. `None` means that it is malformed.
#[derive(Debug, Clone)]
pub struct Frame(pub Bytes);

impl Frame {
    pub fn int(&mut self) -> Option<i32> {
        self.0.try_get_i32().ok()
    }

    pub fn long(&mut self) -> Option<i64> {
        self.0.try_get_i64().ok()
    }

    pub fn sized(&mut self) -> Option<Bytes> {
        let length = usize::try_from(self.int()?).ok().filter(|length| *length <= self.0.len())?;
        Some(self.0.split_to(length))
    }

    fn text(&mut self) -> Option<String> {
        String::from_utf8(self.sized()?.into()).ok()
    }

    /// The xid, zxid and error.
    pub fn header(&mut self) -> Option<(i32, Zxid, i32)> {
        Some((self.int()?, self.long()?, self.int()?))
    }

    pub fn names(&mut self) -> Option<Vec<String>> {
        (0..self.int()?).map(|_| self.text()).collect()
    }

    pub fn stat(&mut self) -> Option<Stat> {
        let (czxid, mzxid, _ctime, _mtime) =
            (self.long()?, self.long()?, self.long()?, self.long()?);
        let (version, _cversion, _aversion) = (self.int()?, self.int()?, self.int()?);
        let (owner, _length, children) = (self.long()?, self.int()?, self.int()?);
        Some(Stat { czxid, mzxid, pzxid: self.long()?, version, owner, children })
    }

    pub fn node(&mut self) -> Option<Node> {
        let value = self.sized()?;
        let writer = WriteId::from_be_bytes(*value.first_chunk()?);
        (value == value_of(writer)).then_some(Node { writer, stat: self.stat()? })
    }

    pub fn answer(&mut self, request: &Request, error: i32) -> Option<Answer> {
        Some(match request {
            _ if error != 0 => Answer::Error(error),
            Request::Write { steps, .. } if !steps.is_empty() => self.outcome_of_multi()?,
            Request::Get { .. } => Answer::Node(self.node()?),
            Request::Exists { .. } => Answer::Stat(self.stat()?),
            Request::List { .. } => {
                let keys = self.names()?.into_iter().map(|name| name.parse().ok());
                let mut keys: Vec<Key> = keys.collect::<Option<_>>()?;
                keys.sort_unstable();
                Answer::Keys(keys)
            }
            _ => Answer::Done,
        })
    }

    /// Each result of a failed multi is an error, and those before the culprit's are 0.
    fn outcome_of_multi(&mut self) -> Option<Answer> {
        while self.int()? == -1 {
            let (_done, _, error) = (self.0.try_get_u8().ok()?, self.int()?, self.int()?);
            if error != 0 {
                return Some(Answer::Error(error));
            }
        }
        Some(Answer::Done)
    }

    pub fn change(&mut self) -> Option<Change> {
        let (kind, _state, path) = (self.int()?, self.int()?, self.text()?);
        let key = || path.strip_prefix(KEYS_PATH)?.strip_prefix('/')?.parse().ok();
        match kind {
            1 => key().map(Change::Created),
            2 => key().map(Change::Deleted),
            3 => key().map(Change::Rewritten),
            4 => (path == KEYS_PATH).then_some(Change::Listed),
            _ => None,
        }
    }
}
