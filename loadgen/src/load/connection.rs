//! One non-blocking connection, and the session that outlives it.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use rustix::io::Errno;
use socket2::{Domain, Socket, Type};

use super::Shared;
use super::schedule::Nanos;
use super::tally::Tally;
use crate::protocol::{Credentials, Fault, Pipeline, Reply, take_frame};
use crate::source;
use crate::workload::Generator;

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Down,
    Handshaking,
    /// Waiting for the generator's home to be created.
    MovingIn,
    Ready,
    Closing,
}

pub struct Connection<'a> {
    shared: &'a Shared,
    index: usize,
    /// `None` on a connection that only pings.
    generator: Option<Box<Generator<'a>>>,
    pub phase: Phase,
    /// The session timeout that the server granted.
    pub timeout: Duration,
    stream: Option<TcpStream>,
    attempts: usize,
    credentials: Credentials,
    pipeline: Pipeline,
    /// The start of a frame whose end has not arrived.
    partial: Vec<u8>,
    /// For each request in flight, the time from which its latency counts.
    in_flight: VecDeque<Nanos>,
    sent: u64,
    last_heard: Instant,
}

impl<'a> Connection<'a> {
    pub fn busy(shared: &'a Shared, index: usize) -> Self {
        let generator = Some(Box::new(Generator::new(&shared.scene, index)));
        Self { generator, ..Self::idle(shared, index) }
    }

    pub fn idle(shared: &'a Shared, index: usize) -> Self {
        Self {
            shared,
            index,
            generator: None,
            phase: Phase::Down,
            timeout: shared.session_timeout,
            stream: None,
            attempts: 0,
            credentials: Credentials::default(),
            pipeline: Pipeline::default(),
            partial: Vec::new(),
            in_flight: VecDeque::new(),
            sent: 0,
            last_heard: Instant::now(),
        }
    }

    /// The server tried last. Connections are dealt out evenly, and move on after a loss.
    pub fn server(&self) -> SocketAddr {
        self.shared.servers[(self.index + self.attempts - 1) % self.shared.servers.len()]
    }

    pub fn planned(&self, nth: u64) -> Option<Nanos> {
        self.generator.as_ref().and_then(|_| self.shared.schedule.planned(self.index, nth))
    }

    /// Whether requests are in flight or still to be sent at a fixed rate.
    pub fn has_work(&self) -> bool {
        !self.in_flight.is_empty() || self.planned(self.sent).is_some()
    }

    pub fn connect(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        self.attempts += 1;
        let server = self.server();
        let socket = Socket::new(Domain::for_address(server), Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        socket.set_tcp_nodelay(true)?;
        if self.generator.is_none() {
            source::spread(&socket, server, self.index)?;
        }
        match socket.connect(&server.into()) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INPROGRESS) => {}
            other => other?,
        }
        let stream = self.stream.insert(TcpStream::from_std(socket.into()));
        registry.register(stream, token, Interest::READABLE | Interest::WRITABLE)?;
        self.pipeline.handshake(&self.credentials, self.shared.session_timeout, false);
        (self.phase, self.last_heard) = (Phase::Handshaking, Instant::now());
        Ok(())
    }

    /// Takes what has arrived and sends what is due: as a rule, one read and one write.
    pub fn handle(
        &mut self,
        event: &Event,
        scratch: &mut [u8],
        tally: &mut Tally,
    ) -> io::Result<()> {
        let mut readable = event.is_readable() || event.is_read_closed();
        while readable && let Some(stream) = &mut self.stream {
            let count = match stream.read(scratch) {
                Ok(0) => return Err(io::Error::other("the server closed the connection")),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                other => other?,
            };
            self.last_heard = Instant::now();
            self.receive(&scratch[..count], tally)
                .inspect_err(|&fault| tally.fault(fault))
                .map_err(io::Error::other)?;
            // A short read has emptied the socket, but a close behind it brings no new event.
            readable = count == scratch.len() || event.is_read_closed();
        }
        self.send(Instant::now())
    }

    fn receive(&mut self, bytes: &[u8], tally: &mut Tally) -> Result<(), Fault> {
        if self.partial.is_empty() {
            let rest = self.take_frames(bytes, tally)?;
            self.partial.extend_from_slice(rest);
        } else {
            let mut joined = std::mem::take(&mut self.partial);
            joined.extend_from_slice(bytes);
            let rest = self.take_frames(&joined, tally)?.len();
            joined.drain(..joined.len() - rest);
            self.partial = joined;
        }
        Ok(())
    }

    /// Returns the bytes after the last whole frame.
    fn take_frames<'b>(
        &mut self,
        mut input: &'b [u8],
        tally: &mut Tally,
    ) -> Result<&'b [u8], Fault> {
        let Shared { pulse, schedule, .. } = self.shared;
        let now = pulse.time(self.last_heard).unwrap_or(0);
        let mut answers = 0;
        while let Some(frame) = take_frame(&mut input)? {
            if self.phase == Phase::Handshaking {
                self.begin_session(frame)?;
                continue;
            }
            match (self.pipeline.accept(frame)?, self.phase) {
                (Reply::Pong, _) => {}
                (Reply::Event, _) => tally.events += u64::from(schedule.window.contains(&now)),
                (Reply::Answer(answer), Phase::MovingIn) => {
                    answer?;
                    self.phase = Phase::Ready;
                }
                (Reply::Answer(answer), _) => {
                    // Answers that come after `close` have been written off already.
                    if let Some(planned) = self.in_flight.pop_front() {
                        tally.record(planned, now, answer.map(drop));
                        answers += 1;
                    }
                }
            }
        }
        if answers > 0 {
            pulse.beat(answers, now, &schedule.window);
        }
        Ok(input)
    }

    fn begin_session(&mut self, frame: &[u8]) -> Result<(), Fault> {
        self.timeout = self.credentials.accept(frame)?;
        self.phase = Phase::Ready;
        if let Some(generator) = &mut self.generator {
            generator.move_in(&mut self.pipeline);
            self.phase = Phase::MovingIn;
        }
        Ok(())
    }

    /// Sends the requests that are due, as far as the depth allows.
    pub fn send(&mut self, instant: Instant) -> io::Result<()> {
        let Shared { pulse, schedule, depth, .. } = self.shared;
        if let (Phase::Ready, Some(generator), Some(now)) =
            (self.phase, &mut self.generator, pulse.time(instant))
        {
            while self.in_flight.len() < *depth
                && let Some(planned) = schedule.due(self.index, self.sent, now)
            {
                generator.send(&mut self.pipeline);
                self.in_flight.push_back(planned);
                self.sent += 1;
            }
        }
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        let output = &mut self.pipeline.output;
        while !output.is_empty()
            && let Some(stream) = &mut self.stream
        {
            match stream.write(output) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                other => drop(output.drain(..other?)),
            }
        }
        Ok(())
    }

    /// To be called three times per session timeout. Pings if quiet, and gives up on a silent
    /// server when the Java client would.
    pub fn keep_alive(&mut self, instant: Instant) -> io::Result<()> {
        let silence = instant.duration_since(self.last_heard);
        if self.phase != Phase::Down && silence > self.timeout * 2 / 3 {
            return Err(ErrorKind::TimedOut.into());
        }
        if self.phase == Phase::Ready && silence > self.timeout / 6 {
            self.pipeline.ping();
        }
        self.flush()
    }

    pub fn drop_socket(&mut self, tally: &mut Tally) {
        let now = self.shared.pulse.time(Instant::now()).unwrap_or(0);
        self.in_flight.drain(..).for_each(|planned| tally.record(planned, now, Err(Fault::Lost)));
        tally.reconnects += u64::from(self.phase == Phase::Ready);
        (self.phase, self.stream) = (Phase::Down, None);
        self.partial.clear();
    }

    /// Records every request still unanswered or unsent with the time that it has waited, and
    /// ends the session, so that its expiry does not fall into a later run.
    pub fn close(&mut self, now: Nanos, tally: &mut Tally) -> io::Result<()> {
        let in_flight = std::mem::take(&mut self.in_flight);
        let unsent = (self.sent..).map_while(|nth| self.planned(nth));
        for planned in in_flight.into_iter().chain(unsent) {
            tally.record(planned, now, Err(Fault::Unanswered));
        }
        if self.phase == Phase::Ready {
            self.phase = Phase::Closing;
            self.pipeline.close_session();
        } else {
            self.drop_socket(tally);
        }
        self.flush()
    }

    pub fn is_closed(&self) -> bool {
        self.phase == Phase::Down || self.pipeline.outstanding() == 0
    }
}
