//! The peers' shared secret, and values that must not reach a log or a terminal.

use std::path::{Path, PathBuf};
use std::{env, fmt};

use serde::{Deserialize, Serialize, Serializer};

use super::load::read_at_most;
use super::{Config, Error, require};

/// Names the secret file when `cluster.secret_file` does not.
pub const SECRET_FILE_VARIABLE: &str = "RINGKEEPER_SECRET_FILE";

const SECRET_BYTES_MIN: usize = 16;
const SECRET_FILE_BYTES_MAX: usize = 4096;
pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const HIDDEN: &str = "(hidden)";

impl Config {
    pub fn secret_file(&self) -> Option<PathBuf> {
        let from_environment = || env::var_os(SECRET_FILE_VARIABLE).filter(|path| !path.is_empty());
        self.cluster.secret_file.clone().or_else(|| from_environment().map(PathBuf::from))
    }

    /// The secret that peers prove to each other. `None` only with TLS, or all on loopback.
    pub fn secret(&self) -> Result<Option<Vec<u8>>, Error> {
        if let Some(path) = self.secret_file() {
            return read_secret(&path).map(Some);
        }
        let mut peers = self.members.iter().map(|member| &member.peer).chain(&self.listen.peer);
        match peers.find(|peer| !peer.is_loopback() && self.cluster.tls.is_none()) {
            None => Ok(None),
            Some(peer) => Err(Error::Invalid(format!(
                "the peer address {peer} is not on loopback, so the nodes need [cluster.tls] or a \
                 shared secret; name its file in cluster.secret_file or {SECRET_FILE_VARIABLE}, and {}",
                how_to_make(Path::new("ringkeeper.secret"))
            ))),
        }
    }
}

fn read_secret(path: &Path) -> Result<Vec<u8>, Error> {
    let bytes = read_at_most(path, SECRET_FILE_BYTES_MAX).map_err(|cause| Error::Read {
        what: "secret file",
        path: path.to_owned(),
        cause,
        cure: how_to_make(path),
    })?;
    // What an editor adds on one node must not make its secret differ from the others'.
    let secret = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).trim_ascii();
    require!(
        secret.len() >= SECRET_BYTES_MIN,
        "the secret in {} has {} bytes and needs at least {SECRET_BYTES_MIN}; {}",
        path.display(),
        secret.len(),
        how_to_make(path)
    );
    Ok(secret.to_vec())
}

fn how_to_make(path: &Path) -> String {
    format!("give every node a copy of the same file. To make one: {}", command_to_make(path))
}

pub(super) fn command_to_make(path: &Path) -> String {
    let path = path.display().to_string().replace('\'', r"'\''");
    format!("(umask 077; head -c 32 /dev/urandom | base64 > '{path}')")
}

/// A string that neither `Debug` nor serialization shows.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(HIDDEN)
    }
}
