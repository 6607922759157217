//! TLS settings that follow their files, for the secure client port and for peer links.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::config::{KeyFile, Secret};

/// How often to call [`Reloading::reload`].
pub const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "cannot use {path:?} as {table}.{key}: {cause}. Name a PEM file or key store with {content}"
)]
pub struct TlsError {
    table: &'static str,
    key: &'static str,
    path: PathBuf,
    cause: String,
    content: &'static str,
}

#[expect(deprecated, reason = "ring lacks only the post-quantum algorithms")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The files that one table of the config names.
pub struct Files {
    pub table: &'static str,
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// `None` if the other end is not asked for a certificate.
    pub ca: Option<PathBuf>,
    pub key_password: Option<Secret>,
    pub ca_password: Option<Secret>,
}

impl Files {
    fn read(&self) -> Result<Texts, TlsError> {
        let read = |key, path: &Path, password: &Option<Secret>, content| {
            let (table, cause) = (self.table, String::new());
            let file = TlsError { table, key, path: path.into(), cause, content };
            let mut text = Text { bytes: Vec::new(), password: password.clone(), file };
            text.bytes = std::fs::read(path).map_err(|error| text.blame(error))?;
            Ok(text)
        };
        let issuers = "the issuers of the other end's certificates";
        let Self { certificate, key, ca, key_password, ca_password, .. } = self;
        Ok(Texts {
            chain: read(
                "certificate",
                certificate,
                key_password,
                "the certificate, then its issuers",
            )?,
            key: read("key", key, key_password, "the certificate's unencrypted private key")?,
            ca: ca.as_ref().map(|ca| read("ca", ca, ca_password, issuers)).transpose()?,
        })
    }
}

#[derive(Clone, PartialEq)]
struct Text {
    bytes: Vec<u8>,
    password: Option<Secret>,
    /// What an error says about this file, but for the cause.
    file: TlsError,
}

impl Text {
    fn blame(&self, cause: impl Display) -> TlsError {
        TlsError { cause: cause.to_string(), ..self.file.clone() }
    }

    fn contents(&self) -> KeyFile<'_> {
        KeyFile::new(&self.bytes, self.password.as_ref())
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        self.contents().chain().map_err(|error| self.blame(error))
    }

    fn key(&self) -> Result<PrivateKeyDer<'static>, TlsError> {
        self.contents().key().map_err(|error| self.blame(error))
    }

    fn roots(&self) -> Result<RootCertStore, TlsError> {
        let mut roots = RootCertStore::empty();
        for certificate in self.contents().authorities().map_err(|error| self.blame(error))? {
            roots.add(certificate).map_err(|error| self.blame(error))?;
        }
        Ok(roots)
    }
}

/// What the [`Files`] held at one time.
#[derive(Clone, PartialEq)]
pub struct Texts {
    chain: Text,
    key: Text,
    ca: Option<Text>,
}

impl Texts {
    /// With `admit_anonymous`, a caller may show no certificate, though not a wrong one.
    pub fn server(&self, admit_anonymous: bool) -> Result<ServerConfig, TlsError> {
        let (chain, key) = (self.chain.certificates()?, self.key.key()?);
        let verifier = match &self.ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(ca) => {
                let mut verifier =
                    WebPkiClientVerifier::builder_with_provider(ca.roots()?.into(), provider());
                if admit_anonymous {
                    verifier = verifier.allow_unauthenticated();
                }
                verifier.build().map_err(|error| ca.blame(error))?
            }
        };
        ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)
            .map_err(|error| self.key.blame(error))
    }

    pub fn client(&self) -> Result<ClientConfig, TlsError> {
        let roots = self.ca.as_ref().map_or(Ok(RootCertStore::empty()), Text::roots)?;
        ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .expect("ring supports TLS 1.3")
            .with_root_certificates(roots)
            .with_client_auth_cert(self.chain.certificates()?, self.key.key()?)
            .map_err(|error| self.key.blame(error))
    }
}

type Build<T> = Box<dyn Fn(&Texts) -> Result<T, TlsError> + Send + Sync>;

/// Settings that are built anew when their files change.
pub struct Reloading<T> {
    files: Files,
    build: Build<T>,
    /// What the last look found, so that each change is acted on, or complained about, once.
    seen: Mutex<Result<Texts, TlsError>>,
    current: Mutex<T>,
}

impl<T: Clone> Reloading<T> {
    /// Blocks on the file system.
    pub fn new(files: Files, build: Build<T>) -> Result<Self, TlsError> {
        let texts = files.read()?;
        Ok(Self { current: build(&texts)?.into(), seen: Ok(texts).into(), files, build })
    }

    pub fn current(&self) -> T {
        self.current.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Blocks on the file system. Files that cannot be used leave the old settings in force.
    pub fn reload(&self) {
        let (texts, table) = (self.files.read(), self.files.table);
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        if *seen == texts {
            return;
        }
        seen.clone_from(&texts);
        match texts.and_then(|texts| (self.build)(&texts)) {
            Ok(settings) => {
                *self.current.lock().unwrap_or_else(PoisonError::into_inner) = settings;
                tracing::info!(table, "reloaded the TLS files");
            }
            Err(error) => tracing::warn!("keeping the previous TLS files: {error}"),
        }
    }
}
