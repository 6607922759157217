use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Parser;
use ringkeeper::cli::Cli;
use tracing_subscriber::EnvFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// openraft logs every failed message to a dead peer; the node reports what matters, once.
const LOG_FILTER_DEFAULT: &str = "info,openraft=off";

fn main() -> ExitCode {
    let cli = Cli::parse();
    let filter = std::env::var(EnvFilter::DEFAULT_ENV).ok().filter(|filter| !filter.is_empty());
    tracing_subscriber::fmt()
        .with_env_filter(filter.as_deref().unwrap_or(LOG_FILTER_DEFAULT))
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        // It would panic if standard error were closed, and a lost log must not stop a node.
        .log_internal_errors(false)
        .init();

    match cli.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
