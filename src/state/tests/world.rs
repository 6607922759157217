//! Two replicas and some named connections, driven by lines of text.
//!
//! | Line | Effect |
//! |---|---|
//! | `a: connect [clickhouse] [ip=ADDRESS] [id=N] [seen=ZXID]` | opens a session |
//! | `b: resume a [password=TEXT] [seen=ZXID]` | takes `a`'s session to a new connection |
//! | `a: auth digest USER:PASSWORD`, `auth sasl NAME`, `auth x509 NAME`, `auth super` | |
//! | `a: expire` | the leader expires the session as this connection knew it |
//! | `a: REQUEST` | see [`super::requests`] |
//! | `clock MS` | moves the time on from 0 |
//! | `due`, `reap PATH` | lists the nodes to reap; reaps one |
//! | `config TEXT` | sets the member list |
//! | `counts` | shows the zxid and the counts |

use std::collections::BTreeMap;

use super::requests::{self, Options};
use super::{blocks, load, replies};
use crate::limits::REPLY_BYTES_MAX;
use crate::state::*;
use crate::wire::{Dialect, Read, Request, perm};

const SERVER: ServerFacts =
    ServerFacts { availability_zone: Some("north"), request_bytes_max: 16 << 20 };

#[derive(Clone)]
struct Connection {
    session: SessionId,
    generation: u32,
    identities: Identities,
    dialect: Dialect,
}

pub(super) struct World {
    /// Is changed in place, and makes the replies.
    pub(super) state: State,
    /// Gets each command through its encoding, while an older version is held.
    replica: State,
    time_ms: i64,
    connections: BTreeMap<String, Connection>,
    output: Vec<String>,
}

impl World {
    pub(super) fn new() -> Self {
        let (state, replica) = (State::new(), State::new());
        Self { state, replica, time_ms: 0, connections: BTreeMap::new(), output: Vec::new() }
    }

    pub(super) fn run(&mut self, line: &str) -> Vec<String> {
        let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
        match first {
            "clock" => self.time_ms += rest.parse::<i64>().unwrap(),
            "counts" => self.say(format!("zxid {} {:?}", self.state.zxid(), self.state.counts())),
            "due" => self.say(format!("{:?}", Vec::from_iter(self.state.reapable(self.time_ms)))),
            "reap" => drop(self.apply(Command::Reap { path: rest })),
            "config" => {
                let mut changes = Changes::default();
                self.state.set_config(self.time_ms, rest, &mut changes);
                self.replica.set_config(self.time_ms, rest, &mut Changes::default());
                self.report(&changes);
            }
            name => self.client(name.strip_suffix(':').expect("a command or a name"), rest),
        }
        std::mem::take(&mut self.output)
    }

    /// The replicas agree, and rebuilding one from scratch gives what it has kept up to date.
    pub(super) fn assert_consistent(&self) {
        let saved = blocks(&self.state);
        let loaded = load(&saved).unwrap();
        for other in [&self.replica, &loaded] {
            assert_eq!(blocks(other), saved);
            assert_eq!(derived(other), derived(&self.state));
        }
    }

    fn client(&mut self, name: &str, line: &str) {
        let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
        match verb {
            "connect" => self.connect(name, None, Options(rest)),
            "resume" => self.connect(name, rest.split(' ').next(), Options(rest)),
            "auth" => {
                let identities = &mut self.connections.get_mut(name).unwrap().identities;
                match rest.split_once(' ') {
                    Some(("digest", secret)) => {
                        identities.add_digest(&digest_id(secret.as_bytes())).unwrap();
                    }
                    Some(("sasl", user)) => identities.add_sasl(user).unwrap(),
                    Some(("x509", subject)) => identities.add_x509(subject).unwrap(),
                    None if rest == "super" => identities.add_super(),
                    _ => panic!("no such scheme: {rest}"),
                }
            }
            "expire" => {
                let Connection { session, generation, .. } = self.connections[name];
                self.apply(Command::Expire { session, generation });
            }
            _ => self.request(&self.connections[name].clone(), line),
        }
    }

    fn connect(&mut self, name: &str, resumed: Option<&str>, options: Options) {
        let fresh = options.number("id", 101 + self.connections.len() as i64);
        let session = resumed.map_or(fresh, |other| self.connections[other].session);
        let password_hash = hash_password(options.get("password").unwrap_or("secret").as_bytes());
        let (timeout_ms, last_zxid_seen) = (30_000, options.number("seen", 0));
        let (outcome, _) = self.apply(match resumed {
            None => Command::Open { session, password_hash, timeout_ms, last_zxid_seen },
            Some(_) => Command::Resume { session, password_hash, timeout_ms, last_zxid_seen },
        });
        let Outcome::Connected { generation } = outcome else {
            return self.say(format!("{outcome:?}"));
        };
        let mut identities = Identities::default();
        identities.add_ip(options.get("ip").unwrap_or("127.0.0.1").parse().unwrap());
        let dialect =
            if options.has("clickhouse") { Dialect::ClickHouse } else { Dialect::ZooKeeper };
        let connection = Connection { session, generation, identities, dialect };
        self.connections.insert(name.to_owned(), connection);
    }

    /// Whether the state takes this write of that connection for a lengthy one.
    pub fn is_lengthy(&self, name: &str, line: &str) -> bool {
        let Connection { session, generation, dialect, .. } = self.connections[name];
        let (opcode, ref body) = requests::encode(line);
        let identities = &[];
        self.state.is_lengthy(&Command::Request {
            session,
            generation,
            identities,
            dialect,
            opcode,
            body,
        })
    }

    fn request(&mut self, connection: &Connection, line: &str) {
        let Connection { session, generation, ref identities, dialect } = *connection;
        let (opcode, body) = &requests::encode(line);
        let (outcome, reply) = match Request::parse(*opcode, body, dialect) {
            Ok(Request::Read(read)) => {
                let caller = Caller { session, identities, dialect, server: SERVER };
                let mut reply = Vec::new();
                let error = self.state.read(&read, caller, &mut reply, |kind, path| {
                    self.output.push(format!("watch {kind:?} {path}"));
                });
                assert_eq!(read_in_slices(&self.state, &read, caller), reply, "{line}");
                (Outcome::Replied(error), reply)
            }
            _ => {
                let (identities, opcode) = (identities.as_bytes(), *opcode);
                self.apply(Command::Request {
                    session,
                    generation,
                    identities,
                    dialect,
                    opcode,
                    body,
                })
            }
        };
        match outcome {
            Outcome::Replied(error) => {
                self.output.extend(replies::describe(*opcode, error, &reply))
            }
            other => self.say(format!("{other:?}")),
        }
    }

    fn apply(&mut self, command: Command) -> (Outcome, Vec<u8>) {
        const EARLIER_REPLY: &[u8] = b"earlier";
        let (mut reply, mut changes) = (EARLIER_REPLY.to_vec(), Changes::default());
        let outcome = self.state.apply(self.time_ms, &command, Some(&mut reply), &mut changes);
        self.report(&changes);

        let mut entry = Vec::new();
        command.encode(&mut entry);
        let _held = self.replica.clone();
        let replayed = Command::decode_all(&entry)
            .map(|command| self.replica.apply(self.time_ms, &command.unwrap(), None, &mut changes));
        assert_eq!(Vec::from_iter(replayed), [outcome]);
        (outcome, reply.strip_prefix(EARLIER_REPLY).unwrap().to_vec())
    }

    fn report(&mut self, changes: &Changes) {
        for change in changes.iter(0..changes.len()) {
            self.say(match change {
                Change::Node { zxid, kind, path, acl } => {
                    assert_eq!(zxid, self.state.zxid());
                    let denied =
                        |(_, c): &(_, &Connection)| !acl.permits(&c.identities, perm::READ);
                    let hidden = self.connections.iter().filter(denied);
                    let note = hidden.map(|(name, _)| format!(", hidden from {name}"));
                    format!("event {kind:?} {path}{}", note.collect::<String>())
                }
                Change::SessionConnected { session, generation, .. } => {
                    format!("session {session} generation {generation}")
                }
                Change::SessionEnded { session } => format!("session {session} ended"),
                Change::QuotaExceeded { breach, .. } => format!("log {breach}"),
            });
        }
    }

    fn say(&mut self, line: String) {
        self.output.push(line);
    }
}

/// What snapshots do not store: subtree totals and the indexes.
fn derived(state: &State) -> String {
    let tree = state.store.tree();
    let totals = tree::descendants("/", tree.root()).map(|(_, node)| node.totals());
    let under_quota = tree::descendants("/", tree.root())
        .map(|(path, _)| path)
        .filter(|path| state.store.quota_over(path).is_some());
    let under_quota = Vec::from_iter(under_quota);
    let ephemerals = state.sessions().flat_map(|(id, _)| state.ephemerals(id));
    let paths = Vec::from_iter(ephemerals.chain(state.reapable(i64::MAX)));
    format!(
        "{:?} {:?} {paths:?} {under_quota:?} {}",
        state.counts(),
        Vec::from_iter(totals),
        state.store.acls().len()
    )
}

/// The body of the reply, made in the smallest steps that there are.
fn read_in_slices(state: &State, read: &Read, caller: Caller) -> Vec<u8> {
    let mut body = Vec::new();
    if let Ok(Some(mut long)) = state.read_within(read, caller, &mut body, 1, |_, _| ()) {
        let bytes = std::iter::repeat_with(|| long.measure(1, REPLY_BYTES_MAX)).flatten().next();
        if bytes <= Some(REPLY_BYTES_MAX) {
            while !long.write(&mut body, 1) {}
            assert_eq!(Some(body.len()), bytes);
        }
    }
    body
}
