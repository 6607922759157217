//! What each word says, in the shapes that ZooKeeper's tools parse.

use std::env::consts::{ARCH, OS};
use std::fmt::Display;

use super::figures::{self, Latency, VERSION};
use super::{Script, Topic};
use crate::config::Address;
use crate::shard::context::Core;
use crate::shard::link::Role;
use crate::shard::{Service, Shared};
use crate::state::{Caller, Identities};
use crate::wire::{Dialect, Read, Reader, features};

/// ZooKeeper's. We only keep the mask for the tools that read it back.
pub const TRACE_MASK_DEFAULT: i64 = 306;
pub const ENVIRONMENT: [(&str, &str); 3] =
    [("zookeeper.version", VERSION), ("os.name", OS), ("os.arch", ARCH)];
pub const NOT_SERVING: &str = "This ZooKeeper instance is not currently serving requests\n";
const CONFIG_PATH: &str = "/zookeeper/config";

fn lines<K: Display, V: Display>(
    separator: &str,
    pairs: impl IntoIterator<Item = (K, V)>,
) -> String {
    pairs.into_iter().map(|(key, value)| format!("{key}{separator}{value}\n")).collect()
}

impl Core {
    pub(super) fn script_for(&mut self, word: &str) -> Script {
        let (script, shared) = (Script::default(), &*self.shared);
        let (service, status) = (shared.service(), shared.status());
        let (here, all) = ([self.index], 0..shared.desks.len());
        match word {
            "ruok" => script.say("imok"),
            "isro" => script.say(match service {
                Service::None => "null",
                Service::ReadOnly => "ro",
                Service::Full(_) => "rw",
            }),
            "envi" => script.say("Environment:\n").say(lines("=", ENVIRONMENT)),
            "gtmk" | "stmk" => script.say(shared.trace_mask().to_string()),
            "apiv" => script.say(features::API_VERSION),
            "ftfl" => {
                script.say(lines("\t", features::FEATURES.map(|(name, on)| (name, u8::from(on)))))
            }
            "uptm" => script.say(shared.uptime_ms(self.now).to_string()),
            "lgif" => script.say(lines(
                "\t",
                [
                    ("first_log_idx", status.first_log_index),
                    ("first_log_term", status.first_log_term),
                    ("last_log_idx", status.last_log_index),
                    ("last_log_term", status.last_log_term),
                    ("last_committed_log_idx", status.applied_index),
                    ("leader_committed_log_idx", status.committed_index),
                    ("target_committed_log_idx", status.committed_index),
                    ("last_snapshot_idx", status.snapshot_index),
                ],
            )),

            _ if service == Service::None => script.say(NOT_SERVING),
            "srvr" => script.say(banner(service)).say(self.summary(service)),
            "stat" => {
                let clients =
                    script.say(banner(service)).say("Clients:\n").list(Topic::Clients, all);
                clients.say("\n").say(self.summary(service))
            }
            "mntr" => {
                let figures = shared.figures_at(self.now).into_iter();
                script.say(lines("\t", figures.map(|(key, figure)| (format!("zk_{key}"), figure))))
            }
            "conf" => script.say(self.configuration(service)),
            "dirs" => {
                let sizes =
                    [("datadir_size", status.snapshot_bytes), ("logdir_size", status.log_bytes)];
                script.say(lines(": ", sizes))
            }
            "cons" => script.list(Topic::ClientDetails, all).say("\n"),
            "crst" => script.list(Topic::ResetClients, all).say("Connection stats reset.\n"),
            "srst" => script.list(Topic::ResetCounters, all).say("Server stats reset.\n"),
            "wchs" => {
                let [watchers, paths, watches] = shared.watch_counts();
                script.say(format!(
                    "{watchers} connections watching {paths} paths\nTotal watches:{watches}\n"
                ))
            }
            "wchc" => script.list(Topic::WatchesBySession, all).say("\n"),
            "wchp" => script.list(Topic::WatchesByPath, all).say("\n"),
            "dump" => script
                .say(format!(
                    "SessionTracker dump:\nGlobal Sessions({}):\n",
                    self.version.counts().sessions
                ))
                .list(Topic::Sessions, here)
                .say("ephemeral nodes dump:\n")
                .list(Topic::OwnerCount, here)
                .list(Topic::Ephemerals, here)
                .say("Connections dump:\n")
                .list(Topic::ClientSessions, all),
            "hash" => script.say(format!("{:x}: {}\n", self.version.zxid(), self.version.digest())),
            "csnp" => {
                self.snapshot_wanted = true;
                script.say(status.applied_index.to_string())
            }
            _ => unreachable!("every known word has an answer"),
        }
    }

    /// The part that `srvr` and `stat` end with.
    fn summary(&self, service: Service) -> String {
        let shared = &self.shared;
        let Latency { min_ms, mean_ms, max_ms } = shared.latency();
        let mut fields = vec![
            ("Latency min/avg/max", format!("{min_ms}/{mean_ms}/{max_ms}")),
            ("Received", shared.total(|counters| &counters.packets_received).to_string()),
            ("Sent", shared.total(|counters| &counters.packets_sent).to_string()),
            ("Connections", shared.total(|counters| &counters.connections).to_string()),
            ("Outstanding", shared.total(|counters| &counters.outstanding).to_string()),
            ("Zxid", format!("{:#x}", self.version.zxid())),
            ("Mode", figures::mode(service).into()),
            ("Node count", figures::node_count(self.counters()).to_string()),
        ];
        if service == Service::Full(Role::Leader) {
            let [last, least, most] = figures::proposal_sizes(&shared.status());
            fields.push(("Proposal sizes last/min/max", format!("{last}/{least}/{most}")));
        }
        lines(": ", fields)
    }

    fn configuration(&self, service: Service) -> String {
        let own = lines("=", self.shared.settings());
        let peer_port = port(self.shared.config.peer_address());
        if service == Service::Full(Role::Standalone) {
            return own;
        }
        // These three mean nothing to Raft, and show the values that ZooKeeper's examples have.
        let ensemble = [
            ("initLimit", 10),
            ("syncLimit", 5),
            ("electionAlg", 3),
            ("electionPort", peer_port),
            ("quorumPort", peer_port),
            ("peerType", i32::from(service == Service::Full(Role::Observer))),
        ];
        format!("{own}{}membership: \n{}", lines("=", ensemble), self.membership())
    }

    fn membership(&self) -> String {
        let mut identities = Identities::default();
        identities.add_super();
        let (dialect, server) = (Dialect::ZooKeeper, self.shared.facts());
        let caller = Caller { session: 0, identities: &identities, dialect, server };
        let (read, mut reply) =
            (Read::GetData { path: CONFIG_PATH.into(), watch: false }, Vec::new());
        self.version.read(&read, caller, &mut reply, |_, _| ());
        Reader::new(&reply).text().unwrap_or_default().into_owned()
    }
}

impl Shared {
    /// The lines of `conf` that a lone node has too.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let (config, status) = (&self.config, self.status());
        let log_dir = config.log_dir.as_ref().unwrap_or(&config.data_dir);
        let clients = &config.clients;
        // ZooKeeper's default session timeouts start at two ticks.
        let tick_ms = clients.min_session_timeout_ms / 2;
        let own: [(_, &dyn Display); _] = [
            ("clientPort", &config.client_address().port()),
            ("secureClientPort", &port(config.listen.secure_client.clone())),
            ("dataDir", &config.data_dir.display()),
            ("dataDirSize", &status.snapshot_bytes),
            ("dataLogDir", &log_dir.display()),
            ("dataLogSize", &status.log_bytes),
            ("tickTime", &tick_ms),
            ("maxClientCnxns", &clients.connections_per_address),
            ("minSessionTimeout", &clients.min_session_timeout_ms),
            ("maxSessionTimeout", &clients.max_session_timeout_ms),
            ("clientPortListenBacklog", &-1),
            ("serverId", &config.id),
        ];
        own.map(|(key, value)| (key, value.to_string())).into()
    }
}

fn port(address: Option<Address>) -> i32 {
    address.map_or(-1, |address| address.port().into())
}

fn banner(service: Service) -> String {
    let read_only = service == Service::ReadOnly;
    let note = if read_only { "READ-ONLY mode; serving only read-only clients\n" } else { "" };
    format!("Zookeeper version: {VERSION}\n{note}")
}
