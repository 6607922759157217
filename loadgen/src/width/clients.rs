//! The cases in which sessions or watches are many. Counts are those of the full size.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::data::DEPTH;
use super::trial::Trial;
use crate::client::{Crowd, Session};
use crate::protocol::{Mode, Pipeline, op};
use crate::{process, stats, tree};

/// The least that a server grants by default.
const SHORT_SESSION_TIMEOUT: Duration = Duration::from_secs(4);
/// ZooKeeper logs a close with the path of every ephemeral, in a record that must fit 1 MiB.
const ZOOKEEPER_EPHEMERALS_MAX: usize = 25_000;

/// From a set to the last watcher's event, as the median of a few rounds.
pub fn watchers(trial: &mut Trial, count: usize) -> Result<()> {
    const ROUNDS: usize = 5;
    let count = crowd_size(trial, count)?;
    let (mut crowd, mut writer) = (Crowd::open(&trial.endpoint, count)?, trial.session()?);
    trial.time_with_bystander("notify", count, |t| {
        let mut seconds = Vec::new();
        for round in 1..=ROUNDS {
            crowd.call(|p, _| p.get(&t.parent, true, 0))?;
            let start = Instant::now();
            writer.call(|p| p.set(&t.parent, 0))?;
            crowd.await_events(round)?;
            seconds.push(start.elapsed().as_secs_f64());
        }
        expect_events(crowd.events(), count * ROUNDS)?;
        Ok(Duration::from_secs_f64(stats::median(seconds.into_iter()).expect("there were rounds")))
    })
}

/// Firing is timed from the first write to the last event.
pub fn watches(trial: &mut Trial, count: usize) -> Result<()> {
    let (count, mut watcher) = (trial.scaled(count), trial.session()?);
    trial.time("create the nodes", count, |t| {
        tree::in_multis(&mut watcher, count, |p, n| p.create(t.child(n), 0))
    })?;
    trial.time("set", count, |t| watch_children(t, &mut watcher, count))?;
    let mut writer = trial.session()?;
    trial.time_with_bystander("fire", count, |t| {
        let start = Instant::now();
        thread::scope(|scope| {
            let notified = scope.spawn(|| watcher.await_events(count).map(|()| start.elapsed()));
            tree::in_multis(&mut writer, count, |p, n| p.set(t.child(n), 0))?;
            notified.join().expect("the watcher panicked")
        })
    })?;
    watcher.call(|p| p.sync(&trial.parent))?;
    expect_events(watcher.events, count)
}

pub fn storm(trial: &mut Trial, count: usize) -> Result<()> {
    let (count, mut crowd) = (crowd_size(trial, count)?, Crowd::default());
    trial.time_with_bystander("open", count, |t| {
        stats::timed(|| Crowd::open(&t.endpoint, count).map(|opened| crowd = opened))
    })?;
    trial.time_with_bystander("close", count, |_| stats::timed(|| crowd.close()))
}

/// From the first deletion to the last, as a client that watches every ephemeral sees them.
pub fn expiry(trial: &mut Trial, count: usize) -> Result<()> {
    let count = crowd_size(trial, count)?;
    let endpoint = trial.endpoint.with_session_timeout(SHORT_SESSION_TIMEOUT);
    let (mut crowd, mut observer) = (Crowd::default(), trial.session()?);
    let sign_of_life = |p: &mut Pipeline, _| p.get(&trial.parent, false, 0);
    while let first = crowd.size()
        && first < count
    {
        crowd.grow(&endpoint, count)?;
        crowd.call(|p, n| if n < first { sign_of_life(p, n) } else { own_child(trial, p, n) })?;
    }
    watch_children(trial, &mut observer, count)?;
    crowd.call(sign_of_life)?;
    ensure!(observer.events == 0, "sessions expired while others were still being opened");
    trial.time_with_bystander("first to last deletion", count, |_| {
        crowd.abandon();
        observer.await_events(1)?;
        stats::timed(|| observer.await_events(count))
    })?;
    expect_no_children(trial, &mut observer)?;
    expect_events(observer.events, count)
}

/// Closing is timed until another client has seen that the ephemerals are gone.
pub fn ephemerals(trial: &mut Trial, count: usize) -> Result<()> {
    let (count, mut owner) = (trial.scaled(count), trial.session()?);
    // Of the servers that speak this protocol, ZooKeeper is one that has no feature flags.
    ensure!(
        count <= ZOOKEEPER_EPHEMERALS_MAX || !trial.session()?.feature_flags()?.is_empty(),
        "not tried: closing a session with over {ZOOKEEPER_EPHEMERALS_MAX} ephemerals would \
         leave ZooKeeper with a log that it cannot read; lower --scale"
    );
    trial
        .time("create", count, |t| tree::in_multis(&mut owner, count, |p, n| own_child(t, p, n)))?;
    let mut observer = trial.session()?;
    trial.time_with_bystander("close their session", count, |t| {
        Ok(owner.close()? + expect_no_children(t, &mut observer)?)
    })
}

fn crowd_size(trial: &Trial, full_size: usize) -> Result<usize> {
    let count = trial.scaled(full_size);
    process::allow_connections(count).map(|()| count)
}

fn own_child(trial: &Trial, pipeline: &mut Pipeline, number: usize) {
    pipeline.create_as(op::CREATE, Mode::Ephemeral, trial.child(number), 0);
}

fn watch_children(trial: &Trial, session: &mut Session, count: usize) -> Result<Duration> {
    session.stream(count, DEPTH, |p, n| p.get(trial.child(n), true, 0))
}

fn expect_no_children(trial: &Trial, session: &mut Session) -> Result<Duration> {
    session.call(|p| {
        // Without it, a read need not show what another session has been told.
        p.sync(&trial.parent);
        p.list(op::GET_CHILDREN, &trial.parent, false, 0);
    })
}

fn expect_events(events: usize, watches: usize) -> Result<()> {
    ensure!(events == watches, "{events} events for {watches} watches");
    Ok(())
}
