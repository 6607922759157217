//! The TLS settings of the secure client port, which follow their PEM files.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection};

use super::shared::lock;
use crate::config::{ClientAuth, Tls};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("cannot use {path:?} as tls.{key}: {cause}. {cure}")]
pub struct TlsError {
    key: &'static str,
    path: PathBuf,
    cause: String,
    cure: &'static str,
}

/// One of the files, with what an error says about it.
struct Source<'a> {
    key: &'static str,
    path: &'a Path,
    cure: &'static str,
}

impl Source<'_> {
    fn blame(&self, cause: impl Display) -> TlsError {
        TlsError {
            key: self.key,
            path: self.path.into(),
            cause: cause.to_string(),
            cure: self.cure,
        }
    }

    fn read(&self) -> Result<Vec<u8>, TlsError> {
        std::fs::read(self.path).map_err(|error| self.blame(error))
    }

    fn certificates(&self, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
            Ok(certificates) if certificates.is_empty() => Err(self.blame("it has no certificate")),
            parsed => parsed.map_err(|error| self.blame(error)),
        }
    }
}

/// The certificate, the key and, if clients are asked for certificates, the authorities.
fn sources(tls: &Tls) -> Vec<Source<'_>> {
    let cure = "Name a readable PEM file with the server's certificate, then its issuers";
    let mut sources = vec![Source { key: "certificate", path: &tls.certificate, cure }];
    let cure = "Name a readable PEM file with the unencrypted private key of tls.certificate";
    sources.push(Source { key: "key", path: &tls.key, cure });
    if tls.client_auth != ClientAuth::None {
        let cure = "Name a readable PEM file with the issuers of the clients' certificates";
        sources.push(Source { key: "ca", path: tls.ca.as_deref().unwrap_or(Path::new("")), cure });
    }
    sources
}

/// The text of each of the [`sources`].
type Contents = Result<Vec<Vec<u8>>, TlsError>;

fn read(tls: &Tls) -> Contents {
    sources(tls).iter().map(Source::read).collect()
}

#[expect(deprecated, reason = "ring lacks only the post-quantum algorithms")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn build(tls: &Tls, contents: Contents) -> Result<Arc<ServerConfig>, TlsError> {
    let (sources, pem) = (sources(tls), contents?);
    let chain = sources[0].certificates(&pem[0])?;
    let key = PrivateKeyDer::from_pem_slice(&pem[1]).map_err(|error| sources[1].blame(error))?;
    let verifier = match sources.get(2) {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(ca) => {
            let mut roots = RootCertStore::empty();
            for certificate in ca.certificates(&pem[2])? {
                roots.add(certificate).map_err(|error| ca.blame(error))?;
            }
            let mut verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
            if tls.client_auth == ClientAuth::Want {
                verifier = verifier.allow_unauthenticated();
            }
            verifier.build().map_err(|error| ca.blame(error))?
        }
    };
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key);
    config.map(Arc::new).map_err(|error| sources[1].blame(error))
}

pub struct Acceptor {
    files: Tls,
    /// What the last look found, so that each change is acted on, or complained about, once.
    seen: Mutex<Contents>,
    config: Mutex<Arc<ServerConfig>>,
}

impl Acceptor {
    pub fn new(files: &Tls) -> Result<Self, TlsError> {
        let contents = read(files);
        let config = build(files, contents.clone())?;
        Ok(Self { files: files.clone(), seen: contents.into(), config: config.into() })
    }

    pub fn accept(&self) -> Result<ServerConnection, rustls::Error> {
        let config = lock(&self.config).clone();
        let mut connection = ServerConnection::new(config)?;
        // The connection's output is bounded before it gets here.
        connection.set_buffer_limit(None);
        Ok(connection)
    }

    /// Blocks on the file system. Files that cannot be used leave the old settings in force.
    pub fn reload(&self) {
        let contents = read(&self.files);
        let mut seen = lock(&self.seen);
        if *seen == contents {
            return;
        }
        seen.clone_from(&contents);
        match build(&self.files, contents) {
            Ok(config) => {
                *lock(&self.config) = config;
                tracing::info!("reloaded the TLS files");
            }
            Err(error) => tracing::warn!("keeping the previous TLS files: {error}"),
        }
    }
}
