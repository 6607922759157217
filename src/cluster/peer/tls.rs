//! Mutual TLS under a peer link.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::greeting::refusal;
use crate::config::{Address, PeerTls};
use crate::runtime::{self, Stream};
use crate::tls::{Files, RELOAD_INTERVAL, Reloading, Texts, TlsError};

/// This node's certificate, and the authorities that it trusts.
pub struct Certificates(Arc<Reloading<(TlsConnector, TlsAcceptor)>>);

impl Certificates {
    /// Follows the files for as long as the result is kept.
    pub async fn load(tls: PeerTls) -> Result<Self, TlsError> {
        let PeerTls { certificate, key, ca, key_password, ca_password } = tls;
        let files = Files {
            table: "cluster.tls",
            certificate,
            key,
            ca: Some(ca),
            key_password,
            ca_password,
        };
        let ends = Arc::new(runtime::blocking(|| Reloading::new(files, Box::new(build))).await?);
        let followed = Arc::downgrade(&ends);
        runtime::spawn(async move {
            while let Some(ends) = followed.upgrade() {
                runtime::blocking(move || ends.reload()).await;
                runtime::sleep(RELOAD_INTERVAL).await;
            }
        });
        Ok(Self(ends))
    }

    /// The other end's certificate must name the host of `address`.
    pub async fn call(&self, stream: Stream, address: &str) -> io::Result<Transport> {
        let host = address.parse::<Address>().map_err(io::Error::other)?.host().to_owned();
        let name = ServerName::try_from(host)
            .map_err(|_| refusal("no certificate can name that host".into()))?;
        let secured = self.0.current().0.connect(name, Socket(stream)).await?;
        Ok(Transport::Secure(Box::new(secured.into())))
    }

    pub async fn answer(&self, stream: Stream) -> io::Result<Transport> {
        let secured = self.0.current().1.accept(Socket(stream)).await?;
        Ok(Transport::Secure(Box::new(secured.into())))
    }
}

fn build(texts: &Texts) -> Result<(TlsConnector, TlsAcceptor), TlsError> {
    let (mut client, mut server) = (texts.client()?, texts.server(false)?);
    // Links are few, and a resumed one would skip the check of the certificates.
    client.resumption = Resumption::disabled();
    server.send_tls13_tickets = 0;
    Ok((Arc::new(client).into(), Arc::new(server).into()))
}

/// Adds the cure to an error that TLS raised.
pub fn explain(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) {
        None => error,
        Some(cause) => refusal(format!(
            "TLS failed: {cause}. Each node needs [cluster.tls], with a certificate that its \
             peers' ca has signed and that names the host of its peer address"
        )),
    }
}

/// The bytes under a channel.
pub enum Transport {
    Plain(Stream),
    Secure(Box<TlsStream<Socket>>),
}

impl Transport {
    pub fn poll_read(&mut self, cx: &mut Context<'_>, into: &mut [u8]) -> Poll<io::Result<usize>> {
        match self {
            Self::Plain(stream) => stream.poll_read(cx, into),
            Self::Secure(stream) => {
                let mut buffer = ReadBuf::new(into);
                Pin::new(stream).poll_read(cx, &mut buffer).map_ok(|()| buffer.filled().len())
            }
        }
    }

    /// The bytes that it takes may wait for [`Self::poll_flush`].
    pub fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        match self {
            Self::Plain(stream) => stream.poll_write(cx, bytes),
            Self::Secure(stream) => Pin::new(stream).poll_write(cx, bytes),
        }
    }

    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self {
            Self::Plain(_) => Poll::Ready(Ok(())),
            Self::Secure(stream) => Pin::new(stream).poll_flush(cx),
        }
    }
}

/// A stream as tokio-rustls wants it.
pub struct Socket(Stream);

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.0.poll_read(cx, buffer.initialize_unfilled()).map_ok(|count| buffer.advance(count))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_close(cx)
    }
}
