//! Holds many pinging sessions in the real shard and state, on sockets that exist only in memory.
//!
//! `cargo bench --bench sessions -- [COUNT]`. The figures leave out what a real server adds: a task
//! and a socket for each connection, the log, and the leader's timers.

mod support;

use std::fs;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ringkeeper::config::Config;
use ringkeeper::limits::REPORT_INTERVAL_MS;
use ringkeeper::shard::link::{Role, Step, ToShard, Update};
use ringkeeper::shard::{Appetite, Key, Shard, Shared};
use ringkeeper::state::{Changes, Command, State};
use ringkeeper::wire::{OpCode, PING_XID, Put};

const SESSIONS_DEFAULT: usize = 300_000;
const TIMEOUT_MS: u64 = 30_000;
/// A client pings three times per timeout.
const TICKS_PER_PING: usize = (TIMEOUT_MS / 3 / REPORT_INTERVAL_MS) as usize;
const PINGS_PER_SESSION: usize = 6;
/// As many as the Raft core applies before it publishes a version.
const BATCH_COMMANDS: usize = 2048;

/// The longest call so far.
#[derive(Default)]
struct Pause(Duration, &'static str);

impl Pause {
    fn time<T>(&mut self, name: &'static str, call: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = call();
        let took = start.elapsed();
        if took > self.0 {
            *self = Self(took, name);
        }
        result
    }
}

/// A shard, with a Raft core that commits at once and clients that read everything.
struct Node {
    shard: Shard,
    state: State,
    now: Instant,
    pause: Pause,
    /// Sends that reached a socket, and sockets that the shard has closed.
    sent: usize,
    closed: usize,
}

impl Node {
    fn new(sessions: usize) -> Self {
        let mut shared = Shared::new(&Config::default(), 1).unwrap();
        // These sockets take no files.
        Arc::get_mut(&mut shared).unwrap().capacity.connections = sessions;
        let (state, now) = (State::new(), Instant::now());
        let mut shard = Shard::new(0, shared, now);
        shard.handle_message(now, ToShard::Reset(state.clone()));
        shard.handle_message(now, ToShard::Serving(Some(Role::Standalone)));
        Self { shard, state, now, pause: Pause::default(), sent: 0, closed: 0 }
    }

    fn accept(&mut self) -> Key {
        let peer = SocketAddr::from(([127, 0, 0, 1], 50_000));
        self.pause.time("accept", || self.shard.handle_accepted(self.now, peer, false)).unwrap()
    }

    fn receive(&mut self, key: Key, frame: &[u8]) {
        self.pause.time("read", || self.shard.handle_bytes(key, self.now, frame));
        self.serve(key);
    }

    fn serve(&mut self, key: Key) {
        self.pause.time("write or close", || {
            while let count @ 1.. = self.shard.poll_transmit(key, self.now).len() {
                self.shard.handle_sent(key, count);
                self.sent += 1;
            }
            if self.shard.appetite(key) == Appetite::Finished {
                self.shard.handle_gone(key);
                self.closed += 1;
            }
        });
    }

    /// Applies the leader's own commands and then the shard's.
    fn commit(&mut self, leaders: &[Command]) {
        let (mut changes, mut steps, mut replies) = (Changes::default(), Vec::new(), Vec::new());
        let proposals: Vec<_> = std::iter::from_fn(|| self.shard.poll_proposal()).collect();
        self.pause.time("apply a batch", || {
            for command in leaders {
                self.state.apply(0, command, None, &mut changes);
            }
            for command in proposals.iter().flat_map(|it| Command::decode_all(&it.commands)) {
                let start = replies.len();
                let outcome =
                    self.state.apply(0, &command.unwrap(), Some(&mut replies), &mut changes);
                let (zxid, reply) = (self.state.zxid(), start..replies.len());
                steps.push((changes.len(), Step::Outcome { outcome, zxid, reply }));
            }
        });
        let update = Update { changes: changes.into(), steps, replies, state: self.state.clone() };
        self.tell("update", ToShard::Applied(update));
    }

    fn tick(&mut self) {
        self.now += Duration::from_millis(REPORT_INTERVAL_MS);
        while self.shard.poll_deadline().is_some_and(|deadline| deadline <= self.now) {
            self.pause.time("timer", || self.shard.handle_time(self.now));
            if self.pause.time("report", || self.shard.poll_report()).is_some() {
                self.tell("renewal", ToShard::Renewed { refused: Vec::new() });
            }
        }
    }

    fn tell(&mut self, name: &'static str, message: ToShard) {
        self.pause.time(name, || self.shard.handle_message(self.now, message));
        loop {
            for key in self.shard.poll_woken().collect::<Vec<_>>() {
                self.serve(key);
            }
            if !self.shard.has_chores() {
                return;
            }
            self.pause.time("chores", || self.shard.do_chores());
        }
    }

    /// Prints a row of the table.
    fn phase(&mut self, name: &str, count: usize, run: impl FnOnce(&mut Self)) {
        let before = cpu_time();
        run(self);
        let each_us = (cpu_time() - before).as_secs_f64() * 1e6 / count as f64;
        let Pause(longest, call) = std::mem::take(&mut self.pause);
        println!("| {name} | {count} | {each_us:.2} | {longest:.2?} ({call}) |");
    }
}

fn first_number(text: &str) -> u64 {
    text.split_whitespace().next().unwrap().parse().unwrap()
}

fn cpu_time() -> Duration {
    Duration::from_nanos(first_number(&fs::read_to_string("/proc/self/schedstat").unwrap()))
}

fn resident_bytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    first_number(status.split_once("VmRSS:").unwrap().1) << 10
}

fn frame(payload: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    frame.put_bytes(payload);
    frame
}

fn handshake() -> Vec<u8> {
    let mut hello = Vec::new();
    hello.put_i32(0);
    hello.put_i64(0);
    hello.put_i32(TIMEOUT_MS as i32);
    hello.put_i64(0);
    hello.put_bytes(&[0; 16]);
    frame(&hello)
}

fn main() {
    let count = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(SESSIONS_DEFAULT);
    let (mut node, mut keys) = (Node::new(count), Vec::with_capacity(count));
    let empty_bytes = resident_bytes();
    println!("| Phase | Count | CPU for each, µs | Longest call |\n|---|--:|--:|---|");

    node.phase("A storm of opens", count, |node| {
        let hello = handshake();
        while keys.len() < count {
            for _ in 0..BATCH_COMMANDS.min(count - keys.len()) {
                let key = node.accept();
                node.receive(key, &hello);
                keys.push(key);
            }
            node.commit(&[]);
        }
    });
    node.phase("Pings", PINGS_PER_SESSION * count, |node| {
        let ping = frame(&support::request(PING_XID as i32, OpCode::Ping.code(), &[]));
        for _ in 0..PINGS_PER_SESSION {
            for pinging in keys.chunks(count.div_ceil(TICKS_PER_PING)) {
                pinging.iter().for_each(|key| node.receive(*key, &ping));
                node.tick();
            }
        }
        // The last replies may wait for their leases.
        node.tick();
    });
    assert_eq!((node.sent, node.closed), ((1 + PINGS_PER_SESSION) * count, 0));
    let each_bytes = (resident_bytes() - empty_bytes) / count as u64;

    node.phase("An ephemeral each", count, |node| {
        for batch in keys.chunks(BATCH_COMMANDS) {
            for key in batch {
                let body = support::create(&format!("/member-{}", key.slot()), b"", true);
                node.receive(*key, &frame(&support::request(1, OpCode::Create.code(), &body)));
            }
            node.commit(&[]);
        }
    });
    assert_eq!(node.state.counts().ephemerals, count as u64);

    let sessions = node.state.sessions();
    let expiries: Vec<_> = sessions
        .map(|(session, held)| Command::Expire { session, generation: held.generation })
        .collect();
    node.phase("Mass expiry", count, |node| {
        expiries.chunks(BATCH_COMMANDS).for_each(|batch| node.commit(batch));
    });
    assert_eq!((node.state.counts().ephemerals, node.closed), (0, count));
    println!("\nResident memory for an idle connection with its session: {each_bytes} bytes");
}
