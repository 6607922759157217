//! One connection to a node. Every future here may be dropped halfway.

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use ringkeeper::runtime::Stream;

use super::protocol::{Frame, Message};
use super::types::{SessionId, Zxid};

/// What opens or resumes a session.
#[derive(Clone)]
pub struct Ticket {
    pub session: SessionId,
    pub timeout: Duration,
    password: Bytes,
}

impl Ticket {
    pub fn fresh(timeout: Duration) -> Self {
        Self { session: 0, timeout, password: vec![0; 16].into() }
    }
}

pub struct Link {
    stream: Stream,
    chunk: Box<[u8]>,
    input: BytesMut,
    output: BytesMut,
}

impl Link {
    async fn connect(address: &str) -> Option<Self> {
        let (stream, chunk) = (Stream::connect(address).await.ok()?, vec![0; 4096].into());
        Some(Self { stream, chunk, input: BytesMut::new(), output: BytesMut::new() })
    }

    /// A ticket with no timeout says that the session has expired.
    pub async fn open(address: &str, ticket: &Ticket, seen: Zxid) -> Option<(Self, Ticket)> {
        let mut link = Self::connect(address).await?;
        let hello = Message::default().long(seen).int(ticket.timeout.as_millis() as i32);
        // A handshake has the protocol's version where a request has its xid.
        link.queue(0, hello.long(ticket.session).sized(&ticket.password).flag(false));
        let mut frame = link.receive().await?;
        let (_version, timeout) = (frame.int()?, Duration::from_millis(frame.int()? as u64));
        Some((link, Ticket { timeout, session: frame.long()?, password: frame.sized()? }))
    }

    pub async fn ask_word(address: &str, word: &str) -> Option<String> {
        let mut link = Self::connect(address).await?;
        link.output.put(word.as_bytes());
        while poll_fn(|cx| link.poll_more(cx)).await.ok()? > 0 {}
        String::from_utf8(link.input.into()).ok()
    }

    /// It leaves while we wait for a frame.
    pub fn queue(&mut self, xid: i32, message: Message) {
        self.output.put_u32(4 + message.0.len() as u32);
        self.output.put_i32(xid);
        self.output.put(&*message.0);
    }

    /// `None` once the connection has ended.
    pub async fn receive(&mut self) -> Option<Frame> {
        loop {
            if let Some(length) = self.input.first_chunk().map(|it| u32::from_be_bytes(*it))
                && self.input.len() >= 4 + length as usize
            {
                self.input.advance(4);
                return Some(Frame(self.input.split_to(length as usize).freeze()));
            }
            poll_fn(|cx| self.poll_more(cx)).await.ok().filter(|count| *count > 0)?;
        }
    }

    fn poll_more(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        while !self.output.is_empty()
            && let Poll::Ready(sent) = self.stream.poll_write(cx, &self.output)?
        {
            self.output.advance(sent);
        }
        let count = ready!(self.stream.poll_read(cx, &mut self.chunk))?;
        self.input.put(&self.chunk[..count]);
        Poll::Ready(Ok(count))
    }
}
