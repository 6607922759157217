//! What must hold between and within the keys. Nothing here looks at the machine.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::{Address, Auth, ClientAuth, Clients, Cluster, Config, Cores, Error, Storage, require};
use crate::limits::REQUEST_BYTES_MAX;

const HEARTBEATS_PER_ELECTION_MIN: u64 = 3;
const SHA1_BYTES: usize = 20;

impl Config {
    /// Returns the first inconsistency.
    pub fn validate(&self) -> Result<(), Error> {
        let folders = [("data_dir", Some(&self.data_dir)), ("log_dir", self.log_dir.as_ref())];
        for (key, folder) in folders {
            let is_empty = folder.is_some_and(|folder| folder.as_os_str().is_empty());
            require!(!is_empty, "{key} is empty; name a folder, or remove the key");
        }
        self.validate_members()?;
        self.validate_member_addresses()?;
        self.validate_listeners()?;
        self.validate_tls()?;
        self.cluster.validate()?;
        self.cores.validate()?;
        self.storage.validate()?;
        self.clients.validate()?;
        self.auth.validate()
    }

    fn validate_members(&self) -> Result<(), Error> {
        require!(
            !self.passive || self.peer_address().is_some(),
            "a passive node waits to be added through its peer port; set listen.peer"
        );
        if self.members.is_empty() {
            return Ok(());
        }
        let ids: Vec<u32> = self.members.iter().map(|member| member.id).collect();
        require_distinct("id", &ids, "[[members]]")?;
        require!(
            self.passive || ids.contains(&self.id),
            "id is {}, but the members are {ids:?}; set id, at the top of the file, to this \
             node's own number, or add a [[members]] entry for it",
            self.id
        );
        require!(
            self.members.iter().any(|member| !member.watcher),
            "every member is a watcher, so none can vote; remove `watcher = true` from one or more"
        );
        require!(
            self.members.iter().any(|member| !member.watcher && member.priority > 0),
            "every voter has priority 0, so none may lead; raise the priority of one or more"
        );
        Ok(())
    }

    fn validate_member_addresses(&self) -> Result<(), Error> {
        let mut users = HashMap::new();
        for member in &self.members {
            let (id, peer) = (member.id, &member.peer);
            require!(
                !peer.is_wildcard() && peer.port() != 0,
                "nobody can connect to {peer}, the peer address of member {id}; give the address \
                 at which the others reach it, and use listen.peer to listen on another"
            );
            // Members on different hosts may each spell their own client port the same way.
            let is_per_host = |client: &Address| {
                client.is_wildcard() || (client.is_loopback() && !peer.is_loopback())
            };
            let client = member.client.as_ref().filter(|client| !is_per_host(client));
            for (kind, address) in [("peer", Some(peer)), ("client", client)] {
                let Some(address) = address else { continue };
                if let Some((first_kind, first_id)) = users.insert(address, (kind, id)) {
                    return Err(Error::Invalid(format!(
                        "{address} is both the {first_kind} address of member {first_id} and the \
                         {kind} address of member {id}; give each its own host or port"
                    )));
                }
            }
        }
        Ok(())
    }

    fn validate_listeners(&self) -> Result<(), Error> {
        let listeners = [
            ("client", Some(self.client_address())),
            ("secure_client", self.listen.secure_client.clone()),
            ("peer", self.peer_address()),
            ("admin", self.listen.admin.clone()),
            ("metrics", self.listen.metrics.clone()),
        ];
        let listeners: Vec<_> =
            listeners.into_iter().filter_map(|(name, address)| Some((name, address?))).collect();
        for (index, (name, address)) in listeners.iter().enumerate() {
            require!(
                address.port() != 0 || ["admin", "metrics"].contains(name),
                "nobody could find the {name} address {address}; choose a port other than 0"
            );
            for (earlier_name, earlier) in &listeners[..index] {
                require!(
                    !address.overlaps(earlier),
                    "the {earlier_name} address {earlier} and the {name} address {address} use \
                     the same port; give each its own"
                );
            }
        }
        Ok(())
    }

    fn validate_tls(&self) -> Result<(), Error> {
        let has_port = self.listen.secure_client.is_some();
        require!(
            !has_port || self.tls.is_some(),
            "listen.secure_client needs a certificate; add a [tls] table with certificate and key"
        );
        require!(
            has_port || self.tls.is_none(),
            "no port uses the [tls] table; set listen.secure_client, or remove the table"
        );
        let verifying = self.tls.as_ref().filter(|tls| tls.client_auth != ClientAuth::None);
        require!(
            verifying.is_none_or(|tls| tls.ca.is_some()),
            "clients' certificates cannot be checked without tls.ca; set it, or set \
             tls.client_auth = \"none\""
        );
        require!(
            self.auth.super_x509.is_none() || verifying.is_some(),
            "auth.super_x509 needs clients' certificates; add a [tls] table whose client_auth is \
             \"need\" or \"want\""
        );
        Ok(())
    }
}

impl Cluster {
    fn validate(&self) -> Result<(), Error> {
        in_range("cluster.heartbeat_ms", self.heartbeat_ms, 1..=60_000)?;
        in_range("cluster.election_timeout_ms", self.election_timeout_ms, 10..=600_000)?;
        let least = HEARTBEATS_PER_ELECTION_MIN * self.heartbeat_ms;
        require!(
            self.election_timeout_ms >= least,
            "cluster.election_timeout_ms is {}, so one late heartbeat could start an election; \
             raise it to {least} or more, or lower cluster.heartbeat_ms",
            self.election_timeout_ms
        );
        Ok(())
    }
}

impl Cores {
    fn validate(&self) -> Result<(), Error> {
        let tuned: Vec<usize> = self.tune.iter().map(|tuning| tuning.cpu).collect();
        require_distinct("CPU", &tuned, "[[cores.tune]]")?;
        if let Some(cpus) = &self.cpus {
            require!(!cpus.is_empty(), "cores.cpus is empty; list a CPU, or remove the key");
            require_distinct("CPU", cpus, "cores.cpus")?;
            for (key, cpu) in self.singled_out() {
                require!(
                    cpus.contains(&cpu),
                    "{key} names CPU {cpu}, which is not in cores.cpus; add it there, or choose \
                     one of {cpus:?}"
                );
            }
        }
        let shared = self.shared_tuning();
        let own = self.tune.iter().map(|tuning| ("cores.tune", tuning));
        for (table, tuning) in own.chain([("cores", &shared)]) {
            let ranges = [
                ("time_slice_us", tuning.time_slice_us, 50..=100_000),
                ("spin_us", tuning.spin_us, 0..=1_000_000),
                // io_uring's own limit.
                ("ring_depth", tuning.ring_depth.map(|depth| depth as u64), 16..=32_768),
            ];
            for (key, value, range) in ranges {
                value.map_or(Ok(()), |value| in_range(&format!("{table}.{key}"), value, range))?;
            }
        }
        Ok(())
    }
}

impl Storage {
    fn validate(&self) -> Result<(), Error> {
        in_range("storage.segment_mib", self.segment_mib, 1..=1024)?;
        in_range("storage.snapshot_log_mib", self.snapshot_log_mib, 1..=1 << 20)?;
        in_range("storage.snapshots_kept", self.snapshots_kept, 1..=1000)
    }
}

impl Clients {
    fn validate(&self) -> Result<(), Error> {
        let (min, max) = (self.min_session_timeout_ms, self.max_session_timeout_ms);
        // The handshake carries a timeout as an i32.
        let timeouts = 1..=i32::MAX.unsigned_abs();
        in_range("clients.min_session_timeout_ms", min, timeouts.clone())?;
        in_range("clients.max_session_timeout_ms", max, timeouts)?;
        require!(
            min <= max,
            "clients.min_session_timeout_ms ({min}) is above clients.max_session_timeout_ms \
             ({max}); lower the first or raise the second"
        );
        for (key, bytes) in [
            ("clients.request_bytes_max", self.request_bytes_max),
            ("clients.clickhouse_request_bytes_max", self.clickhouse_request_bytes_max),
        ] {
            in_range(key, bytes, 1024..=REQUEST_BYTES_MAX)?;
        }
        for (key, limit) in [
            ("clients.connections_max", self.connections_max),
            ("clients.memory_mib", self.memory_mib),
        ] {
            limit.map_or(Ok(()), |limit| in_range(key, limit, 1..=1 << 30))?;
        }
        for word in &self.words {
            require!(
                word == "*" || (word.len() == 4 && word.bytes().all(|b| b.is_ascii_lowercase())),
                "{word:?} in clients.words is not a four-letter word; list each on its own, as in \
                 [\"cons\", \"wchc\"], or allow all with [\"*\"]"
            );
        }
        Ok(())
    }
}

impl Auth {
    fn validate(&self) -> Result<(), Error> {
        if let Some(digest) = &self.super_digest {
            let hash = digest.expose().split_once(':').and_then(|id| BASE64.decode(id.1).ok());
            require!(
                hash.is_some_and(|hash| hash.len() == SHA1_BYTES),
                "auth.super_digest must be USER:HASH, not a password; make the hash with: \
                 printf %s USER:PASSWORD | openssl sha1 -binary | base64"
            );
        }
        if let Some(name) = &self.super_sasl {
            require!(
                self.sasl_users.contains_key(name),
                "auth.super_sasl is {name:?}, who cannot log in; add that user to auth.sasl_users"
            );
        }
        for (name, password) in &self.sasl_users {
            require!(
                !password.expose().is_empty(),
                "{name:?} in auth.sasl_users has an empty password; set one, or remove the user"
            );
        }
        Ok(())
    }
}

fn in_range<T>(key: &str, value: T, range: RangeInclusive<T>) -> Result<(), Error>
where
    T: PartialOrd + Display,
{
    let (least, most) = (range.start(), range.end());
    require!(range.contains(&value), "{key} is {value}; set it between {least} and {most}");
    Ok(())
}

fn require_distinct<T>(what: &str, values: &[T], place: &str) -> Result<(), Error>
where
    T: Eq + std::hash::Hash + Display,
{
    let mut seen = HashSet::new();
    for value in values {
        require!(seen.insert(value), "{what} {value} is twice in {place}; change or remove one");
    }
    Ok(())
}
