//! The command line.

use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser, Subcommand, value_parser};
use rustls::pki_types::ServerName;
use serde::{Serialize, Serializer};

use crate::width::Case;
use crate::workload::Workload;

const DURATION_MAX: Duration = Duration::from_secs(7 * 24 * 3600);
const SCALE_MAX: f64 = 100.0;
const VALUE_BYTES_MAX: u64 = 16 << 20;

#[derive(Parser)]
#[command(version, about)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print JSON instead of a table
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Put one workload on one ensemble
    Run(Run),
    /// Put the same workload on two ensembles in turn
    Compare(Compare),
    /// Time every kind of request, alone or pipelined
    Requests(Requests),
    /// Time extreme inputs: large values, wide trees, and crowds of sessions and watches
    Width(Width),
}

#[derive(Args)]
pub struct Run {
    /// The servers' client addresses, separated by commas
    #[arg(value_name = "HOST:PORT", required = true, value_delimiter = ',', value_parser = address)]
    pub servers: Vec<SocketAddr>,
    /// The servers' process ids, to report their CPU time per request
    #[arg(long, value_name = "PID,..", value_delimiter = ',')]
    pub pids: Vec<u32>,
    #[command(flatten)]
    pub load: Load,
}

#[derive(Args)]
pub struct Compare {
    /// The ensemble under test, as NAME=HOST:PORT,..
    #[arg(value_parser = ensemble)]
    pub first: Ensemble,
    /// The ensemble to compare it with
    #[arg(value_parser = ensemble)]
    pub second: Ensemble,
    /// Process ids of the first ensemble, to report CPU time and to wait for quiet between turns
    #[arg(long, value_name = "PID,..", value_delimiter = ',')]
    pub first_pids: Vec<u32>,
    /// Process ids of the second ensemble
    #[arg(long, value_name = "PID,..", value_delimiter = ',')]
    pub second_pids: Vec<u32>,
    /// Turns for each ensemble; the figures are their medians
    #[arg(long, default_value_t = 3, value_parser = count(1, 1000))]
    pub rounds: usize,
    /// Draw throughput and TP99 over time into this file
    #[arg(long, value_name = "FILE")]
    pub svg: Option<PathBuf>,
    #[command(flatten)]
    pub load: Load,
}

#[derive(Args)]
pub struct Target {
    /// One server's client address
    #[arg(value_name = "HOST:PORT", value_parser = address)]
    pub server: SocketAddr,
    /// Speak TLS, trusting the authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// The name that the server's certificate must have [default: its IP address]
    #[arg(long, value_name = "NAME", requires = "tls_ca", value_parser = server_name)]
    pub tls_name: Option<ServerName<'static>>,
    /// Speak ClickHouse's compressed transport
    #[arg(long)]
    pub compressed: bool,
}

#[derive(Args)]
pub struct Width {
    #[command(flatten)]
    pub target: Target,
    /// Only these cases
    #[arg(long, value_name = "CASE,..", value_enum, value_delimiter = ',')]
    pub only: Vec<Case>,
    /// Multiplies the size of each case
    #[arg(long, default_value_t = 1.0, value_parser = scale)]
    pub scale: f64,
    /// Give up on a case after this long
    #[arg(long, default_value = "2m", value_parser = positive_duration)]
    pub time_limit: Duration,
    /// A local server's process id, to report how its resident memory grows
    #[arg(long)]
    pub pid: Option<u32>,
    /// Delete the znodes after each case
    #[arg(long)]
    pub clean_up: bool,
}

#[derive(Args)]
pub struct Requests {
    #[command(flatten)]
    pub target: Target,
    /// Requests that are sent together, and timed together as one sample
    #[arg(short, long, default_value_t = 1, value_parser = count(1, 100_000))]
    pub depth: usize,
    /// Znodes to create first
    #[arg(long, default_value_t = 1000, value_parser = count(1, 1_000_000_000))]
    pub nodes: usize,
    /// Size of each value
    #[arg(long, default_value_t = 100, value_parser = count(0, VALUE_BYTES_MAX))]
    pub value_bytes: usize,
    /// Samples of each kind of request
    #[arg(long, default_value_t = 1000, value_parser = count(1, 100_000_000))]
    pub samples: usize,
    /// Stop sampling a kind of request after this long
    #[arg(long, default_value = "2s", value_parser = positive_duration)]
    pub time_limit: Duration,
    /// Only the requests whose name contains this text
    #[arg(long, value_name = "TEXT")]
    pub only: Option<String>,
    /// Delete the znodes afterwards
    #[arg(long)]
    pub clean_up: bool,
}

#[derive(Args, Clone, Serialize)]
pub struct Load {
    /// Which requests to send
    #[arg(short, long, value_enum, default_value_t = Workload::Mixed)]
    pub workload: Workload,
    /// Connections, spread evenly over the servers
    #[arg(short, long, default_value_t = 400, value_parser = count(1, 1_000_000))]
    pub connections: usize,
    /// Requests in flight on each connection, at most
    #[arg(short, long, default_value_t = 1, value_parser = count(1, 1_000_000))]
    pub depth: usize,
    /// Size of each value
    #[arg(long, default_value_t = 100, value_parser = count(0, VALUE_BYTES_MAX))]
    pub value_bytes: usize,
    /// Requests per second in all, timed from when each was planned [default: a closed loop]
    #[arg(short, long, value_parser = value_parser!(u64).range(1..=10_000_000))]
    pub rate: Option<u64>,
    /// How long to measure, such as 500ms, 10s or 2m
    #[arg(short = 't', long, default_value = "10s", value_parser = positive_duration)]
    #[serde(rename = "duration_seconds", serialize_with = "seconds")]
    pub duration: Duration,
    /// How long to run before measuring
    #[arg(long, default_value = "2s", value_parser = duration)]
    #[serde(rename = "warm_up_seconds", serialize_with = "seconds")]
    pub warm_up: Duration,
    /// Threads that drive the connections
    #[arg(long, default_value_t = 1, value_parser = count(1, 1024))]
    pub threads: usize,
    /// Further connections that only ping
    #[arg(long, default_value_t = 0, value_parser = count(0, 10_000_000))]
    pub idle: usize,
    /// The session timeout that every connection asks for
    #[arg(long, default_value = "30s", value_parser = positive_duration)]
    #[serde(rename = "session_timeout_seconds", serialize_with = "seconds")]
    pub session_timeout: Duration,
    /// Delete the znodes afterwards
    #[arg(long)]
    pub clean_up: bool,
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} × {}", self.workload, self.connections, self.depth)?;
        if let Some(rate) = self.rate {
            write!(f, " at {rate}/s")?;
        }
        if self.idle > 0 {
            write!(f, ", {} idle", self.idle)?;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct Ensemble {
    pub name: String,
    pub servers: Vec<SocketAddr>,
}

fn count(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    (least..=most).into()
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().map_err(|error| format!("{error}; expected HOST:PORT"))?;
    // `localhost` has both kinds, and servers more often listen on IPv4.
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}

fn ensemble(text: &str) -> Result<Ensemble, String> {
    let (name, servers) = text.split_once('=').ok_or("expected NAME=HOST:PORT,..")?;
    let servers = servers.split(',').map(address).collect::<Result<_, _>>()?;
    Ok(Ensemble { name: name.to_owned(), servers })
}

fn server_name(text: &str) -> Result<ServerName<'static>, &'static str> {
    text.to_owned().try_into().map_err(|_| "expected a DNS name or an IP address")
}

fn scale(text: &str) -> Result<f64, String> {
    let scale = text.parse().ok().filter(|&scale| 0.0 < scale && scale <= SCALE_MAX);
    scale.ok_or_else(|| format!("expected a number above 0 and up to {SCALE_MAX}, such as 0.1"))
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (duration <= DURATION_MAX).then_some(duration).ok_or_else(|| "at most 7 days".to_owned())
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|d| !d.is_zero()).ok_or_else(|| "must be above zero".to_owned())
}

fn seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(line: &str) -> String {
        let words = std::iter::once("loadgen").chain(line.split(' '));
        Cli::try_parse_from(words).err().expect("should be refused").to_string()
    }

    #[test]
    fn bad_arguments_say_what_is_expected() {
        assert!(refusal("run 127.0.0.1").contains("expected HOST:PORT"));
        assert!(refusal("run 127.0.0.1:1 --depth 0").contains("1..=1000000"));
        assert!(refusal("run 127.0.0.1:1 --duration 0s").contains("above zero"));
        assert!(refusal("width 127.0.0.1:1 --scale NaN").contains("above 0"));
        assert!(refusal("width 127.0.0.1:1 --only wide").contains("values-1m"));
        assert!(refusal("requests 127.0.0.1:1 --tls-name a").contains("--tls-ca"));
        assert!(refusal("compare 127.0.0.1:1 b=127.0.0.1:2").contains("expected NAME="));
    }
}
