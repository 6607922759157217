//! `ringkeeper cluster`: the admin port's topology actions.

mod table;

use std::io::{self, Write};

use clap::{Args, Subcommand};
use ureq::http::Method;

use super::Result;
use super::remote::Target;
use crate::config::Address;
use crate::topology::{Name, Topology};

const NODE: &str = "/admin/cluster/node";
const PREFERRED_ZONE: &str = "/admin/cluster/preferred-zone";
const QUORUMS: &str = "/admin/cluster/quorums";

const EXAMPLES: &str = "\
Examples:
  ringkeeper cluster status --config node.toml
  ringkeeper cluster add 10.0.0.4:2888 --zone b
  ringkeeper cluster set D --priority 0
  ringkeeper cluster reelect 2 --admin 10.0.0.1:8080 --token-file operator.token

A NODE is an id or a tag. Any node of the cluster may be asked.";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Cluster {
    #[command(subcommand)]
    action: Action,

    /// Print the resulting topology as JSON
    #[arg(long, global = true)]
    json: bool,

    #[command(flatten)]
    target: Target,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Show the nodes, and which failures the cluster survives
    Status,
    /// Add a running, passive node. It votes once it has caught up
    Add {
        /// The new node's peer address, as HOST:PORT
        peer: Address,
        /// Let it replicate and serve clients, but never vote
        #[arg(long)]
        watcher: bool,
        #[command(flatten)]
        traits: Traits,
    },
    /// Take a node out of the cluster; it turns passive
    Remove { node: Name },
    /// Give a watcher a vote, once it has caught up
    Promote { node: Name },
    /// Make a voter a watcher
    Demote { node: Name },
    /// Move leadership to this node, or to any other
    Reelect { node: Option<Name> },
    /// Change a node's tag, zone, priority, cores or client address
    #[command(mut_group("Traits", |traits| traits.required(true)))]
    Set {
        node: Name,
        #[command(flatten)]
        traits: Traits,
    },
    /// Keep the leader in a zone whenever that is possible
    PreferZone {
        #[arg(required_unless_present = "none")]
        zone: Option<String>,
        /// Prefer no zone
        #[arg(long, conflicts_with = "zone")]
        none: bool,
    },
    /// Set how many voters an election and a commit need
    Quorums {
        /// The votes that elect a leader
        #[arg(long, value_name = "N", required_unless_present = "majorities")]
        election: Option<usize>,
        /// The disks that a write must be on
        #[arg(long, value_name = "N", required_unless_present = "majorities")]
        commit: Option<usize>,
        /// Go back to a majority for both
        #[arg(long, conflicts_with_all = ["election", "commit"])]
        majorities: bool,
    },
}

#[derive(Debug, Args)]
struct Traits {
    /// 1 to 4 capitals, which serve wherever the id does
    #[arg(long)]
    tag: Option<String>,
    /// Its availability zone; '' for none
    #[arg(long)]
    zone: Option<String>,
    /// The highest leads, and 0 never does
    #[arg(long, value_name = "N")]
    priority: Option<u32>,
    /// The most cores that it uses; 0 for all. A change restarts the node
    #[arg(long, value_name = "N", visible_alias = "max-utilized-cores")]
    cores: Option<u32>,
    /// Where clients reach it, as /zookeeper/config tells them
    #[arg(long, value_name = "HOST:PORT")]
    client: Option<Address>,
}

#[derive(Default)]
struct Query(Vec<(&'static str, String)>);

impl Query {
    fn with(mut self, key: &'static str, value: Option<impl ToString>) -> Self {
        self.0.extend(value.map(|value| (key, value.to_string())));
        self
    }

    fn with_traits(self, traits: Traits) -> Self {
        self.with("tag", traits.tag)
            .with("zone", traits.zone)
            .with("priority", traits.priority)
            .with("maxUtilizedCores", traits.cores)
            .with("client", traits.client)
    }
}

impl Action {
    fn request(self) -> (Method, &'static str, Query) {
        let query = Query::default();
        let naming = |node: Name| Query::default().with("id", Some(node));
        match self {
            Self::Status => (Method::GET, "/cluster/topology", query),
            Self::Add { peer, watcher, traits } => {
                let query = query.with("url", Some(peer)).with("watcher", Some(watcher));
                (Method::PUT, NODE, query.with_traits(traits))
            }
            Self::Remove { node } => (Method::DELETE, NODE, naming(node)),
            Self::Promote { node } => (Method::POST, "/admin/cluster/promote", naming(node)),
            Self::Demote { node } => (Method::POST, "/admin/cluster/demote", naming(node)),
            Self::Reelect { node } => {
                (Method::POST, "/admin/cluster/reelect", query.with("id", node))
            }
            Self::Set { node, traits } => (Method::PATCH, NODE, naming(node).with_traits(traits)),
            Self::PreferZone { none: true, .. } => (Method::DELETE, PREFERRED_ZONE, query),
            Self::PreferZone { zone, .. } => {
                (Method::PUT, PREFERRED_ZONE, query.with("zone", zone))
            }
            Self::Quorums { majorities: true, .. } => (Method::DELETE, QUORUMS, query),
            Self::Quorums { election, commit, .. } => {
                (Method::PUT, QUORUMS, query.with("election", election).with("commit", commit))
            }
        }
    }
}

impl Cluster {
    pub fn run(self) -> Result {
        let (method, path, Query(query)) = self.action.request();
        let answer = self.target.remote()?.call(method, path, &query, ())?.read_to_vec()?;
        let topology: Topology = serde_json::from_slice(&answer)
            .map_err(|error| format!("the answer is no topology: {error}; check --admin"))?;
        let text = match self.json {
            true => serde_json::to_string_pretty(&topology)?,
            false => table::render(&topology),
        };
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}
