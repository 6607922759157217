//! `ringkeeper import`, and the check that keeps a node from starting without it.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};

use super::{Result, load_config};
use crate::config::Config;
use crate::migrate::{self, Folders, Imported, Risk};
use crate::{cluster, runtime};

const EXAMPLES: &str = "\
Examples:
  ringkeeper import --config zoo.cfg                       from this member's own dataDir
  ringkeeper import --from /mnt/copy --config node.toml    from a copy of any member's

Stop ZooKeeper first. Its files are only read. Import on one voter, or the same files on each.";

/// Members are started at about the same time, and the one with the import has to load it.
const PEER_WAIT: Duration = Duration::from_secs(15);

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Import {
    /// ZooKeeper's dataDir [default: that of the zoo.cfg in --config]
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,

    /// ZooKeeper's dataLogDir, if it is apart [default: that of the zoo.cfg, or as --from]
    #[arg(long, value_name = "DIR")]
    log_dir: Option<PathBuf>,

    /// The node that gets the data: a TOML config or a zoo.cfg
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,

    /// Go on in spite of this
    #[arg(long, value_name = "RISK")]
    accept: Vec<Risk>,
}

impl Import {
    pub fn run(self) -> Result {
        let started = Instant::now();
        let config = load_config(&self.config)?;
        if runtime::block_on(cluster::holds_data(&config))? {
            return Err(cluster::Error::Occupied(config.data_dir).into());
        }
        let folders = self.source(&config)?;
        let style = "{msg:24} {wide_bar} {bytes:>10} of {total_bytes}";
        let progress = ProgressBar::no_length().with_style(ProgressStyle::with_template(style)?);
        let imported = migrate::import(&folders, &self.accept, &progress);
        progress.finish_and_clear();
        let imported = imported?;
        imported.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

        let progress = ProgressBar::new_spinner().with_message("writing");
        progress.enable_steady_tick(Duration::from_millis(100));
        let seeded = runtime::block_on(cluster::seed(&config, imported.state.clone()));
        progress.finish_and_clear();
        seeded?;
        print_summary(&imported, &config.data_dir, started.elapsed());
        // The process ends now, which frees millions of nodes faster than we could.
        std::mem::forget(imported);
        Ok(())
    }

    fn source(&self, config: &Config) -> Result<Folders> {
        let is_own = |own: &Folders| self.from.as_ref().is_none_or(|from| own.has_data_in(from));
        let mut folders = match (Folders::left_for(config).filter(is_own), &self.from) {
            (Some(own), _) => refuse_if_in_use(config).map(|()| own)?,
            (None, Some(from)) => Folders { data: from.clone(), logs: from.clone() },
            (None, None) => {
                let config = self.config.display();
                return Err(format!("{config} leads to no ZooKeeper data; give --from DIR").into());
            }
        };
        folders.logs = self.log_dir.clone().unwrap_or(folders.logs);
        Ok(folders)
    }
}

/// Whatever a running ZooKeeper went on to write would be lost without a word.
fn refuse_if_in_use(config: &Config) -> Result {
    let address = config.client_address();
    match TcpListener::bind(&address) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            Err(format!("{address} is in use; stop ZooKeeper before importing its files").into())
        }
        _ => Ok(()),
    }
}

fn print_summary(imported: &Imported, data_dir: &Path, took: Duration) {
    let Imported { state, snapshot, transactions, last_zxid, verified_at, .. } = imported;
    let counts = state.counts();
    let [nodes, sessions, ephemerals] =
        [counts.nodes, counts.sessions, counts.ephemerals].map(HumanCount);
    let snapshot = snapshot.as_ref().map_or("none".into(), |path| path.display().to_string());
    let digest = match verified_at {
        Some(zxid) => format!("matches ZooKeeper's at zxid {zxid:#x}"),
        None => "not verified; ZooKeeper records one from 3.6 on".into(),
    };
    println!("Imported into {} in {:.1} s", data_dir.display(), took.as_secs_f64());
    println!("  snapshot      {snapshot}");
    println!("  transactions  {} after it", HumanCount(*transactions));
    println!("  znodes        {nodes}, with {} of data", HumanBytes(counts.data_bytes));
    println!("  sessions      {sessions}, with {ephemerals} ephemerals");
    println!("  last zxid     {last_zxid:#x}; new writes follow {:#x}", state.zxid());
    println!("  tree digest   {digest}");
}

/// A node that takes a ZooKeeper's place starts only with its data, or with a peer that has it.
pub(super) fn require_import(config: &Config, config_file: Option<&Path>) -> Result {
    let Some(Folders { data, .. }) = Folders::left_for(config) else { return Ok(()) };
    let advice = format!(
        "{0} holds ZooKeeper data that is not imported. Stop ZooKeeper, then run: ringkeeper \
         import --from {0} --config {1}",
        data.display(),
        config_file.unwrap_or("FILE".as_ref()).display()
    );
    let secret = config.secret()?;
    runtime::block_on(async {
        if cluster::holds_data(config).await? {
            return Ok(());
        }
        if config.members.len() <= 1 {
            return Err(advice.into());
        }
        tracing::warn!("looking for a member that has imported, since {advice}");
        if !cluster::a_peer_holds_data(config, secret, PEER_WAIT).await? {
            return Err(format!("no member with an import is up, and {advice}").into());
        }
        tracing::info!("another member holds the data, and this node will get it from there");
        Ok(())
    })
}
