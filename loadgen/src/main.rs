//! Load and comparison tool for any ZooKeeper-protocol server.

mod args;
mod chart;
mod client;
mod compare;
mod cpu;
mod load;
mod output;
mod process;
mod protocol;
mod requests;
mod source;
mod stats;
mod tree;
mod width;
mod workload;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use serde::Serialize;

use crate::args::{Cli, Command};

fn main() -> ExitCode {
    match execute(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(Cli { command, json }: Cli) -> Result<()> {
    match command {
        Command::Run(run) => {
            let report = load::run(&run.load.to_string(), &run.servers, &run.pids, &run.load)?;
            print(json, &report, load::summary_table(&run.load, &[("Result", &report.summary)]))
        }
        Command::Compare(compare) => {
            let comparison = compare::run(&compare)?;
            print(json, &comparison, comparison.table())?;
            compare.svg.map_or(Ok(()), |path| chart::draw(&comparison, &path))
        }
        Command::Requests(requests) => {
            let timings = requests::run(&requests)?;
            print(json, &timings, timings.table())
        }
        Command::Width(width) => {
            let outcomes = width::run(&width)?;
            print(json, &outcomes, outcomes.table())
        }
    }
}

fn print(json: bool, result: &impl Serialize, table: String) -> Result<()> {
    let text = if json { serde_json::to_string_pretty(result)? } else { table };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}
