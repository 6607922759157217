//! A client that hides nothing: it never pings or reconnects, and shows frames in their order.
//! It shares no code with the server, so that the two cannot agree on a mistake.

use std::time::Duration;

use bytes::{Buf, Bytes};
use ringkeeper::config::Address;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{LONG_SESSION, within_deadline};

pub const OK: i32 = 0;
pub const MARSHALLING_ERROR: i32 = -5;
pub const UNIMPLEMENTED: i32 = -6;
pub const NOT_READ_ONLY: i32 = -119;

const EVENT_XID: i32 = -1;
const PING_XID: i32 = -2;
const PING: i32 = 11;

/// A request's opcode and body.
pub struct Request(pub i32, pub Vec<u8>);

impl Request {
    pub fn create(path: &str, data: &[u8]) -> Self {
        Self::create_with_flags(path, data, 0)
    }

    pub fn create_ephemeral(path: &str) -> Self {
        Self::create_with_flags(path, b"", 1)
    }

    fn create_with_flags(path: &str, data: &[u8], flags: i32) -> Self {
        let open_acl = [int(1), int(31), sized(b"world"), sized(b"anyone")].concat();
        Self(1, [sized(path.as_bytes()), sized(data), open_acl, int(flags)].concat())
    }

    pub fn get(path: &str) -> Self {
        Self(4, [sized(path.as_bytes()), vec![0]].concat())
    }

    pub fn get_and_watch(path: &str) -> Self {
        Self(4, [sized(path.as_bytes()), vec![1]].concat())
    }

    pub fn set(path: &str, data: &[u8]) -> Self {
        Self(5, [sized(path.as_bytes()), sized(data), int(-1)].concat())
    }

    pub fn sync() -> Self {
        Self(9, sized(b"/"))
    }

    pub fn ping() -> Self {
        Self(PING, Vec::new())
    }

    pub fn close() -> Self {
        Self(-11, Vec::new())
    }
}

pub fn int(value: i32) -> Vec<u8> {
    value.to_be_bytes().to_vec()
}

/// Bytes after their count: a string, a buffer or a frame.
pub fn sized(bytes: &[u8]) -> Vec<u8> {
    [&int(bytes.len().try_into().unwrap()), bytes].concat()
}

fn take_sized(bytes: &mut Bytes) -> Bytes {
    let length = bytes.get_i32();
    bytes.split_to(length.try_into().unwrap())
}

/// A reply or a watch event.
#[derive(Debug)]
pub struct Reply {
    pub xid: i32,
    pub zxid: i64,
    pub error: i32,
    body: Bytes,
}

impl Reply {
    /// The data in a reply to `get`.
    pub fn data(&self) -> Bytes {
        assert_eq!(self.error, OK);
        take_sized(&mut self.body.clone())
    }

    /// The path that changed, if this is a watch event.
    pub fn event_path(&self) -> Option<Bytes> {
        (self.xid == EVENT_XID).then(|| take_sized(&mut self.body.slice(8..)))
    }
}

/// A handshake, in either direction: the server's answer resumes the session when sent back.
#[derive(Clone, Debug, PartialEq)]
pub struct Hello {
    pub last_zxid_seen: i64,
    pub timeout: Duration,
    pub session: i64,
    pub password: Vec<u8>,
    pub read_only: bool,
}

impl Default for Hello {
    fn default() -> Self {
        let password = vec![0; 16];
        Self { last_zxid_seen: 0, timeout: LONG_SESSION, session: 0, password, read_only: false }
    }
}

impl Hello {
    pub fn says_expired(&self) -> bool {
        self.timeout.is_zero() && self.session == 0
    }
}

pub struct Connection {
    stream: BufReader<TcpStream>,
    last_xid: i32,
}

impl Connection {
    /// Connects, and sends nothing.
    pub async fn open(address: &Address) -> Self {
        let stream = TcpStream::connect(address.to_string()).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Self { stream: BufReader::new(stream), last_xid: 0 }
    }

    /// `None` if the server closes the connection without an answer.
    pub async fn handshake(address: &Address, hello: Hello) -> Option<(Self, Hello)> {
        let mut connection = Self::open(address).await;
        let fields = [
            int(0),
            hello.last_zxid_seen.to_be_bytes().to_vec(),
            int(hello.timeout.as_millis().try_into().unwrap()),
            hello.session.to_be_bytes().to_vec(),
            sized(&hello.password),
            vec![hello.read_only.into()],
        ];
        connection.send_bytes(&sized(&fields.concat())).await;
        let mut frame = connection.frame().await?;
        assert_eq!(frame.get_i32(), 0, "the protocol version");
        let answer = Hello {
            last_zxid_seen: 0,
            timeout: Duration::from_millis(frame.get_u32().into()),
            session: frame.get_i64(),
            password: take_sized(&mut frame).to_vec(),
            read_only: frame.get_u8() != 0,
        };
        Some((connection, answer))
    }

    /// A handshake that must succeed.
    pub async fn session(address: &Address, hello: Hello) -> (Self, Hello) {
        let (connection, answer) = Self::handshake(address, hello).await.expect("an answer");
        assert!(!answer.says_expired());
        (connection, answer)
    }

    /// Sends the requests in one write, and returns the xid of the last.
    pub async fn send(&mut self, requests: impl IntoIterator<Item = Request>) -> i32 {
        let mut bytes = Vec::new();
        let mut xid = 0;
        for Request(opcode, body) in requests {
            self.last_xid += 1;
            xid = if opcode == PING { PING_XID } else { self.last_xid };
            bytes.extend(sized(&[int(xid), int(opcode), body].concat()));
        }
        self.send_bytes(&bytes).await;
        xid
    }

    /// If the server has closed the connection, the next read says so.
    pub async fn send_bytes(&mut self, bytes: &[u8]) {
        within_deadline("the server to read", self.stream.write_all(bytes)).await.ok();
    }

    /// `None` once the server has closed the connection.
    pub async fn receive(&mut self) -> Option<Reply> {
        let mut body = self.frame().await?;
        Some(Reply { xid: body.get_i32(), zxid: body.get_i64(), error: body.get_i32(), body })
    }

    pub async fn call(&mut self, request: Request) -> Reply {
        let xid = self.send([request]).await;
        let reply = self.receive().await.expect("the connection is open");
        assert_eq!(reply.xid, xid);
        reply
    }

    /// A call that must succeed.
    pub async fn ok(&mut self, request: Request) -> Reply {
        let reply = self.call(request).await;
        assert_eq!(reply.error, OK);
        reply
    }

    /// Expects the server to close the connection, with no further reply.
    pub async fn closed(mut self) {
        let reply = self.receive().await;
        assert!(reply.is_none(), "{reply:?}");
    }

    /// Reads whatever comes until the server closes the connection.
    pub async fn drain(mut self) {
        within_deadline("the server to hang up", self.stream.read_to_end(&mut Vec::new()))
            .await
            .ok();
    }

    async fn frame(&mut self) -> Option<Bytes> {
        within_deadline("a frame or the connection's end", async {
            let mut frame = vec![0; self.stream.read_u32().await.ok()? as usize];
            self.stream.read_exact(&mut frame).await.ok()?;
            Some(frame.into())
        })
        .await
    }
}
