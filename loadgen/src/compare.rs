//! The same load on two ensembles, in turn.

use anyhow::{Context, Result};
use serde::Serialize;

use crate::args::{Compare, Load};
use crate::client::{Endpoint, Session};
use crate::cpu;
use crate::load::{self, Report, Summary, summary_table};

#[derive(Serialize)]
pub struct Comparison {
    pub load: Load,
    pub ensembles: [Side; 2],
}

#[derive(Serialize)]
pub struct Side {
    pub name: String,
    pub median: Summary,
    pub rounds: Vec<Report>,
}

pub fn run(args: &Compare) -> Result<Comparison> {
    let sides = [(&args.first, &args.first_pids), (&args.second, &args.second_pids)];
    // Fail now rather than after the first ensemble's turn.
    for &server in args.first.servers.iter().chain(&args.second.servers) {
        Session::open(&Endpoint::plain(server))?;
    }
    let all_pids = [&args.first_pids[..], &args.second_pids].concat();
    let mut ensembles = sides.map(|(ensemble, _)| Side {
        name: ensemble.name.clone(),
        median: Summary::default(),
        rounds: Vec::new(),
    });
    for round in 1..=args.rounds {
        for ((ensemble, pids), side) in sides.iter().zip(&mut ensembles) {
            let label = format!("{}, round {round} of {}", side.name, args.rounds);
            if !all_pids.is_empty() && !cpu::settle(&all_pids)? {
                eprintln!("warning: {label} starts while the servers are still busy");
            }
            let report = load::run(&label, &ensemble.servers, pids, &args.load).context(label)?;
            side.rounds.push(report);
        }
    }
    for side in &mut ensembles {
        let summaries: Vec<_> = side.rounds.iter().map(|round| &round.summary).collect();
        side.median = Summary::of_rounds(&summaries);
    }
    Ok(Comparison { load: args.load.clone(), ensembles })
}

impl Comparison {
    pub fn table(&self) -> String {
        let columns = self.ensembles.each_ref().map(|side| (side.name.as_str(), &side.median));
        summary_table(&self.load, &columns)
    }
}
