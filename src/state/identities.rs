//! Who a connection has proved to be. The encoding goes into the log with each of its writes.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha1::{Digest, Sha1};

use crate::limits::IDENTITIES_BYTES_MAX;
use crate::wire::{Put, Reader};

/// The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scheme {
    Ip = 1,
    Digest = 2,
    Sasl = 3,
    X509 = 4,
    Super = 5,
}

impl Scheme {
    const ALL: [Self; 5] = [Self::Ip, Self::Digest, Self::Sasl, Self::X509, Self::Super];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Ip => "ip",
            Self::Digest => "digest",
            Self::Sasl => "sasl",
            Self::X509 => "x509",
            Self::Super => "super",
        }
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|scheme| scheme.name() == name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a connection's identities may take {IDENTITIES_BYTES_MAX} bytes; use fewer or shorter")]
pub struct TooManyIdentities;

/// The digest identity, `user:BASE64`, that the credentials `user:password` prove.
pub fn digest_id(credentials: &[u8]) -> String {
    let credentials = String::from_utf8_lossy(credentials);
    format!("{}:{}", digest_user(&credentials), STANDARD.encode(Sha1::digest(&*credentials)))
}

pub(super) fn digest_user(id: &str) -> &str {
    id.split_once(':').map_or(id, |(user, _)| user)
}

/// A set of identities. Adding one twice changes nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Identities {
    encoded: Box<[u8]>,
}

impl Identities {
    pub fn as_bytes(&self) -> &[u8] {
        &self.encoded
    }

    /// For the peer's address.
    pub fn add_ip(&mut self, address: IpAddr) {
        let text = match address.to_canonical() {
            IpAddr::V4(address) => address.to_string(),
            // As Java prints it, without `::`.
            IpAddr::V6(address) => address.segments().map(|group| format!("{group:x}")).join(":"),
        };
        self.add(Scheme::Ip, &text);
    }

    /// Lets the connection pass every ACL.
    pub fn add_super(&mut self) {
        self.add(Scheme::Super, "");
    }

    /// Takes the result of [`digest_id`].
    pub fn add_digest(&mut self, id: &str) -> Result<(), TooManyIdentities> {
        self.add_within_limit(Scheme::Digest, id)
    }

    pub fn add_sasl(&mut self, user: &str) -> Result<(), TooManyIdentities> {
        self.add_within_limit(Scheme::Sasl, user)
    }

    /// Takes a certificate's subject in the form of RFC 2253.
    pub fn add_x509(&mut self, subject: &str) -> Result<(), TooManyIdentities> {
        self.add_within_limit(Scheme::X509, subject)
    }

    /// Each identity's scheme and user name, which is what whoAmI shows.
    pub fn users(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.presented().iter().map(|(scheme, id)| {
            (scheme.name(), if scheme == Scheme::Digest { digest_user(id) } else { id })
        })
    }

    pub(super) fn presented(&self) -> Presented<'_> {
        Presented(&self.encoded)
    }

    fn add_within_limit(&mut self, scheme: Scheme, id: &str) -> Result<(), TooManyIdentities> {
        let before = self.encoded.len();
        self.add(scheme, id);
        if self.encoded.len() > IDENTITIES_BYTES_MAX.max(before) {
            self.encoded = self.encoded[..before].into();
            return Err(TooManyIdentities);
        }
        Ok(())
    }

    fn add(&mut self, scheme: Scheme, id: &str) {
        if !self.presented().iter().any(|held| held == (scheme, id)) {
            let mut encoded = Vec::from(std::mem::take(&mut self.encoded));
            encoded.push(scheme as u8);
            encoded.put_str(id);
            self.encoded = encoded.into();
        }
    }
}

/// The encoded form of [`Identities`], borrowed.
#[derive(Clone, Copy)]
pub(super) struct Presented<'a>(pub(super) &'a [u8]);

impl<'a> Presented<'a> {
    /// Stops at anything that it cannot read, which then proves nothing.
    pub(super) fn iter(self) -> impl Iterator<Item = (Scheme, &'a str)> {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || {
            let tag = reader.u8().ok()?;
            let scheme = Scheme::ALL.into_iter().find(|&scheme| scheme as u8 == tag)?;
            Some((scheme, reader.str().ok()?))
        })
    }
}
