//! Checksummed frames on a socket.
//!
//! A frame is its length, the CRC-32 of its body and the CRC-32 of those two (little-endian
//! `u32`s), then a postcard message. A damaged length is thus caught before it is believed.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::tls::Transport;
use crate::cluster::raft::entry::decode;
use crate::limits::ENTRY_BYTES_MAX;
use crate::runtime::{self, Sleep, Stream};

const HEADER_BYTES: usize = 12;
/// Until a peer has proved itself.
const GREETING_BYTES_MAX: usize = 1 << 10;
const FRAME_BYTES_MAX: usize = ENTRY_BYTES_MAX + (2 << 20);
const READ_BYTES_MIN: usize = 16 << 10;
/// A buffer that one large frame made larger than this is given back.
const BUFFER_BYTES_KEPT: usize = 4 << 20;

pub struct Channel {
    stream: Transport,
    frame_bytes_max: usize,
    /// `input[taken..filled]` has arrived and is not decoded yet.
    input: Vec<u8>,
    taken: usize,
    filled: usize,
    output: Vec<u8>,
    sent: usize,
    /// When bytes last moved, or when we began to wait for them.
    active_at: Instant,
    watchdog: Sleep,
}

impl Channel {
    pub fn new(stream: Stream) -> Self {
        Self::over(Transport::Plain(stream))
    }

    pub(super) fn over(stream: Transport) -> Self {
        Self {
            stream,
            frame_bytes_max: GREETING_BYTES_MAX,
            input: Vec::new(),
            taken: 0,
            filled: 0,
            output: Vec::new(),
            sent: 0,
            active_at: runtime::now(),
            watchdog: runtime::sleep(Duration::ZERO),
        }
    }

    pub fn trust(&mut self) {
        self.frame_bytes_max = FRAME_BYTES_MAX;
    }

    pub fn queue(&mut self, message: &impl Serialize) {
        encode_frame(message, &mut self.output);
    }

    pub fn unsent_bytes(&self) -> usize {
        self.output.len() - self.sent
    }

    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.sent < self.output.len() {
            self.sent += ready!(self.stream.poll_write(cx, &self.output[self.sent..]))?;
            self.active_at = runtime::now();
        }
        self.sent = 0;
        self.output.clear();
        self.output.shrink_to(BUFFER_BYTES_KEPT);
        self.stream.poll_flush(cx)
    }

    pub fn poll_receive<T: DeserializeOwned>(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<T>> {
        loop {
            let arrived = &self.input[self.taken..self.filled];
            if let Some((message, length)) = decode_frame(arrived, self.frame_bytes_max)? {
                self.taken += length;
                return Poll::Ready(Ok(message));
            }
            self.make_room();
            match ready!(self.stream.poll_read(cx, &mut self.input[self.filled..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into())),
                count => self.filled += count,
            }
            self.active_at = runtime::now();
        }
    }

    /// For a link on which the peer has nothing to say.
    pub fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<io::Error> {
        let spoke = || io::Error::new(io::ErrorKind::InvalidData, "it spoke out of turn");
        self.poll_receive::<()>(cx).map(|received| received.err().unwrap_or_else(spoke))
    }

    /// The buffer grows with the bytes that arrive, never with what a header claims.
    fn make_room(&mut self) {
        if self.taken > 0 {
            self.input.copy_within(self.taken..self.filled, 0);
            self.filled -= std::mem::take(&mut self.taken);
        }
        if self.filled == 0 && self.input.len() > BUFFER_BYTES_KEPT {
            self.input = Vec::new();
        }
        if self.input.len() - self.filled < READ_BYTES_MIN {
            self.input.resize(2 * self.filled + READ_BYTES_MIN, 0);
        }
    }

    /// Starts the time that [`Self::poll_stalled`] measures.
    pub fn expect_progress(&mut self) {
        self.active_at = runtime::now();
    }

    /// Ready once no byte has moved for `patience`.
    pub fn poll_stalled(&mut self, cx: &mut Context<'_>, patience: Duration) -> Poll<io::Error> {
        // The timer is set anew only when it fires, not for each message.
        while Pin::new(&mut self.watchdog).poll(cx).is_ready() {
            if runtime::now() >= self.active_at + patience {
                return Poll::Ready(io::ErrorKind::TimedOut.into());
            }
            self.watchdog = runtime::sleep_until(self.active_at + patience);
        }
        Poll::Pending
    }

    pub async fn send(&mut self, message: &impl Serialize, patience: Duration) -> io::Result<()> {
        self.queue(message);
        self.flush(patience).await
    }

    pub async fn flush(&mut self, patience: Duration) -> io::Result<()> {
        self.within(patience, Self::poll_flush).await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self, patience: Duration) -> io::Result<T> {
        self.within(patience, Self::poll_receive).await
    }

    pub async fn call<T: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        patience: Duration,
    ) -> io::Result<T> {
        self.send(request, patience).await?;
        self.receive(patience).await
    }

    async fn within<T>(
        &mut self,
        patience: Duration,
        step: impl Fn(&mut Self, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> io::Result<T> {
        self.expect_progress();
        let done = poll_fn(|cx| match step(self, cx) {
            Poll::Pending => self.poll_stalled(cx, patience).map(Err),
            done => done,
        });
        let result = done.await;
        // The next wait may be less patient than this one.
        self.watchdog = runtime::sleep(Duration::ZERO);
        result
    }
}

pub fn encode_frame(message: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len();
    out.put_bytes(0, HEADER_BYTES);
    postcard::to_extend(message, out).expect("our messages have a known length");
    let (header, body) = out[start..].split_at_mut(HEADER_BYTES);
    let (fields, mut check) = header.split_at_mut(8);
    let mut cursor = &mut *fields;
    cursor.put_u32_le(body.len().try_into().expect("a frame is far below 4 GiB"));
    cursor.put_u32_le(crc32fast::hash(body));
    check.put_u32_le(crc32fast::hash(fields));
}

/// The first message in `bytes` and the length of its frame, if all of it is there.
pub fn decode_frame<T: DeserializeOwned>(
    bytes: &[u8],
    body_bytes_max: usize,
) -> io::Result<Option<(T, usize)>> {
    let invalid = |cause: String| Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    let Some((mut header, rest)) = bytes.split_at_checked(HEADER_BYTES) else { return Ok(None) };
    let (length, body_crc) = (header.get_u32_le() as usize, header.get_u32_le());
    if header.get_u32_le() != crc32fast::hash(&bytes[..8]) {
        let causes = "a frame's header is damaged, or the peer uses TLS or is no Ringkeeper";
        return invalid(causes.into());
    }
    if length > body_bytes_max {
        return invalid(format!("a frame of {length} bytes is over the limit of {body_bytes_max}"));
    }
    let Some(body) = rest.get(..length) else { return Ok(None) };
    if crc32fast::hash(body) != body_crc {
        return invalid("a frame is damaged".into());
    }
    Ok(Some((decode(body)?, HEADER_BYTES + length)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_frame_decodes_only_when_whole(text in ".{0,80}") {
            let mut frame = Vec::new();
            encode_frame(&text, &mut frame);
            for cut in 0..frame.len() {
                prop_assert_eq!(decode_frame::<String>(&frame[..cut], 1024).unwrap(), None);
            }
            prop_assert_eq!(decode_frame(&frame, 1024).unwrap(), Some((text, frame.len())));
        }

        #[test]
        fn any_flipped_bit_is_an_error(text in ".{0,80}", at: prop::sample::Index, bit in 0..8u8) {
            let mut frame = Vec::new();
            encode_frame(&text, &mut frame);
            let at = at.index(frame.len());
            frame[at] ^= 1 << bit;
            prop_assert!(decode_frame::<String>(&frame, 1024).is_err());
        }
    }

    #[test]
    fn an_oversized_frame_is_refused_from_its_header() {
        let mut frame = Vec::new();
        encode_frame(&"x".repeat(2000), &mut frame);
        let error = decode_frame::<String>(&frame[..HEADER_BYTES], 1024).unwrap_err();
        assert_eq!(error.to_string(), "a frame of 2002 bytes is over the limit of 1024");
    }
}
