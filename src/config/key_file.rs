//! Certificates and keys, from PEM or from one of Java's key stores.

use p12_keystore::{Pkcs12Archive, Pkcs12ImportPolicy};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use sha1::{Digest, Sha1};

use super::Secret;

type Certificates = Vec<CertificateDer<'static>>;
/// The cause, to be shown.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The contents of a file, whose first bytes tell its format.
#[derive(Clone, Copy)]
pub struct KeyFile<'a> {
    bytes: &'a [u8],
    password: &'a str,
}

enum Format {
    Pem,
    Jks,
    Pkcs12,
}

impl<'a> KeyFile<'a> {
    pub fn new(bytes: &'a [u8], password: Option<&'a Secret>) -> Self {
        Self { bytes, password: password.map_or("", Secret::expose) }
    }

    /// The certificate of the file's key, then its issuers.
    pub fn chain(self) -> Result<Certificates> {
        match self.format() {
            Format::Pem => self.authorities(),
            Format::Jks => Ok(self.jks_identity()?.0),
            Format::Pkcs12 => Ok(self.pkcs12_identity()?.0),
        }
    }

    pub fn key(self) -> Result<PrivateKeyDer<'static>> {
        match self.format() {
            Format::Pem => Ok(PrivateKeyDer::from_pem_slice(self.bytes)?),
            Format::Jks => Ok(self.jks_identity()?.1.into()),
            Format::Pkcs12 => Ok(self.pkcs12_identity()?.1.into()),
        }
    }

    /// What Java trusts in a store: its trusted entries, and the first certificate of each key.
    pub fn authorities(self) -> Result<Certificates> {
        let found: Certificates = match self.format() {
            Format::Pem => {
                CertificateDer::pem_slice_iter(self.bytes).collect::<std::result::Result<_, _>>()?
            }
            Format::Jks => {
                let store = self.jks()?;
                let certificate = |alias: &String| match store.get_trusted_certificate_entry(alias)
                {
                    Ok(entry) => Some(entry.certificate),
                    Err(_) => store
                        .get_private_key_entry_certificate_chain(alias)
                        .ok()?
                        .into_iter()
                        .next(),
                };
                store.aliases().iter().filter_map(certificate).map(|it| it.content.into()).collect()
            }
            Format::Pkcs12 => {
                let bags =
                    Pkcs12Archive::from_pkcs12(self.bytes, self.password).map_err(locked)?.certs;
                let trusted = bags.iter().filter(|bag| bag.trusted || bag.local_key_id.is_some());
                trusted.map(|bag| bag.cert.as_der().to_vec().into()).collect()
            }
        };
        if found.is_empty() { Err("it has no certificate".into()) } else { Ok(found) }
    }

    fn format(self) -> Format {
        match self.bytes {
            [0xfe, 0xed, 0xfe, 0xed, ..] => Format::Jks,
            // An ASN.1 sequence with a long or an open length.
            [0x30, 0x80..=0x84, ..] => Format::Pkcs12,
            _ => Format::Pem,
        }
    }

    fn jks(self) -> Result<jks::KeyStore> {
        // The library checks this last, after it has allocated whatever a damaged count asks for.
        let (body, seal) = self.bytes.split_last_chunk::<20>().ok_or("it is truncated")?;
        let password = jks::common::password_bytes(self.password.as_bytes());
        let salted = Sha1::new().chain_update(password).chain_update(jks::common::WHITENER_MESSAGE);
        if salted.chain_update(body).finalize()[..] != *seal {
            return Err(locked("its checksum differs").into());
        }
        let mut store = jks::KeyStore::new();
        store.load(self.bytes, self.password.as_bytes())?;
        Ok(store)
    }

    /// Of several keys, the one with the first alias.
    fn jks_identity(self) -> Result<(Certificates, PrivatePkcs8KeyDer<'static>)> {
        let store = self.jks()?;
        let alias = store.aliases().into_iter().filter(|it| store.is_private_key_entry(it)).min();
        let entry = store.get_private_key_entry(&alias.ok_or(NO_KEY)?, self.password.as_bytes())?;
        let chain = entry.certificate_chain.into_iter().map(|it| it.content.into()).collect();
        Ok((chain, entry.private_key.into()))
    }

    fn pkcs12_identity(self) -> Result<(Certificates, PrivatePkcs8KeyDer<'static>)> {
        let policy = Pkcs12ImportPolicy::Strict;
        let store = p12_keystore::KeyStore::from_pkcs12(self.bytes, self.password, policy);
        let store = store.map_err(locked)?;
        let (_, entry) = store.private_key_chain().ok_or(NO_KEY)?;
        let chain = entry.certs().iter().map(|it| it.as_der().to_vec().into()).collect();
        Ok((chain, entry.key().as_der().to_vec().into()))
    }
}

const NO_KEY: &str = "the key store has no private key";

fn locked(detail: impl std::fmt::Display) -> String {
    format!("the key store's password is wrong, or it is damaged ({detail})")
}
