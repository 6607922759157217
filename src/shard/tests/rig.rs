//! Two shards, the core behind them, and clients on sockets made of vectors.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;

use super::requests::{Call, Hello};
use crate::config::Config;
use crate::shard::link::{Proposal, Role, Step, ToShard, Update};
use crate::shard::words::Mail;
use crate::shard::{Appetite, Key, Shard, Shared};
use crate::state::{Changes, Command, SessionId, State};
use crate::wire::{EVENT_XID, ErrorCode, EventKind, Put, Reader};

const SHARDS: usize = 2;

pub struct Rig {
    pub shared: Arc<Shared>,
    pub shards: Vec<Shard>,
    pub state: State,
    pub now: Instant,
    mail: Vec<UnboundedReceiver<Mail>>,
    sockets: Vec<Socket>,
    /// The place in `sockets` of each shard's connections.
    places: HashMap<(usize, Key), usize>,
}

pub struct Socket {
    shard: usize,
    /// `None` once the server has closed it.
    pub key: Option<Key>,
    pub to_server: Vec<u8>,
    pub to_client: Vec<u8>,
    pub client_reads: bool,
    /// The most that one read gives the server.
    pub read_bytes: usize,
    pub wide_xids: bool,
    pub next_xid: i64,
    /// What would resume its session.
    pub hello: Hello,
}

#[derive(Clone, Copy)]
pub struct Client(usize);

#[derive(Debug)]
pub struct Frame {
    pub xid: i64,
    pub zxid: i64,
    pub error: ErrorCode,
    pub body: Vec<u8>,
}

impl Frame {
    /// An event's kind and path, an error, or `Ok` with the short text that the body starts with.
    pub fn describe(&self) -> String {
        let mut body = Reader::new(&self.body);
        if self.xid == EVENT_XID {
            let kind = EventKind::from_code(body.i32().unwrap()).unwrap();
            assert_eq!(body.i32(), Ok(3));
            return format!("{} {}", kind.name(), body.str().unwrap());
        }
        let text = body.str().ok().filter(|text| text.len() < 40).unwrap_or_default();
        format!("{} {text}", self.error.name()).trim_end().to_owned()
    }
}

/// Gives the steps and replies for the shard that made the proposals.
pub fn apply(
    state: &mut State,
    proposals: impl IntoIterator<Item = Proposal>,
    changes: &mut Changes,
) -> (Vec<(usize, Step)>, Vec<u8>) {
    let (mut steps, mut replies) = (Vec::new(), Vec::new());
    for proposal in proposals {
        for (position, command) in (0..).zip(Command::decode_all(&proposal.commands)) {
            if proposal.reads_before.contains(&position) {
                steps.push((changes.len(), Step::Version(state.clone())));
            }
            let start = replies.len();
            let outcome = state.apply(0, &command.unwrap(), Some(&mut replies), changes);
            let (zxid, reply) = (state.zxid(), start..replies.len());
            steps.push((changes.len(), Step::Outcome { outcome, zxid, reply }));
        }
    }
    (steps, replies)
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|_| ())
    }

    pub fn with(configure: impl FnOnce(&mut Config)) -> Self {
        let mut rig = Self::starting(configure);
        rig.tell_all(|| ToShard::Reset(State::new()));
        rig.tell_all(|| ToShard::Serving(Some(Role::Standalone)));
        rig
    }

    /// Before the Raft core has said anything.
    pub fn starting(configure: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::default();
        configure(&mut config);
        let (mut shared, now) = (Shared::new(&config, SHARDS).unwrap(), Instant::now());
        // These sockets take no files.
        let connections = config.clients.connections_max.unwrap_or(usize::MAX);
        Arc::get_mut(&mut shared).unwrap().capacity.connections = connections;
        let shards = (0..SHARDS).map(|index| Shard::new(index, shared.clone(), now)).collect();
        let mail = (0..SHARDS).map(|index| shared.take_mail(index)).collect();
        let (sockets, places) = Default::default();
        Self { shared, shards, state: State::new(), now, mail, sockets, places }
    }

    pub fn socket(&mut self, client: Client) -> &mut Socket {
        &mut self.sockets[client.0]
    }

    pub fn is_open(&self, client: Client) -> bool {
        self.sockets[client.0].key.is_some()
    }

    pub fn dial(&mut self, shard: usize, secure: bool) -> Client {
        let peer = SocketAddr::from(([127, 0, 0, 1], 5000 + self.sockets.len() as u16));
        let key = self.shards[shard].handle_accepted(self.now, peer, secure);
        self.places.extend(key.map(|key| ((shard, key), self.sockets.len())));
        self.sockets.push(Socket {
            shard,
            key,
            to_server: Vec::new(),
            to_client: Vec::new(),
            client_reads: true,
            read_bytes: 64 << 10,
            wide_xids: false,
            next_xid: 1,
            hello: Hello::default(),
        });
        Client(self.sockets.len() - 1)
    }

    pub fn connect(&mut self, shard: usize) -> Client {
        let (client, timeout_ms) = self.shake_hands(shard, &Hello::default());
        assert!(timeout_ms.is_some_and(|timeout_ms| timeout_ms > 0));
        client
    }

    /// Also gives the timeout in the server's reply, if there is one.
    pub fn shake_hands(&mut self, shard: usize, hello: &Hello) -> (Client, Option<i32>) {
        let client = self.say_hello(shard, hello);
        self.commit();
        (client, self.take_welcome(client, hello))
    }

    pub fn say_hello(&mut self, shard: usize, hello: &Hello) -> Client {
        let client = self.dial(shard, false);
        self.send_bytes(client, &hello.encode());
        client
    }

    pub fn take_welcome(&mut self, client: Client, hello: &Hello) -> Option<i32> {
        let socket = self.socket(client);
        let reply = std::mem::take(&mut socket.to_client);
        if reply.is_empty() {
            return None;
        }
        let mut reply = Reader::new(&reply);
        assert_eq!((reply.i32(), reply.i32()), (Ok(37), Ok(hello.version)));
        let (timeout_ms, session) = (reply.i32().unwrap(), reply.i64().unwrap());
        let password = reply.bytes().unwrap().try_into().unwrap();
        let read_only = reply.bool().unwrap();
        socket.hello = Hello { session, password, read_only, ..hello.clone() };
        Some(timeout_ms)
    }

    pub fn encode(&mut self, client: Client, calls: &[Call]) -> Vec<u8> {
        let (socket, mut bytes) = (self.socket(client), Vec::new());
        for call in calls {
            let xid = socket.next_xid.to_be_bytes();
            let xid = &xid[if socket.wide_xids { 0 } else { 4 }..];
            bytes.put_bytes(&[xid, &call.opcode.to_be_bytes(), &call.body].concat());
            socket.next_xid += 1;
        }
        bytes
    }

    pub fn send_bytes(&mut self, client: Client, bytes: &[u8]) {
        self.socket(client).to_server.put_raw(bytes);
        self.serve(client.0);
        self.settle();
    }

    /// Nothing is committed until the test says so.
    pub fn send(&mut self, client: Client, calls: &[Call]) {
        let bytes = self.encode(client, calls);
        self.send_bytes(client, &bytes);
    }

    /// Sends, commits, and describes all that the client has received.
    pub fn ask(&mut self, client: Client, calls: &[Call]) -> Vec<String> {
        self.send(client, calls);
        while self.shards.iter().any(Shard::has_proposal) {
            self.commit();
        }
        self.heard(client)
    }

    /// Serves this client alone, and leaves the shard's chores as they are.
    pub fn ask_between_chores(&mut self, client: Client, calls: &[Call]) -> Vec<String> {
        let bytes = self.encode(client, calls);
        self.socket(client).to_server.put_raw(&bytes);
        self.serve(client.0);
        self.heard(client)
    }

    pub fn heard(&mut self, client: Client) -> Vec<String> {
        self.frames(client).iter().map(Frame::describe).collect()
    }

    pub fn frames(&mut self, client: Client) -> Vec<Frame> {
        let socket = self.socket(client);
        let bytes = std::mem::take(&mut socket.to_client);
        let (mut stream, mut frames) = (Reader::new(&bytes), Vec::new());
        while !stream.is_empty() {
            let mut frame = Reader::new(stream.bytes().unwrap());
            let xid = if socket.wide_xids { frame.i64() } else { frame.i32().map(i64::from) };
            let (xid, zxid) = (xid.unwrap(), frame.i64().unwrap());
            let error = ErrorCode::from_code(frame.i32().unwrap()).unwrap();
            frames.push(Frame { xid, zxid, error, body: frame.rest().to_vec() });
        }
        frames
    }

    pub fn let_read(&mut self, client: Client) {
        self.socket(client).client_reads = true;
        self.send_bytes(client, &[]);
    }

    pub fn hang_up(&mut self, client: Client) {
        let socket = &self.sockets[client.0];
        self.shards[socket.shard].handle_end_of_input(socket.key.unwrap());
        self.send_bytes(client, &[]);
    }

    /// Applies all that the shards have proposed, as one batch.
    pub fn commit(&mut self) {
        self.commit_after(&[]);
    }

    /// The same, after some commands of the leader's own.
    pub fn commit_after(&mut self, leaders: &[Command]) {
        self.begin_commit(leaders);
        self.settle();
    }

    /// Hands the shards their updates, and nothing more.
    pub fn begin_commit(&mut self, leaders: &[Command]) {
        let mut changes = Changes::default();
        for command in leaders {
            self.state.apply(0, command, None, &mut changes);
        }
        let mut results = Vec::new();
        for shard in &mut self.shards {
            let proposals = std::iter::from_fn(|| shard.poll_proposal());
            results.push(apply(&mut self.state, proposals, &mut changes));
        }
        let changes = Arc::new(changes);
        for (shard, (steps, replies)) in self.shards.iter_mut().zip(results) {
            let update =
                Update { changes: changes.clone(), steps, replies, state: self.state.clone() };
            shard.handle_message(self.now, ToShard::Applied(update));
        }
    }

    pub fn tell(&mut self, shard: usize, message: ToShard) {
        self.shards[shard].handle_message(self.now, message);
        self.settle();
    }

    pub fn tell_all(&mut self, message: impl Fn() -> ToShard) {
        (0..SHARDS).for_each(|shard| self.tell(shard, message()));
    }

    pub fn advance(&mut self, ms: u64) {
        self.now += Duration::from_millis(ms);
        self.shards.iter_mut().for_each(|shard| shard.handle_time(self.now));
        self.settle();
    }

    /// The sessions in the first shard's report, if one is due.
    pub fn report(&mut self) -> Option<Vec<SessionId>> {
        self.shards[0].poll_report().map(|report| report.sessions)
    }

    pub fn renew(&mut self) {
        self.tell(0, ToShard::Renewed { refused: Vec::new() });
    }

    /// Like the driver, it serves only those who are woken, so a lost wake-up fails a test.
    pub fn settle(&mut self) {
        while (0..SHARDS).filter(|shard| self.step(*shard)).count() > 0 {}
    }

    /// One round of a shard's work. Returns whether there was any.
    pub fn step(&mut self, index: usize) -> bool {
        let shard = &mut self.shards[index];
        let mut busy = shard.has_chores();
        if busy {
            shard.do_chores();
        }
        while let Ok(mail) = self.mail[index].try_recv() {
            shard.handle_mail(self.now, mail);
            busy = true;
        }
        for key in shard.poll_woken().collect::<Vec<_>>() {
            self.serve(self.places[&(index, key)]);
            busy = true;
        }
        busy
    }

    fn serve(&mut self, socket: usize) {
        let socket = &mut self.sockets[socket];
        let shard = &mut self.shards[socket.shard];
        let mut unread = &socket.to_server[..];
        while let Some(key) = socket.key {
            while let bytes @ [_, ..] = shard.poll_transmit(key, self.now) {
                if !socket.client_reads {
                    shard.handle_blocked(key);
                    break;
                }
                socket.to_client.put_raw(bytes);
                let count = bytes.len();
                shard.handle_sent(key, count);
            }
            match shard.appetite(key) {
                Appetite::Read if !unread.is_empty() => {
                    let count = socket.read_bytes.min(shard.read_bytes_max()).min(unread.len());
                    let bytes = unread.split_off(..count).unwrap();
                    shard.handle_bytes(key, self.now, bytes);
                }
                Appetite::Read | Appetite::Wait => break,
                Appetite::Resume => shard.handle_bytes(key, self.now, &[]),
                Appetite::Finished => {
                    shard.handle_gone(key);
                    socket.key = None;
                }
            }
        }
        socket.to_server = unread.to_vec();
    }
}
