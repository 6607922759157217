//! The figures of a run.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::CpuUsed;
use super::schedule::Nanos;
use super::tally::{SLICES, Tally};
use crate::args::Load;
use crate::output::{self, figure};
use crate::stats::{histogram, median, millis, quantile_ms};

#[derive(Serialize)]
pub struct Report {
    pub load: Load,
    pub root: String,
    #[serde(flatten)]
    pub summary: Summary,
    pub watch_events: u64,
    pub timeline: Vec<Point>,
}

#[derive(Clone, Default, Serialize)]
pub struct Summary {
    pub requests_per_second: f64,
    pub tp50_ms: f64,
    pub tp99_ms: f64,
    pub tp999_ms: f64,
    pub max_ms: f64,
    pub longest_pause_ms: f64,
    pub server_cpu_us_per_request: Option<f64>,
    pub loadgen_cpu_us_per_request: Option<f64>,
    pub reconnects: u64,
    pub errors: BTreeMap<String, u64>,
}

/// One slice of the measured window, which ends at `seconds`.
#[derive(Serialize)]
pub struct Point {
    pub seconds: f64,
    pub requests_per_second: f64,
    /// `None` if no request ended in this slice.
    pub tp99_ms: Option<f64>,
}

impl Report {
    pub(super) fn new(load: &Load, root: &str, tally: &Tally, pause: Nanos, cpu: &CpuUsed) -> Self {
        let seconds = load.duration.as_secs_f64();
        let succeeded = tally.slices.iter().map(|slice| slice.succeeded).sum::<u64>() as f64;
        let latency = tally.slices.iter().fold(histogram(), |sum, slice| sum + &slice.latency);
        let per_request =
            |used: Duration| (succeeded > 0.0).then(|| used.as_secs_f64() * 1e6 / succeeded);
        let summary = Summary {
            requests_per_second: succeeded / seconds,
            tp50_ms: quantile_ms(&latency, 0.5),
            tp99_ms: quantile_ms(&latency, 0.99),
            tp999_ms: quantile_ms(&latency, 0.999),
            max_ms: millis(latency.max()),
            longest_pause_ms: millis(pause),
            server_cpu_us_per_request: cpu.servers.and_then(per_request),
            loadgen_cpu_us_per_request: per_request(cpu.own),
            reconnects: tally.reconnects,
            errors: tally.faults.iter().map(|(fault, &count)| (fault.to_string(), count)).collect(),
        };
        let step = seconds / SLICES as f64;
        let timeline = tally.slices.iter().zip(1..).map(|(slice, number)| Point {
            seconds: step * f64::from(number),
            requests_per_second: slice.succeeded as f64 / step,
            tp99_ms: (!slice.latency.is_empty()).then(|| quantile_ms(&slice.latency, 0.99)),
        });
        Self {
            load: load.clone(),
            root: root.to_owned(),
            summary,
            watch_events: tally.events,
            timeline: timeline.collect(),
        }
    }
}

impl Summary {
    /// Each figure's median over the rounds. Errors and reconnects add up instead.
    pub fn of_rounds(rounds: &[&Self]) -> Self {
        let optional =
            |figure: fn(&Self) -> Option<f64>| median(rounds.iter().filter_map(|r| figure(r)));
        let always =
            |figure: fn(&Self) -> f64| median(rounds.iter().map(|r| figure(r))).unwrap_or(0.0);
        let mut errors = BTreeMap::new();
        for (kind, count) in rounds.iter().flat_map(|round| &round.errors) {
            *errors.entry(kind.clone()).or_default() += count;
        }
        Self {
            requests_per_second: always(|r| r.requests_per_second),
            tp50_ms: always(|r| r.tp50_ms),
            tp99_ms: always(|r| r.tp99_ms),
            tp999_ms: always(|r| r.tp999_ms),
            max_ms: always(|r| r.max_ms),
            longest_pause_ms: always(|r| r.longest_pause_ms),
            server_cpu_us_per_request: optional(|r| r.server_cpu_us_per_request),
            loadgen_cpu_us_per_request: optional(|r| r.loadgen_cpu_us_per_request),
            reconnects: rounds.iter().map(|round| round.reconnects).sum(),
            errors,
        }
    }
}

/// A column for each summary and, if there are two, one for the first divided by the second.
pub fn summary_table(load: &Load, columns: &[(&str, &Summary)]) -> String {
    type Figure = fn(&Summary) -> Option<f64>;
    let figures: [(&str, Figure); 8] = [
        ("Requests/s", |s| Some(s.requests_per_second)),
        ("TP50, ms", |s| Some(s.tp50_ms)),
        ("TP99, ms", |s| Some(s.tp99_ms)),
        ("TP99.9, ms", |s| Some(s.tp999_ms)),
        ("Maximum, ms", |s| Some(s.max_ms)),
        ("Longest pause, ms", |s| Some(s.longest_pause_ms)),
        ("Server CPU per request, µs", |s| s.server_cpu_us_per_request),
        ("Loadgen CPU per request, µs", |s| s.loadgen_cpu_us_per_request),
    ];
    let row = |title: &str, cell: &dyn Fn(&Summary) -> String| -> Vec<String> {
        let cells = columns.iter().map(|(_, summary)| cell(summary));
        std::iter::once(title.to_owned()).chain(cells).collect()
    };

    let mut header = vec![load.to_string()];
    header.extend(columns.iter().map(|(name, _)| name.to_string()));
    header.extend((columns.len() == 2).then(|| "Ratio".to_owned()));
    let mut rows = Vec::new();
    for (title, read) in figures {
        let mut cells = row(title, &|summary| figure(read(summary)));
        if let [(_, first), (_, second)] = columns {
            cells.push(figure(read(first).zip(read(second)).map(|(a, b)| a / b)));
        }
        rows.push(cells);
    }
    rows.push(row("Reconnects", &|summary| summary.reconnects.to_string()));
    rows.push(row("Errors", &|summary| summary.errors.values().sum::<u64>().to_string()));
    let kinds: BTreeMap<_, _> = columns.iter().flat_map(|(_, summary)| &summary.errors).collect();
    for kind in kinds.into_keys() {
        let count = |summary: &Summary| summary.errors.get(kind).unwrap_or(&0).to_string();
        rows.push(row(&format!("  {kind}"), &count));
    }
    output::table(header, rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_rounds_hides_no_error() {
        let round = |requests_per_second, lost| Summary {
            requests_per_second,
            errors: [("lost".to_owned(), lost)].into(),
            ..Summary::default()
        };
        let summary = Summary::of_rounds(&[&round(90.0, 0), &round(10.0, 3), &round(20.0, 0)]);
        assert_eq!(summary.requests_per_second, 20.0);
        assert_eq!(summary.errors["lost"], 3);
        assert_eq!(summary.server_cpu_us_per_request, None);
    }
}
