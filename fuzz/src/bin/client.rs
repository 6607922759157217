//! Clients' bytes, through a shard and the state behind it.

#![no_main]

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BufMut;
use ringkeeper::config::Config;
use ringkeeper::shard::link::{self, Role, ToShard, Update};
use ringkeeper::shard::{Appetite, Key, Shard, Shared};
use ringkeeper::state::{Changes, Command, State};
use ringkeeper::wire::{OpCode, Put};
use ringkeeper_fuzz::{assert_survives_a_snapshot, memory, samples, seed, steps};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
enum Step {
    /// A request with a header that fits the connection's handshake.
    Call {
        opcode: i32,
        body: Vec<u8>,
    },
    Commit,
    /// A new connection, whose handshake has this protocol version.
    Connect {
        version: u8,
        wide: bool,
        compressed: bool,
    },
    /// A new connection that has sent nothing.
    Dial,
    /// Compressed, if the connection is.
    Stream(Vec<u8>),
    /// The insides of a compressed block.
    Block {
        plain_bytes: u32,
        payload: Vec<u8>,
    },
    Raw(Vec<u8>),
    /// Makes an older connection the one that steps use.
    Switch,
    HangUp,
    /// Time passes, and the leader reaps what is due.
    Wait {
        ms: u16,
    },
    ExpireAll,
}

#[derive(Default)]
struct Client {
    /// `None` once the server has closed it.
    key: Option<Key>,
    wide: bool,
    compressed: bool,
    traced: bool,
    unread: Vec<u8>,
    received_bytes: usize,
}

struct Node {
    shard: Shard,
    state: State,
    /// A follower, which makes no replies.
    replica: State,
    now: Instant,
    time_ms: i64,
    clients: Vec<Client>,
}

libfuzzer_sys::fuzz_target!(init: seed("client", seeds()), |input: &[u8]| {
    memory::run(async |_| {
        let mut node = Node::new();
        steps(input).for_each(|step| node.play(step));
        node.play(Step::Commit);

        node.play(Step::Connect { version: 0, wide: false, compressed: false });
        assert!(node.client().received_bytes > 0, "a newcomer is not served");
        assert_eq!(node.state.digest(), node.replica.digest());
        assert_survives_a_snapshot(&node.state);
    });
});

impl Node {
    fn new() -> Self {
        let (mut config, now) = (Config::default(), ringkeeper::runtime::now());
        config.clients.words = vec!["*".into()];
        config.auth.sasl_users.insert("bob".into(), "pw".into());
        let mut shard = Shard::new(0, Shared::new(&config, 1).unwrap(), now);
        let state = State::new();
        shard.handle_message(now, ToShard::Reset(state.clone()));
        shard.handle_message(now, ToShard::Serving(Some(Role::Standalone)));
        let clients = vec![Client::default()];
        Self { shard, replica: state.clone(), state, now, time_ms: 0, clients }
    }

    fn client(&mut self) -> &mut Client {
        self.clients.last_mut().unwrap()
    }

    fn play(&mut self, step: Step) {
        match step {
            Step::Call { opcode, body } => self.client().call(opcode, &body),
            Step::Commit => self.commit(&[]),
            Step::Connect { version, wide, compressed } => {
                self.play(Step::Dial);
                self.client().greet(version, wide, compressed);
                self.settle();
                self.commit(&[]);
            }
            Step::Dial => {
                let peer = SocketAddr::from(([127, 0, 0, 1], 5000));
                let key = self.shard.handle_accepted(self.now, peer, false);
                self.clients.push(Client { key, ..Client::default() });
            }
            Step::Stream(bytes) => self.client().stream(&bytes),
            Step::Block { plain_bytes, payload } => self.client().block(plain_bytes, &payload),
            Step::Raw(bytes) => self.client().unread.extend(bytes),
            Step::Switch => self.clients.rotate_right(1),
            Step::HangUp => {
                self.client().key.into_iter().for_each(|key| self.shard.handle_end_of_input(key));
            }
            Step::Wait { ms } => {
                self.now += Duration::from_millis(ms.into());
                self.time_ms += i64::from(ms);
                self.shard.handle_time(self.now);
                let state = self.state.clone();
                let due = state.reapable(self.time_ms).map(|path| Command::Reap { path });
                self.commit(&Vec::from_iter(due));
            }
            Step::ExpireAll => {
                let sessions = self.state.sessions().map(|(id, it)| (id, it.generation));
                let ends =
                    sessions.map(|(session, generation)| Command::Expire { session, generation });
                self.commit(&Vec::from_iter(ends));
            }
        }
        self.settle();
    }

    /// Applies the leader's own commands, and then the shard's.
    fn commit(&mut self, leaders: &[Command]) {
        let Self { shard, state, replica, time_ms, .. } = self;
        let (mut changes, mut steps, mut replies) = (Changes::default(), Vec::new(), Vec::new());
        for command in leaders {
            state.apply(*time_ms, command, None, &mut changes);
            replica.apply(*time_ms, command, None, &mut Changes::default());
        }
        while let Some(proposal) = shard.poll_proposal() {
            for (position, command) in (0..).zip(Command::decode_all(&proposal.commands)) {
                if proposal.reads_before.contains(&position) {
                    steps.push((changes.len(), link::Step::Version(state.clone())));
                }
                let (command, start) = (command.unwrap(), replies.len());
                replica.apply(*time_ms, &command, None, &mut Changes::default());
                let outcome = state.apply(*time_ms, &command, Some(&mut replies), &mut changes);
                let (zxid, reply) = (state.zxid(), start..replies.len());
                steps.push((changes.len(), link::Step::Outcome { outcome, zxid, reply }));
            }
        }
        let update = Update { changes: Arc::new(changes), steps, replies, state: state.clone() };
        shard.handle_message(self.now, ToShard::Applied(update));
    }

    /// Serves the connection in use, and then those that the shard wakes.
    fn settle(&mut self) {
        let mut woken = Vec::from_iter(self.client().key);
        loop {
            for client in &mut self.clients {
                if client.key.is_some_and(|key| woken.contains(&key)) {
                    client.serve(&mut self.shard, self.now);
                }
            }
            if self.shard.poll_report().is_some() {
                self.shard.handle_message(self.now, ToShard::Renewed { refused: Vec::new() });
            }
            while self.shard.has_chores() {
                self.shard.do_chores();
            }
            woken = self.shard.poll_woken().collect();
            if woken.is_empty() {
                break;
            }
        }
    }
}

impl Client {
    fn greet(&mut self, version: u8, wide: bool, compressed: bool) {
        let flags;
        (self.wide, self.compressed, flags) = match version {
            10 => (false, true, vec![]),
            11 => (true, compressed, vec![compressed]),
            12 => (wide, compressed, vec![wide, compressed]),
            _ => (false, false, vec![]),
        };
        self.traced = version == 12;
        let out = &mut self.unread;
        out.extend([45, version.into()].map(i32::to_be_bytes).concat());
        out.extend(flags.into_iter().map(u8::from));
        // No zxid seen, a timeout, no session, a password of zeros, and no read-only mode.
        out.extend([0, 0, 6000, 0, 0, 16, 0, 0, 0, 0].map(i32::to_be_bytes).concat());
        out.push(0);
    }

    fn call(&mut self, opcode: i32, body: &[u8]) {
        let xid = &1_i64.to_be_bytes()[if self.wide { 0 } else { 4 }..];
        let mut frame = Vec::new();
        Put::put_bytes(&mut frame, &[xid, &opcode.to_be_bytes(), body].concat());
        frame.extend(self.traced.then_some(0));
        self.stream(&frame);
    }

    fn stream(&mut self, bytes: &[u8]) {
        match self.compressed {
            true => self.block(bytes.len() as u32, &lz4_flex::block::compress(bytes)),
            false => self.unread.extend(bytes),
        }
    }

    fn block(&mut self, plain_bytes: u32, payload: &[u8]) {
        let mut block = vec![0x82];
        block.put_u32_le(9 + payload.len() as u32);
        block.put_u32_le(plain_bytes);
        block.put_slice(payload);
        self.unread.put_u128_le(cityhash_rs::cityhash_102_128(&block).rotate_left(64));
        self.unread.put_slice(&block);
    }

    fn serve(&mut self, shard: &mut Shard, now: Instant) {
        while let Some(key) = self.key {
            while let count @ 1.. = shard.poll_transmit(key, now).len() {
                self.received_bytes += count;
                shard.handle_sent(key, count);
            }
            match shard.appetite(key) {
                Appetite::Read if !self.unread.is_empty() => {
                    shard.handle_bytes(key, now, &std::mem::take(&mut self.unread));
                }
                Appetite::Read | Appetite::Wait => break,
                Appetite::Resume => shard.handle_bytes(key, now, &[]),
                Appetite::Finished => {
                    shard.handle_gone(key);
                    self.key = None;
                }
            }
        }
    }
}

/// The requests that a shard handles by itself, which no transcript has.
fn shard_calls() -> Vec<samples::Call> {
    let int = |value: i32| value.to_be_bytes().to_vec();
    let text = |text: &str| [int(text.len() as i32), text.into()].concat();
    let paths = [int(1), text("/t")].concat();
    let response = "username=\"bob\",realm=\"zk-sasl-md5\",nonce=\"n\",nc=00000001,cnonce=\"c\",\
                    digest-uri=\"zookeeper/zk-sasl-md5\",response=00,qop=auth";
    let calls = [
        (OpCode::Ping, vec![]),
        (OpCode::Auth, vec![int(0), text("digest"), text("ann:pw")]),
        (OpCode::WhoAmI, vec![]),
        (OpCode::SetWatches2, vec![int(0), int(0), paths.repeat(5)]),
        (OpCode::AddWatch, vec![text("/"), int(1)]),
        (OpCode::CheckWatches, vec![text("/t"), int(3)]),
        (OpCode::RemoveWatches, vec![text("/t"), int(3)]),
        (OpCode::Sasl, vec![text("")]),
        (OpCode::Sasl, vec![text(response)]),
    ];
    calls.into_iter().map(|(opcode, body)| (opcode.code(), body.concat())).collect()
}

fn seeds() -> Vec<Vec<Step>> {
    let words = ["srvr", "mntr", "stat", "conf", "dump", "wchp", "stmk\0\0\0\0\0\0\0\x01"];
    let mut scripts = Vec::from(words.map(|word| vec![Step::Dial, Step::Raw(word.into())]));
    let mut conversations = samples::conversations();
    conversations.push(shard_calls());
    for (calls, version) in
        conversations.iter().flat_map(|it| [0, 11, 12].map(|version| (it, version)))
    {
        let mut script = vec![Step::Connect { version, wide: true, compressed: version == 12 }];
        for burst in calls.chunks(3) {
            script.extend(burst.iter().cloned().map(|(opcode, body)| Step::Call { opcode, body }));
            script.push(Step::Commit);
        }
        script.extend([Step::Wait { ms: 60_000 }, Step::ExpireAll]);
        scripts.push(script);
    }
    scripts
}
