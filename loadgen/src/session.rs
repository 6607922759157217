//! A blocking session, for work that is done one step at a time.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use crate::protocol::{Credentials, Pipeline, Reply, take_frame};

const TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const WORD_REPLY_BYTES_MAX: u64 = 1 << 20;

/// Why a server that accepts connections may still give no session.
pub const REFUSAL_HINT: &str =
    "check that this is its client port, that it has a quorum, and its limit on connections";

pub struct Session {
    stream: TcpStream,
    pipeline: Pipeline,
    input: Vec<u8>,
    scratch: Box<[u8]>,
    /// The body of the latest answer.
    pub body: Vec<u8>,
    /// Watch events received so far.
    pub events: u64,
}

impl Session {
    pub fn open(server: SocketAddr) -> Result<Self> {
        let mut session = Self {
            stream: connect(server)?,
            pipeline: Pipeline::default(),
            input: Vec::new(),
            scratch: vec![0; 64 << 10].into(),
            body: Vec::new(),
            events: 0,
        };
        session.handshake().with_context(|| format!("no session from {server}; {REFUSAL_HINT}"))?;
        Ok(session)
    }

    fn handshake(&mut self) -> Result<()> {
        let mut credentials = Credentials::default();
        self.pipeline.handshake(&credentials, TIMEOUT);
        self.send()?;
        loop {
            self.receive()?;
            if let Some(frame) = take_frame(&mut &self.input[..])? {
                credentials.accept(frame)?;
                self.input.clear();
                return Ok(());
            }
        }
    }

    /// Sends requests, waits for every answer and returns how long that took.
    /// The first bad answer is the error, as a `Fault`.
    pub fn call(&mut self, requests: impl FnOnce(&mut Pipeline)) -> Result<Duration> {
        requests(&mut self.pipeline);
        let start = Instant::now();
        self.send()?;
        let mut verdict = Ok(());
        while self.pipeline.outstanding() > 0 {
            self.receive()?;
            let mut rest = &self.input[..];
            while let Some(frame) = take_frame(&mut rest)? {
                match self.pipeline.accept(frame)? {
                    Reply::Answer(answer) => {
                        verdict = verdict.and(answer.map(|body| body.clone_into(&mut self.body)));
                    }
                    Reply::Event => self.events += 1,
                    Reply::Pong => {}
                }
            }
            self.input.drain(..self.input.len() - rest.len());
        }
        verdict?;
        Ok(start.elapsed())
    }

    fn send(&mut self) -> io::Result<()> {
        self.stream.write_all(self.pipeline.output.drain(..).as_slice())
    }

    fn receive(&mut self) -> Result<()> {
        let count = self.stream.read(&mut self.scratch).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => anyhow!("no reply in {TIMEOUT:?}"),
            _ => error.into(),
        })?;
        ensure!(count > 0, "the server closed the connection");
        self.input.extend_from_slice(&self.scratch[..count]);
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // After a timeout there is no point in waiting again, and a session that cannot be
        // closed expires by itself.
        if self.pipeline.outstanding() == 0 {
            let _ = self.call(Pipeline::close_session);
        }
    }
}

/// Asks a four-letter word.
pub fn word(server: SocketAddr, word: &str) -> Result<String> {
    let mut stream = connect(server)?;
    stream.write_all(word.as_bytes())?;
    Ok(io::read_to_string(stream.take(WORD_REPLY_BYTES_MAX))?)
}

fn connect(server: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&server, CONNECT_TIMEOUT)
        .with_context(|| format!("cannot reach {server}; check that a server listens there"))?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    Ok(stream)
}
