//! Times inputs that are extreme in one direction each: large, deep, many or sudden.

mod clients;
mod data;
mod trial;

use std::fmt;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::{Serialize, Serializer};

use self::trial::{Step, Trial};
use crate::args::Width;
use crate::client::{Endpoint, Session};
use crate::output::{self, figure};
use crate::{process, tree};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Case {
    /// Create, set and get 50,000 empty values
    #[value(name = "values-0")]
    EmptyValues,
    /// The same with 50,000 values of 1 KB
    #[value(name = "values-1k")]
    SmallValues,
    /// The same with 2,000 values of 100 KB
    #[value(name = "values-100k")]
    LargeValues,
    /// The same with 200 values of 1 MB
    #[value(name = "values-1m")]
    HugeValues,
    /// Create and get 100,000 nodes whose paths are 200 bytes long and ten deep
    DeepPaths,
    /// Give one parent 5,000,000 children, work on single ones, and list them
    Children,
    /// 100,000 multis of one step, and 1,000 of 1,000 steps
    Multis,
    /// One session with 5,000 requests in flight
    InFlight,
    /// 10,000 sessions watch one node
    Watchers,
    /// One session watches 1,000,000 nodes, and all of them change
    Watches,
    /// 10,000 sessions open at once, and then close
    Storm,
    /// 10,000 sessions with an ephemeral each fall silent together
    Expiry,
    /// A session that owns 500,000 ephemerals closes
    Ephemerals,
}

impl Case {
    fn run(self, trial: &mut Trial) -> Result<()> {
        match self {
            Self::EmptyValues => data::values(trial, 0, 50_000),
            Self::SmallValues => data::values(trial, 1000, 50_000),
            Self::LargeValues => data::values(trial, 100_000, 2000),
            Self::HugeValues => data::values(trial, 1_000_000, 200),
            Self::DeepPaths => data::deep_paths(trial, 100_000),
            Self::Children => data::children(trial, 5_000_000),
            Self::Multis => data::multis(trial, 100_000, 1000),
            Self::InFlight => data::in_flight(trial, 5000),
            Self::Watchers => clients::watchers(trial, 10_000),
            Self::Watches => clients::watches(trial, 1_000_000),
            Self::Storm => clients::storm(trial, 10_000),
            Self::Expiry => clients::expiry(trial, 10_000),
            Self::Ephemerals => clients::ephemerals(trial, 500_000),
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no case is hidden").get_name())
    }
}

impl Serialize for Case {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Serialize)]
pub struct Outcomes {
    scale: f64,
    cases: Vec<Outcome>,
}

#[derive(Serialize)]
struct Outcome {
    name: Case,
    root: String,
    /// Those that were finished.
    steps: Vec<Step>,
    error: Option<String>,
}

pub fn run(args: &Width) -> Result<Outcomes> {
    let endpoint = Endpoint::new(&args.target)?;
    // These would fail every case alike.
    Session::open(&endpoint)?;
    args.pid.map(process::resident_bytes).transpose()?;

    let cases = if args.only.is_empty() { Case::value_variants() } else { &args.only };
    let bar = output::progress("timing", cases.len() as u64);
    let outcomes = bar.wrap_iter(cases.iter()).map(|&case| {
        bar.set_message(case.to_string());
        attempt(case, &endpoint, args)
    });
    Ok(Outcomes { scale: args.scale, cases: outcomes.collect::<Result<_>>()? })
}

fn attempt(case: Case, endpoint: &Endpoint, args: &Width) -> Result<Outcome> {
    let mut trial = Trial::new(endpoint.with_time_limit(args.time_limit), args)?;
    let mut result = trial.plant().and_then(|()| case.run(&mut trial));
    if args.clean_up {
        let removed = Session::open(&endpoint.with_time_limit(args.time_limit))
            .and_then(|mut session| tree::remove(&mut session, &trial.root));
        result = result.and(removed.with_context(|| format!("cannot clean up {}", trial.root)));
    }
    let error = result.err().map(|error| format!("{error:#}"));
    Ok(Outcome { name: case, root: trial.root, steps: trial.steps, error })
}

impl Outcomes {
    pub fn table(&self) -> String {
        let title = format!("Case, at scale {}", self.scale);
        let header =
            [&title, "Items", "Seconds", "µs per item", "Bystander's longest, ms", "Growth, MiB"];
        let mut rows = Vec::new();
        for Outcome { name, steps, error, .. } in &self.cases {
            rows.extend(steps.iter().map(|step| {
                vec![
                    format!("{name}: {}", step.name),
                    step.items.to_string(),
                    figure(Some(step.seconds)),
                    figure(Some(step.us_per_item)),
                    figure(step.bystander_longest_ms),
                    figure(step.resident_growth_mib),
                ]
            }));
            rows.extend(error.iter().map(|error| vec![format!("{name} failed: {error}")]));
        }
        output::table(header.map(str::to_owned).into(), rows)
    }
}
