//! Many sessions that act together, from one thread.

use anyhow::Result;

use super::{Endpoint, Session};
use crate::protocol::Pipeline;

#[derive(Default)]
pub struct Crowd {
    sessions: Vec<Session>,
}

impl Crowd {
    /// How many sessions are asked for before the first answer is read.
    const WAVE: usize = 1000;

    pub fn open(endpoint: &Endpoint, count: usize) -> Result<Self> {
        let mut crowd = Self::default();
        while crowd.size() < count {
            crowd.grow(endpoint, count)?;
        }
        Ok(crowd)
    }

    pub fn size(&self) -> usize {
        self.sessions.len()
    }

    /// Opens one more wave of sessions, on the way to `count`.
    pub fn grow(&mut self, endpoint: &Endpoint, count: usize) -> Result<()> {
        let first = self.size();
        for number in first..count.min(first + Self::WAVE) {
            self.sessions.push(Session::connect(endpoint, Some(number))?);
        }
        Session::establish(endpoint, &mut self.sessions[first..])
    }

    /// Has each session make its requests, and then waits for all the answers.
    pub fn call(&mut self, requests: impl Fn(&mut Pipeline, usize)) -> Result<()> {
        for (number, session) in self.sessions.iter_mut().enumerate() {
            session.send(|pipeline| requests(pipeline, number))?;
        }
        self.sessions.iter_mut().try_for_each(Session::wait)
    }

    /// Waits until each session has had `count` watch events in all.
    pub fn await_events(&mut self, count: usize) -> Result<()> {
        self.sessions.iter_mut().try_for_each(|session| session.await_events(count))
    }

    pub fn events(&self) -> usize {
        self.sessions.iter().map(|session| session.events).sum()
    }

    pub fn close(&mut self) -> Result<()> {
        self.sessions.iter_mut().try_for_each(Session::begin_close)?;
        self.sessions.iter_mut().try_for_each(Session::wait)
    }

    /// Drops the connections and leaves the sessions to expire.
    pub fn abandon(mut self) {
        self.sessions.drain(..).for_each(Session::abandon);
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        // One by one, they would each wait for a write. Those that fail expire by themselves.
        let _ = self.close();
    }
}
