//! What a case works with, and the record of its timed steps.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::args::Width;
use crate::client::{Endpoint, Session};
use crate::{process, tree};

/// Keeps the bystander from being a load of its own.
const BYSTANDER_REST: Duration = Duration::from_millis(1);

#[derive(Serialize)]
pub struct Step {
    pub name: &'static str,
    pub items: usize,
    pub seconds: f64,
    pub us_per_item: f64,
    pub bystander_longest_ms: Option<f64>,
    /// Of the server's process, from the start of the case to the end of this step.
    pub resident_growth_mib: Option<f64>,
}

pub struct Trial {
    pub endpoint: Endpoint,
    /// The bystander's node.
    pub root: String,
    /// An empty node under the root.
    pub parent: String,
    pub steps: Vec<Step>,
    scale: f64,
    pid: Option<u32>,
    resident_bytes_before: u64,
}

impl Trial {
    pub fn new(endpoint: Endpoint, args: &Width) -> Result<Self> {
        let root = tree::fresh_root();
        Ok(Self {
            endpoint,
            parent: format!("{root}/p"),
            root,
            steps: Vec::new(),
            scale: args.scale,
            pid: args.pid,
            resident_bytes_before: args.pid.map_or(Ok(0), process::resident_bytes)?,
        })
    }

    pub fn plant(&self) -> Result<()> {
        let nodes = [&self.root, &self.parent];
        self.session()?.call(|p| nodes.iter().for_each(|path| p.create(path, 0))).map(drop)
    }

    pub fn session(&self) -> Result<Session> {
        Session::open(&self.endpoint)
    }

    pub fn scaled(&self, full_size: usize) -> usize {
        ((full_size as f64 * self.scale).round() as usize).max(1)
    }

    /// Records a step. `work` returns the time that counts.
    pub fn time(
        &mut self,
        name: &'static str,
        items: usize,
        work: impl FnOnce(&Self) -> Result<Duration>,
    ) -> Result<()> {
        let took = work(self).context(name)?;
        self.record(name, items, took, None)
    }

    /// The same, while another client reads and writes by turns.
    pub fn time_with_bystander(
        &mut self,
        name: &'static str,
        items: usize,
        work: impl FnOnce(&Self) -> Result<Duration>,
    ) -> Result<()> {
        let (mut session, done) = (self.session()?, AtomicBool::new(false));
        let (took, longest) = thread::scope(|scope| {
            let bystander = scope.spawn(|| stand_by(&mut session, &self.root, &done));
            let took = work(self);
            done.store(true, Relaxed);
            (took, bystander.join().expect("the bystander panicked"))
        });
        let took = took.context(name)?;
        self.record(name, items, took, Some(longest.context("the bystander").context(name)?))
    }

    fn record(
        &mut self,
        name: &'static str,
        items: usize,
        took: Duration,
        bystander_longest: Option<Duration>,
    ) -> Result<()> {
        let resident = self.pid.map(process::resident_bytes).transpose()?;
        let growth = resident.map(|now| now.saturating_sub(self.resident_bytes_before));
        self.steps.push(Step {
            name,
            items,
            seconds: took.as_secs_f64(),
            us_per_item: took.as_secs_f64() * 1e6 / items as f64,
            bystander_longest_ms: bystander_longest.map(|longest| longest.as_secs_f64() * 1e3),
            resident_growth_mib: growth.map(|bytes| bytes as f64 / f64::from(1 << 20)),
        });
        Ok(())
    }

    /// The path of the parent's `number`th child.
    pub fn child(&self, number: usize) -> impl Display {
        std::fmt::from_fn(move |f| write!(f, "{}/{:08x}", self.parent, scramble(number)))
    }
}

/// One to one, and out of order: names that only ascend are a sorted index's easiest case.
pub fn scramble(number: usize) -> u32 {
    (number as u32).wrapping_mul(0x9e37_79b1)
}

/// Returns the time of the longest request.
fn stand_by(session: &mut Session, path: &str, done: &AtomicBool) -> Result<Duration> {
    let mut longest = Duration::ZERO;
    loop {
        longest = longest.max(session.call(|p| p.get(path, false, 0))?);
        longest = longest.max(session.call(|p| p.set(path, 0))?);
        if done.load(Relaxed) {
            return Ok(longest);
        }
        thread::sleep(BYSTANDER_REST);
    }
}
