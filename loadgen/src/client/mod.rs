//! Blocking clients, for work that is done one step at a time.

mod blocks;
mod crowd;
mod link;
mod session;

pub use crowd::Crowd;
pub use session::Session;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustls::client::Resumption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};

use self::link::Link;
use crate::args::Target;

const WORD_REPLY_BYTES_MAX: usize = 1 << 20;

/// Why a server that accepts connections may still give no session.
pub const REFUSAL_HINT: &str =
    "check that this is its client port, that it has a quorum, and its limit on connections";

/// A server, and how to talk to it.
#[derive(Clone)]
pub struct Endpoint {
    address: SocketAddr,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    compressed: bool,
    session_timeout: Duration,
    /// From then on, every wait for the server fails.
    deadline: Option<Instant>,
}

impl Endpoint {
    pub fn plain(address: SocketAddr) -> Self {
        let session_timeout = Duration::from_secs(30);
        Self { address, tls: None, compressed: false, session_timeout, deadline: None }
    }

    pub fn new(target: &Target) -> Result<Self> {
        let name = target.tls_name.clone().unwrap_or_else(|| target.server.ip().into());
        let config = target.tls_ca.as_deref().map(|file| {
            tls_config(file).with_context(|| format!("cannot use {file:?}; give a PEM file"))
        });
        let tls = config.transpose()?.map(|config| (Arc::new(config), name));
        Ok(Self { tls, compressed: target.compressed, ..Self::plain(target.server) })
    }

    pub fn with_session_timeout(&self, session_timeout: Duration) -> Self {
        Self { session_timeout, ..self.clone() }
    }

    pub fn with_time_limit(&self, limit: Duration) -> Self {
        Self { deadline: Some(Instant::now() + limit), ..self.clone() }
    }

    /// Asks a four-letter word on `count` connections at once.
    pub fn ask(&self, word: &str, count: usize) -> Result<Vec<String>> {
        let links = (0..count).map(|_| Link::connect(self, None, word.as_bytes()));
        let answers = links.collect::<Result<Vec<_>>>()?.into_iter().map(|mut link| {
            while link.receive_or_end()? && link.input.len() < WORD_REPLY_BYTES_MAX {}
            Ok(String::from_utf8(link.input)?)
        });
        answers.collect()
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, which a benchmark can spare")]
fn tls_config(authorities: &Path) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(authorities)? {
        roots.add(certificate?)?;
    }
    ensure!(!roots.is_empty(), "it holds no certificate");
    let mut config =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
    // Each connection stands for a client of its own.
    config.resumption = Resumption::disabled();
    Ok(config)
}
