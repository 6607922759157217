//! Walks two live servers side by side. Either may be any ZooKeeper-protocol server.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use zookeeper_client::{Acl, Client, Error, Stat};

use crate::cli::Result;

/// Each takes three requests on either server.
const NODES_IN_FLIGHT: usize = 64;
/// It lists a cluster's own members, so two clusters never agree on it.
const MEMBER_LIST: &str = "/zookeeper/config";

struct Znode {
    data: Vec<u8>,
    stat: Stat,
    acl: Vec<Acl>,
    children: Vec<String>,
}

enum Found {
    Node(Box<Znode>),
    Absent,
    Forbidden,
}

struct Server<'a> {
    address: &'a str,
    client: Client,
}

/// Prints a line for each difference, and fails if there is any.
pub fn run(
    addresses: [&str; 2],
    auth_file: Option<&Path>,
    skipped: &[String],
    out: &mut impl Write,
) -> Result {
    let read = |path: &Path| {
        std::fs::read_to_string(path).map_err(|cause| format!("cannot read {path:?}: {cause}"))
    };
    let auth = auth_file.map(read).transpose()?.unwrap_or_default();
    let executor = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (nodes, differences) = executor.block_on(async {
        let [first, second] = addresses.map(|address| Server::connect(address, &auth));
        let servers = tokio::try_join!(first, second)?.into();
        let tally = walk(&servers, skipped, out).await;
        for server in servers {
            server.close().await;
        }
        tally
    })?;
    if differences > 0 {
        return Err(format!("{differences} of {nodes} nodes differ or cannot be read").into());
    }
    Ok(writeln!(out, "All {nodes} nodes are equal in path, data, ACL and Stat.")?)
}

/// Counts the nodes, and those among them that are not proved equal.
async fn walk(
    servers: &[Server<'_>; 2],
    skipped: &[String],
    out: &mut impl Write,
) -> Result<(u64, u64)> {
    let (mut nodes, mut differing) = (0, 0);
    let (mut waiting, mut in_flight) = (vec!["/".to_owned()], FuturesOrdered::new());
    loop {
        while in_flight.len() < NODES_IN_FLIGHT
            && let Some(path) = waiting.pop()
        {
            in_flight.push_back(async move {
                let found = tokio::try_join!(servers[0].fetch(&path), servers[1].fetch(&path));
                (path, found)
            });
        }
        let Some((path, found)) = in_flight.next().await else { return Ok((nodes, differing)) };
        let differences = match found? {
            (Found::Node(first), Found::Node(second)) => {
                let names = BTreeSet::from_iter(first.children.iter().chain(&second.children));
                let parent = path.trim_end_matches('/');
                let paths = names.iter().rev().map(|name| format!("{parent}/{name}"));
                waiting.extend(paths.filter(|path| path != MEMBER_LIST && !skipped.contains(path)));
                first.differences(&second)
            }
            (first, second) => {
                let obstacles = [first, second].into_iter().zip(servers);
                obstacles.filter_map(|(found, server)| found.obstacle(server.address)).collect()
            }
        };
        nodes += 1;
        if !differences.is_empty() {
            differing += 1;
            writeln!(out, "{path:?}: {}", differences.join("; "))?;
        }
    }
}

impl<'a> Server<'a> {
    async fn connect(address: &'a str, auth: &str) -> Result<Self> {
        let mut connector = Client::connector().with_fail_eagerly();
        for line in auth.lines().filter(|line| !line.is_empty()) {
            let (scheme, credentials) = line
                .split_once(':')
                .ok_or("each line of --auth-file must look like digest:USER:PASSWORD")?;
            connector = connector.with_auth(scheme, credentials.as_bytes());
        }
        let unreachable = |cause| {
            format!("cannot open a session with {address}: {cause}; is a server serving there?")
        };
        let client = connector.connect(address).await.map_err(unreachable)?;
        client.sync("/").await.map_err(unreachable)?;
        Ok(Self { address, client })
    }

    async fn fetch(&self, path: &str) -> Result<Found> {
        let Self { address, client } = self;
        let replies = tokio::try_join!(
            client.get_data(path),
            client.get_acl(path),
            client.list_children(path)
        );
        match replies {
            Ok(((data, stat), (acl, _), children)) => {
                Ok(Found::Node(Box::new(Znode { data, stat, acl, children })))
            }
            Err(Error::NoNode) => Ok(Found::Absent),
            Err(Error::NoAuth) => Ok(Found::Forbidden),
            Err(cause) => Err(format!("cannot read {path:?} from {address}: {cause}").into()),
        }
    }

    /// Dropping only asks for the session to be closed.
    async fn close(self) {
        let mut states = self.client.state_watcher();
        drop(self.client);
        while !states.peek_state().is_terminated() {
            states.changed().await;
        }
    }
}

impl Found {
    fn obstacle(&self, address: &str) -> Option<String> {
        match self {
            Self::Node(_) => None,
            Self::Absent => Some(format!("missing on {address}")),
            Self::Forbidden => {
                Some(format!("its ACL forbids reading on {address}; see --auth-file"))
            }
        }
    }
}

impl Znode {
    /// Data is never shown: it may be secret.
    fn differences(&self, other: &Self) -> Vec<String> {
        let mut differences = Vec::new();
        if self.data != other.data {
            differences.push("data differs".to_owned());
        }
        if self.acl != other.acl {
            differences.push(format!("ACL {:?} against {:?}", self.acl_text(), other.acl_text()));
        }
        for ((field, ours), (_, theirs)) in self.fields().into_iter().zip(other.fields()) {
            if ours != theirs {
                differences.push(format!("{field} {ours} against {theirs}"));
            }
        }
        differences
    }

    fn acl_text(&self) -> Vec<String> {
        let text = |acl: &Acl| format!("{}:{}:{}", acl.scheme(), acl.id(), acl.permission());
        self.acl.iter().map(text).collect()
    }

    fn fields(&self) -> [(&'static str, i64); 11] {
        let stat = &self.stat;
        [
            ("czxid", stat.czxid),
            ("mzxid", stat.mzxid),
            ("pzxid", stat.pzxid),
            ("ctime", stat.ctime),
            ("mtime", stat.mtime),
            ("version", stat.version.into()),
            ("cversion", stat.cversion.into()),
            ("aversion", stat.aversion.into()),
            ("ephemeralOwner", stat.ephemeral_owner),
            ("dataLength", stat.data_length.into()),
            ("numChildren", stat.num_children.into()),
        ]
    }
}
