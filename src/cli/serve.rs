//! `ringkeeper serve`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;

use super::import::require_import;
use super::{Result, load_config_and_unused_keys};
use crate::config::{Config, CorePlan};
use crate::node;

#[derive(Debug, Args)]
pub struct Serve {
    /// A TOML config or a zoo.cfg [default: a lone node on 127.0.0.1:2181, with its data in ./data]
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The zone of this node's own [[members]] entry, where one config serves several places
    #[arg(long, env = "RINGKEEPER_ZONE")]
    zone: Option<String>,

    /// Validate the config, print it with every default filled in, and exit
    #[arg(long)]
    check: bool,
}

impl Serve {
    pub fn run(self) -> Result {
        let loaded = self.config.as_deref().map(load_config_and_unused_keys).transpose()?;
        let (mut config, unused_keys) = loaded.unwrap_or_default();
        if !unused_keys.is_empty() {
            tracing::info!("these ZooKeeper settings mean nothing here: {unused_keys:?}");
        }
        if let Some(zone) = self.zone.filter(|zone| !zone.is_empty()) {
            let own = config.members.iter_mut().find(|member| member.id == config.id);
            own.ok_or("a zone needs a [[members]] entry for this node; add one")?.zone = Some(zone);
        }
        config.read_super_login()?;
        config.secret()?;
        let cores = config.core_plan()?;
        if self.check {
            print_effective(config, &cores, &mut io::stdout().lock())
        } else {
            require_import(&config, self.config.as_deref())?;
            Ok(node::run(config)?)
        }
    }
}

/// Prints TOML. What would change its meaning by being named, or fits only this machine, is a
/// comment.
fn print_effective(mut config: Config, cores: &[CorePlan], out: &mut impl Write) -> Result {
    config.listen.client = Some(config.client_address());
    config.listen.peer = config.peer_address();
    config.cluster.secret_file = config.secret_file();
    writeln!(out, "{}", toml::to_string(&config)?)?;

    for (name, port) in [("admin", config.admin_address()), ("metrics", config.metrics_address())] {
        if !port.named {
            writeln!(out, "# {name}: {}, if that is free", port.address)?;
        }
    }
    for core in cores {
        let work = match (core.runs_raft, core.serves_clients) {
            (true, true) => "Raft and clients",
            (true, false) => "Raft",
            (false, _) => "clients",
        };
        writeln!(
            out,
            "# CPU {}: {work}; time slice {} us, spin {} us, ring depth {}",
            core.cpu,
            core.time_slice.as_micros(),
            core.spin.as_micros(),
            core.ring_depth
        )?;
    }
    Ok(())
}
