//! Opening links to other nodes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::canvass::Canvass;
use super::greeting::{Hello, refusal};
use super::message::Request;
use super::{Channel, Credentials};
use crate::cluster::raft::membership::{Member, NodeId};
use crate::runtime;

/// A fault that lasts is logged again after this long.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(30);

pub struct Dialer {
    pub canvass: Canvass,
    pub credentials: Credentials,
    /// Peer addresses by id, from the config.
    configured: BTreeMap<u32, String>,
    /// Complaints that were logged lately.
    complaints: RefCell<BTreeMap<String, Instant>>,
}

impl Dialer {
    pub fn new(credentials: Credentials, configured: BTreeMap<u32, String>) -> Self {
        Self {
            credentials,
            configured,
            canvass: Canvass::default(),
            complaints: RefCell::default(),
        }
    }

    /// Connects to whichever incarnation of node `id` is at `address`.
    pub async fn connect(&self, id: Option<u32>, address: &str) -> io::Result<(Channel, Hello)> {
        let greeted = self.credentials.call(address).await.and_then(|(channel, hello)| match id {
            Some(id) if id != hello.node.id => {
                Err(refusal(format!("it is node {}, and we expected node {id}", hello.node.id)))
            }
            _ => Ok((channel, hello)),
        });
        greeted.inspect_err(|error| self.complain(&address, error))
    }

    /// Logs the faults that need an operator. A node that is merely down is no news.
    pub fn complain(&self, peer: &dyn std::fmt::Display, error: &io::Error) {
        if !matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidData) {
            return;
        }
        self.warn_once(format!("dropped the link with the peer at {peer}: {error}"));
    }

    /// Logs a warning, unless the same one was logged lately.
    pub fn warn_once(&self, warning: String) {
        let now = runtime::now();
        let mut complaints = self.complaints.borrow_mut();
        complaints.retain(|_, logged| now < *logged + COMPLAINT_INTERVAL);
        if complaints.len() < 100 && !complaints.contains_key(&warning) {
            tracing::warn!("{warning}");
            complaints.insert(warning, now);
        }
    }

    pub fn peer(self: &Rc<Self>, node: NodeId, member: &Member) -> Peer {
        // A cluster that has moved as a whole finds itself again through the configs.
        let mut addresses: Vec<String> =
            member.peer.iter().chain(self.configured.get(&node.id)).cloned().collect();
        addresses.dedup();
        Peer { dialer: self.clone(), node, addresses, idle: None }
    }
}

/// One incarnation of another member.
pub struct Peer {
    dialer: Rc<Dialer>,
    node: NodeId,
    addresses: Vec<String>,
    /// A link that is between calls. A call that fails or is dropped takes it along.
    idle: Option<Channel>,
}

impl Peer {
    pub fn node(&self) -> NodeId {
        self.node
    }

    pub fn patience(&self) -> Duration {
        self.dialer.credentials.patience
    }

    pub async fn connect(&mut self) -> io::Result<Channel> {
        let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
        for _ in 0..self.addresses.len() {
            match self.dialer.connect(Some(self.node.id), &self.addresses[0]).await {
                Ok((channel, hello)) if hello.node == self.node && hello.cluster.is_some() => {
                    return Ok(channel);
                }
                Ok(_) => failure = io::Error::other("it has not joined, or has lost its data"),
                Err(error) => failure = error,
            }
            self.addresses.rotate_left(1);
        }
        Err(failure)
    }

    /// Opens a link and gives it over to one of the streaming requests.
    pub async fn open(&mut self, request: &Request) -> io::Result<Channel> {
        let mut channel = self.connect().await?;
        channel.queue(request);
        Ok(channel)
    }

    pub async fn call<T: DeserializeOwned>(&mut self, request: &Request) -> io::Result<T> {
        let mut channel = match self.idle.take() {
            Some(channel) => channel,
            None => self.connect().await?,
        };
        let answer = channel.call(request, self.patience()).await?;
        self.idle = Some(channel);
        Ok(answer)
    }
}
