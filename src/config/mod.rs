//! A node's settings: read from TOML, checked, and fitted to the machine.

mod address;
pub mod cores;
mod key_file;
mod keys;
mod listen;
mod load;
mod login;
mod secret;
mod tables;
mod token;
mod validate;

#[cfg(test)]
mod tests;

use std::io;
use std::path::PathBuf;

pub use address::{Address, InvalidAddress};
pub use cores::CorePlan;
pub use key_file::KeyFile;
pub use listen::OptionalListener;
pub(crate) use load::read_at_most;
pub use secret::{SECRET_FILE_VARIABLE, Secret};
pub use tables::{
    Admin, Auth, ClientAuth, Clients, Cluster, Config, CoreTuning, Cores, Listen, Member, PeerTls,
    Storage, Tls,
};
pub use token::read_token;

/// Each message gives the cause and the cure.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the {what} {}: {cause}; {cure}", path.display())]
    Read { what: &'static str, path: PathBuf, cause: io::Error, cure: String },
    #[error("line {line}: {message}")]
    AtLine { line: usize, message: String },
    #[error("{0}")]
    Invalid(String),
    #[error("{}: {cause}", path.display())]
    InFile { path: PathBuf, cause: Box<Error> },
}

/// Returns [`Error::Invalid`] with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::config::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;
