//! `ringkeeper dev`: a cluster of child processes on loopback.

mod process;

use std::io::{self, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use clap::{Args, value_parser};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tracing::{info, warn};

use self::process::NodeProcess;
use super::Result;
use crate::config::{Address, Config, Member};

const NODES_MAX: u16 = 9;

// Each kind of port takes a block of ten, counted from `--port`.
const CLIENT_PORTS: u16 = 0;
const PEER_PORTS: u16 = 10;
const ADMIN_PORTS: u16 = 20;
const METRICS_PORTS: u16 = 30;
const FIRST_PORT_MAX: u16 = u16::MAX - METRICS_PORTS - NODES_MAX;

const START_POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, Args)]
pub struct Dev {
    /// How many nodes to run
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..=NODES_MAX.into()))]
    nodes: u16,

    /// Where the nodes keep their configs and data, from one run to the next
    #[arg(long, default_value = "dev-data")]
    dir: PathBuf,

    /// The first client port; peer, admin and metrics ports start 10, 20 and 30 above it
    #[arg(long, default_value_t = 2181)]
    #[arg(value_parser = value_parser!(u16).range(1..=FIRST_PORT_MAX.into()))]
    port: u16,
}

impl Dev {
    pub fn run(self) -> Result {
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGCHLD])?;
        (1..=self.nodes).try_for_each(|id| require_free(&self.address(CLIENT_PORTS, id)))?;
        let configs = (1..=self.nodes).map(|id| self.prepare(id)).collect::<Result<Vec<_>>>()?;
        let mut nodes = Vec::new();
        for (file, config) in &configs {
            nodes.push(NodeProcess::start(file, config)?);
        }

        while !nodes.iter().all(NodeProcess::serves) {
            if signals.pending().any(|signal| signal != SIGCHLD) {
                return Ok(());
            }
            if let Some(ending) = nodes.iter_mut().find_map(NodeProcess::ending) {
                return Err(format!("{ending} during the start; its log above says why").into());
            }
            thread::sleep(START_POLL_INTERVAL);
        }
        for (_, config) in &configs {
            let (admin, token) = (config.admin_address().address, config.admin_token_file());
            info!("node {}: http://{admin}/ takes the token in {}", config.id, token.display());
        }
        info!("to see the nodes: ringkeeper cluster status --config {}", configs[0].0.display());
        let addresses = configs.iter().map(|(_, config)| config.client_address().to_string());
        info!("the cluster serves, and Ctrl-C stops it; its connect string follows");
        writeln!(io::stdout(), "{}", Vec::from_iter(addresses).join(","))?;

        loop {
            nodes.retain_mut(|node| node.ending().inspect(|ending| warn!("{ending}")).is_none());
            if nodes.is_empty() {
                return Err("every node has ended; their logs above say why".into());
            }
            if signals.wait().any(|signal| signal != SIGCHLD) {
                // All at once, so that the last ones do not hold elections as the first go.
                nodes.iter_mut().for_each(NodeProcess::ask_to_stop);
                return Ok(());
            }
        }
    }

    /// Writes a node's config, unless an earlier run left one, which the user may have edited.
    fn prepare(&self, id: u16) -> Result<(PathBuf, Config)> {
        let fresh = self.config(id);
        let dir = self.dir.display();
        let file = self.dir.join(format!("node-{id}.toml"));
        if !file.exists() {
            let text = toml::to_string(&fresh)?;
            fs::create_dir_all(&self.dir)
                .and_then(|()| fs::write(&file, text))
                .map_err(|error| format!("cannot write to {dir}: {error}; choose another --dir"))?;
        }
        let config = Config::load(&file)?;
        let peers = |config: &Config| Vec::from_iter(config.members.iter().map(|m| m.peer.clone()));
        if peers(&config) != peers(&fresh) {
            return Err(format!(
                "{dir} holds a cluster that was made with another --nodes or --port; use the same \
                 ones, choose another --dir, or delete the folder"
            )
            .into());
        }
        Ok((file, config))
    }

    fn address(&self, block: u16, id: u16) -> Address {
        Address::loopback(self.port + block + id - 1)
    }

    fn config(&self, id: u16) -> Config {
        let member = |id: u16| Member {
            client: Some(self.address(CLIENT_PORTS, id)),
            ..Member::voter(id.into(), self.address(PEER_PORTS, id))
        };
        let mut config = Config {
            id: id.into(),
            data_dir: format!("node-{id}").into(),
            members: (1..=self.nodes).map(member).collect(),
            ..Config::default()
        };
        config.listen.admin = Some(self.address(ADMIN_PORTS, id));
        config.listen.metrics = Some(self.address(METRICS_PORTS, id));
        config.clients.words = vec!["*".to_owned()];
        config
    }
}

/// Another server on a client port would answer in our node's place, and pass for it.
fn require_free(address: &Address) -> Result {
    TcpListener::bind(address).map_err(|error| {
        format!("cannot listen on {address}: {error}; stop what uses it, or choose another --port")
    })?;
    Ok(())
}
