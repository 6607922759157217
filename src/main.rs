use std::process::ExitCode;

use clap::Parser;
use ringkeeper::cli::Cli;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let log = cli.log_format;
    log.start();
    match cli.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log.report(error);
            ExitCode::FAILURE
        }
    }
}
