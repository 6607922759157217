//! One connection's bytes: through compression and TLS, if chosen, to a socket.
//!
//! Sending never blocks. A server stops reading from a client that leaves its replies unread, so
//! what the socket does not take at once is sent while waiting for them.

use std::collections::VecDeque;
use std::io::{BufRead, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use rustls::ClientConnection;
use socket2::{Domain, Socket, Type};

use super::{Endpoint, blocks};
use crate::source;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const SILENCE_MAX: Duration = Duration::from_secs(30);
/// How often a wait looks at the clock.
const TICK: Duration = Duration::from_millis(250);
const READ_BYTES: usize = 64 << 10;

pub struct Link {
    socket: Socket,
    deadline: Option<Instant>,
    tls: Option<Box<ClientConnection>>,
    /// Received TLS records.
    records: Vec<u8>,
    /// Received compressed blocks, once the stream is compressed.
    blocks: Option<Vec<u8>>,
    unsent: VecDeque<u8>,
    /// What the server has said. The owner drains what it has used.
    pub input: Vec<u8>,
}

impl Link {
    /// Connects and sends `greeting`. One of very many connections gives its `number`.
    pub fn connect(endpoint: &Endpoint, number: Option<usize>, greeting: &[u8]) -> Result<Self> {
        let server = endpoint.address;
        let socket = Socket::new(Domain::for_address(server), Type::STREAM, None)?;
        number.map_or(Ok(()), |number| source::spread(&socket, server, number))?;
        socket
            .connect_timeout(&server.into(), CONNECT_TIMEOUT)
            .with_context(|| format!("cannot reach {server}; check that a server listens there"))?;
        socket.set_tcp_nodelay(true)?;
        socket.set_read_timeout(Some(TICK))?;
        let tls = endpoint.tls.clone().map(|(config, name)| ClientConnection::new(config, name));
        let mut tls = tls.transpose()?.map(Box::new);
        tls.iter_mut().for_each(|tls| tls.set_buffer_limit(None));
        let mut link = Self {
            socket,
            deadline: endpoint.deadline,
            tls,
            records: Vec::new(),
            blocks: None,
            unsent: VecDeque::new(),
            input: Vec::new(),
        };
        link.send(greeting)?;
        Ok(link)
    }

    /// Completes the TLS handshake, if any, which lets the greeting out.
    pub fn secure(&mut self) -> Result<()> {
        while self.tls.as_ref().is_some_and(|tls| tls.is_handshaking()) {
            self.receive()?;
        }
        Ok(())
    }

    /// From here on, both directions are compressed.
    pub fn compress(&mut self) {
        self.blocks = Some(std::mem::take(&mut self.input));
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        let packed = self.blocks.is_some().then(|| blocks::pack(bytes));
        let bytes = packed.as_deref().unwrap_or(bytes);
        match &mut self.tls {
            Some(tls) => tls.writer().write_all(bytes)?,
            None => self.unsent.extend(bytes),
        }
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.unsent)?;
        }
        while !self.unsent.is_empty() {
            let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
            match send(&self.socket, self.unsent.as_slices().0, flags) {
                Err(Errno::AGAIN) => break,
                sent => self.unsent.consume(sent?),
            }
        }
        Ok(())
    }

    /// Waits for bytes from the server. They may be too few to add to `input`.
    pub fn receive(&mut self) -> Result<()> {
        ensure!(self.receive_or_end()?, "the server closed the connection");
        Ok(())
    }

    /// The same, but returns `false` if the server closed the connection.
    pub fn receive_or_end(&mut self) -> Result<bool> {
        let count = self.read()?;
        if let Some(tls) = &mut self.tls {
            let decrypted = self.blocks.as_mut().unwrap_or(&mut self.input);
            let mut records = &self.records[..];
            while !records.is_empty() && tls.read_tls(&mut records)? > 0 {
                let ready = tls.process_new_packets()?.plaintext_bytes_to_read();
                let start = decrypted.len();
                decrypted.resize(start + ready, 0);
                tls.reader().read_exact(&mut decrypted[start..])?;
            }
            self.records.clear();
            self.flush()?;
        }
        if let Some(blocks) = &mut self.blocks {
            blocks::unpack(blocks, &mut self.input)?;
        }
        Ok(count > 0)
    }

    /// Reads once into the outermost layer's buffer.
    fn read(&mut self) -> Result<usize> {
        let start = Instant::now();
        loop {
            let now = Instant::now();
            ensure!(self.deadline.is_none_or(|end| now < end), "not done within the time limit");
            ensure!(now - start < SILENCE_MAX, "no reply in {SILENCE_MAX:?}");
            let mut flags = RecvFlags::empty();
            if !self.unsent.is_empty() {
                let either = PollFd::new(&self.socket, PollFlags::IN | PollFlags::OUT);
                poll(&mut [either], Some(&TICK.try_into()?))?;
                self.flush()?;
                flags = RecvFlags::DONTWAIT;
            }
            let buffer = match (&self.tls, &mut self.blocks) {
                (Some(_), _) => &mut self.records,
                (None, Some(blocks)) => blocks,
                (None, None) => &mut self.input,
            };
            buffer.reserve(READ_BYTES);
            match recv(&self.socket, spare_capacity(buffer), flags) {
                Err(Errno::AGAIN | Errno::INTR) => {}
                received => return Ok(received?.0),
            }
        }
    }
}
