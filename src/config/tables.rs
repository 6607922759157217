//! The tables of the config file, with their defaults. `docs/configuration.md` explains each key.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Address, Secret};
use crate::limits::{CLICKHOUSE_REQUEST_BYTES_DEFAULT, REQUEST_BYTES_DEFAULT};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub id: u32,
    pub data_dir: PathBuf,
    pub log_dir: Option<PathBuf>,
    /// Found no cluster, and wait to be added to one.
    pub passive: bool,
    pub listen: Listen,
    /// Used only to form or find the cluster. Empty for a cluster of one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Member>,
    pub cluster: Cluster,
    pub cores: Cores,
    pub storage: Storage,
    pub clients: Clients,
    pub auth: Auth,
    pub admin: Admin,
    pub tls: Option<Tls>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            id: 1,
            data_dir: "data".into(),
            log_dir: None,
            passive: false,
            listen: Listen::default(),
            members: Vec::new(),
            cluster: Cluster::default(),
            cores: Cores::default(),
            storage: Storage::default(),
            clients: Clients::default(),
            auth: Auth::default(),
            admin: Admin::default(),
            tls: None,
        }
    }
}

/// Addresses as the file names them. `Config::client_address` and its kin add the defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listen {
    pub client: Option<Address>,
    pub secure_client: Option<Address>,
    pub peer: Option<Address>,
    pub admin: Option<Address>,
    pub metrics: Option<Address>,
    /// Other defaults for `admin` and `metrics`, which only a zoo.cfg can set.
    #[serde(skip)]
    pub admin_if_free: Option<Address>,
    #[serde(skip)]
    pub metrics_if_free: Option<Address>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Member {
    pub id: u32,
    pub peer: Address,
    pub client: Option<Address>,
    pub zone: Option<String>,
    #[serde(default = "Member::default_priority")]
    pub priority: u32,
    /// Replicates and serves clients, but never votes.
    #[serde(default)]
    pub watcher: bool,
}

impl Member {
    pub fn voter(id: u32, peer: Address) -> Self {
        let priority = Self::default_priority();
        Self { id, peer, client: None, zone: None, priority, watcher: false }
    }

    fn default_priority() -> u32 {
        1
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    pub secret_file: Option<PathBuf>,
    pub heartbeat_ms: u64,
    pub election_timeout_ms: u64,
    /// Where a new cluster keeps its leader.
    pub preferred_zone: Option<String>,
    pub tls: Option<PeerTls>,
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            secret_file: None,
            heartbeat_ms: 50,
            election_timeout_ms: 300,
            preferred_zone: None,
            tls: None,
        }
    }
}

/// PEM files or Java key stores for mutual TLS between peers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PeerTls {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub ca: PathBuf,
    pub key_password: Option<Secret>,
    pub ca_password: Option<Secret>,
}

/// What is left out here is fitted to the machine by [`super::cores::plan`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cores {
    pub cpus: Option<Vec<usize>>,
    pub raft: Option<usize>,
    pub dedicated_raft: Option<bool>,
    pub time_slice_us: Option<u64>,
    pub spin_us: Option<u64>,
    pub ring_depth: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tune: Vec<CoreTuning>,
}

/// Overrides the tuning keys of [`Cores`] for one CPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CoreTuning {
    pub cpu: usize,
    pub time_slice_us: Option<u64>,
    pub spin_us: Option<u64>,
    pub ring_depth: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Storage {
    pub segment_mib: u64,
    pub compress: bool,
    /// The least log between two snapshots.
    pub snapshot_log_mib: u64,
    pub snapshots_kept: usize,
}

impl Default for Storage {
    fn default() -> Self {
        Self { segment_mib: 64, compress: false, snapshot_log_mib: 256, snapshots_kept: 2 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Clients {
    pub min_session_timeout_ms: u32,
    pub max_session_timeout_ms: u32,
    pub request_bytes_max: usize,
    pub clickhouse_request_bytes_max: usize,
    /// 0 is no limit.
    pub connections_per_address: usize,
    /// The limit on open files also applies.
    pub connections_max: Option<usize>,
    /// For znodes, sessions and watches. By default, most of what the process may use.
    pub memory_mib: Option<usize>,
    /// Without a quorum, serve reads to the clients that ask for that.
    pub read_only: bool,
    /// Accept ZooKeeper's `reconfig` request.
    pub reconfig: bool,
    /// Four-letter words to allow besides the safe ones, or `"*"`.
    pub words: Vec<String>,
}

impl Default for Clients {
    fn default() -> Self {
        Self {
            min_session_timeout_ms: 4_000,
            max_session_timeout_ms: 100_000,
            request_bytes_max: REQUEST_BYTES_DEFAULT,
            clickhouse_request_bytes_max: CLICKHOUSE_REQUEST_BYTES_DEFAULT,
            connections_per_address: 0,
            connections_max: None,
            memory_mib: None,
            read_only: false,
            reconfig: false,
            words: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    pub required: bool,
    /// `user:BASE64`, as in a digest ACL.
    pub super_digest: Option<Secret>,
    /// Holds `user:password`, from which `super_digest` is made.
    pub super_login_file: Option<PathBuf>,
    pub super_x509: Option<String>,
    pub super_sasl: Option<String>,
    /// Passwords by user name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sasl_users: BTreeMap<String, Secret>,
}

/// Files that each hold one token for the admin port.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    pub token_file: Option<PathBuf>,
    pub operator_token_file: Option<PathBuf>,
    pub viewer_token_file: Option<PathBuf>,
}

/// PEM files or Java key stores for the secure client port.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Present unless `client_auth` is `None`.
    pub ca: Option<PathBuf>,
    /// For `certificate` and `key`, if they are a key store.
    pub key_password: Option<Secret>,
    pub ca_password: Option<Secret>,
    #[serde(default)]
    pub client_auth: ClientAuth,
}

/// Whether a TLS client has to show a certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClientAuth {
    #[default]
    Need,
    Want,
    None,
}
