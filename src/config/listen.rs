//! The addresses that a node listens on, once defaults are applied.

use super::{Address, Config, Member};

const CLIENT_PORT: u16 = 2181;
const ADMIN_PORT: u16 = 8080;
const METRICS_PORT: u16 = 7000;

/// An address that a node can do without, unless its config asked for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OptionalListener {
    pub address: Address,
    /// The config names it, so failing to listen there stops the start.
    pub named: bool,
}

impl OptionalListener {
    fn new(named: &Option<Address>, default: &Option<Address>, default_port: u16) -> Self {
        let address = named.clone().or(default.clone()).unwrap_or(Address::loopback(default_port));
        Self { address, named: named.is_some() }
    }
}

impl Config {
    /// This node's entry in `members`.
    pub fn own_member(&self) -> Option<&Member> {
        self.members.iter().find(|member| member.id == self.id)
    }

    pub fn client_address(&self) -> Address {
        let named = self.listen.client.as_ref().or_else(|| self.own_member()?.client.as_ref());
        named.cloned().unwrap_or_else(|| Address::loopback(CLIENT_PORT))
    }

    /// Where to listen for peers. A lone node opens no peer port unless it names one.
    pub fn peer_address(&self) -> Option<Address> {
        self.listen.peer.as_ref().or_else(|| Some(&self.own_member()?.peer)).cloned()
    }

    pub fn admin_address(&self) -> OptionalListener {
        OptionalListener::new(&self.listen.admin, &self.listen.admin_if_free, ADMIN_PORT)
    }

    pub fn metrics_address(&self) -> OptionalListener {
        OptionalListener::new(&self.listen.metrics, &self.listen.metrics_if_free, METRICS_PORT)
    }
}
