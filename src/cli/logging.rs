//! The log, on standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal};

use clap::ValueEnum;
use tracing_subscriber::EnvFilter;

/// openraft logs every failed message to a dead peer; the node reports what matters, once.
const FILTER_DEFAULT: &str = "info,openraft=off";

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    pub fn start(self) {
        let filter = std::env::var(EnvFilter::DEFAULT_ENV).ok().filter(|filter| !filter.is_empty());
        let log = tracing_subscriber::fmt()
            .with_env_filter(filter.as_deref().unwrap_or(FILTER_DEFAULT))
            .with_writer(io::stderr)
            // It would panic if standard error were closed, and a lost log must not stop a node.
            .log_internal_errors(false);
        match self {
            Self::Text => log.with_ansi(io::stderr().is_terminal()).init(),
            Self::Json => log.json().flatten_event(true).init(),
        }
    }

    /// Tells why the process ends.
    pub fn report(self, error: impl Display) {
        match self {
            Self::Text => eprintln!("error: {error}"),
            Self::Json => tracing::error!("{error}"),
        }
    }
}
