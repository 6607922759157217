//! A blocking session. The first bad answer is a method's error, as a `Fault`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::link::Link;
use super::{Endpoint, REFUSAL_HINT};
use crate::protocol::{
    Credentials, Expect, Fault, NO_WATCH, Pipeline, Reply, bytes, code, op, take_frame,
};

const PING_INTERVAL: Duration = Duration::from_secs(5);

pub struct Session {
    link: Link,
    pipeline: Pipeline,
    /// Whether it is ours to close.
    open: bool,
    /// Watch events received so far.
    pub events: usize,
}

impl Session {
    pub fn open(endpoint: &Endpoint) -> Result<Self> {
        let mut session = Self::connect(endpoint, None)?;
        Self::establish(endpoint, std::slice::from_mut(&mut session))?;
        Ok(session)
    }

    /// Asks for a session, which is of use only after [`Self::establish`].
    pub(super) fn connect(endpoint: &Endpoint, number: Option<usize>) -> Result<Self> {
        let mut pipeline = Pipeline::default();
        pipeline.handshake(&Credentials::default(), endpoint.session_timeout, endpoint.compressed);
        let link = Link::connect(endpoint, number, pipeline.output.drain(..).as_slice())?;
        Ok(Self { link, pipeline, open: false, events: 0 })
    }

    /// Takes all through each stage before the next, so that the server has them at once.
    pub(super) fn establish(endpoint: &Endpoint, sessions: &mut [Self]) -> Result<()> {
        (sessions.iter_mut().try_for_each(|session| session.link.secure()))
            .and_then(|()| sessions.iter_mut().try_for_each(|session| session.accept(endpoint)))
            .with_context(|| format!("no session from {}; {REFUSAL_HINT}", endpoint.address))
    }

    fn accept(&mut self, endpoint: &Endpoint) -> Result<()> {
        loop {
            if let Some(frame) = take_frame(&mut &self.link.input[..])? {
                Credentials::default().accept(frame)?;
                self.link.input.clear();
                if endpoint.compressed {
                    self.link.compress();
                }
                self.open = true;
                return Ok(());
            }
            self.link.receive()?;
        }
    }

    /// Sends requests, waits for every answer and returns how long that took.
    pub fn call(&mut self, requests: impl FnOnce(&mut Pipeline)) -> Result<Duration> {
        requests(&mut self.pipeline);
        let start = Instant::now();
        self.send(|_| {})?;
        self.wait()?;
        Ok(start.elapsed())
    }

    /// Returns the body of the answer to one request.
    pub fn fetch(&mut self, request: impl FnOnce(&mut Pipeline)) -> Result<Vec<u8>> {
        let mut answer = Vec::new();
        self.send(request)?;
        while self.pipeline.outstanding() > 0 {
            self.receive(|body| answer = body.to_vec())??;
        }
        Ok(answer)
    }

    /// Asks as ClickHouse does. As a session's first request, this also selects its dialect.
    pub fn feature_flags(&mut self) -> Result<Vec<u8>> {
        let path = "/keeper/feature_flags";
        match self.fetch(|p| p.on_path(op::GET_DATA, path, &NO_WATCH, Expect::Anything)) {
            Ok(body) => Ok(bytes(&mut &body[..])?.to_vec()),
            Err(error) if error.downcast_ref() == Some(&Fault::Server(code::NO_NODE)) => {
                Ok(Vec::new())
            }
            Err(error) => Err(error.context(format!("cannot read {path}"))),
        }
    }

    /// Makes `count` numbered requests, keeping `depth` in flight, and returns how long that took.
    pub fn stream(
        &mut self,
        count: usize,
        depth: usize,
        request: impl Fn(&mut Pipeline, usize),
    ) -> Result<Duration> {
        let (start, mut numbers) = (Instant::now(), 0..count);
        while !numbers.is_empty() || self.pipeline.outstanding() > 0 {
            let room = depth - self.pipeline.outstanding();
            self.send(|p| numbers.by_ref().take(room).for_each(|number| request(p, number)))?;
            self.receive(|_| {})??;
        }
        Ok(start.elapsed())
    }

    /// Waits until the session has had `count` watch events in all.
    pub fn await_events(&mut self, count: usize) -> Result<()> {
        let mut pinged = Instant::now();
        while self.events < count {
            // Events do not keep a session alive, however long they flow.
            if pinged.elapsed() > PING_INTERVAL {
                self.send(Pipeline::ping)?;
                pinged = Instant::now();
            }
            self.receive(|_| {})
                .with_context(|| format!("{} of {count} events", self.events))??;
        }
        Ok(())
    }

    /// Ends the session, and returns how long that took.
    pub fn close(mut self) -> Result<Duration> {
        self.open = false;
        self.call(Pipeline::close_session)
    }

    /// Sends the last request, whose answer [`Self::wait`] takes.
    pub(super) fn begin_close(&mut self) -> Result<()> {
        if std::mem::take(&mut self.open) { self.send(Pipeline::close_session) } else { Ok(()) }
    }

    /// Drops the connection and leaves the session to expire.
    pub(super) fn abandon(mut self) {
        self.open = false;
    }

    pub(super) fn send(&mut self, requests: impl FnOnce(&mut Pipeline)) -> Result<()> {
        requests(&mut self.pipeline);
        self.link.send(self.pipeline.output.drain(..).as_slice())
    }

    /// Takes every answer even after a bad one, so that the session can go on.
    pub(super) fn wait(&mut self) -> Result<()> {
        let mut verdict = Ok(());
        while self.pipeline.outstanding() > 0 {
            verdict = verdict.and(self.receive(|_| {})?);
        }
        Ok(verdict?)
    }

    /// The outer error is the connection's, and the inner one that of the first bad answer.
    fn receive(&mut self, mut on_answer: impl FnMut(&[u8])) -> Result<Result<(), Fault>> {
        self.link.receive()?;
        let (mut rest, mut verdict) = (&self.link.input[..], Ok(()));
        while let Some(frame) = take_frame(&mut rest)? {
            match self.pipeline.accept(frame)? {
                Reply::Answer(answer) => verdict = verdict.and(answer.map(&mut on_answer)),
                Reply::Event => self.events += 1,
                Reply::Pong => {}
            }
        }
        self.link.input.drain(..self.link.input.len() - rest.len());
        Ok(verdict)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // After a timeout there is no point in waiting again, and a session that cannot be
        // closed expires by itself.
        if self.pipeline.outstanding() == 0 {
            let _ = self.begin_close().and_then(|()| self.wait());
        }
    }
}
