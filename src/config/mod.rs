//! A node's settings: read from TOML, checked, and fitted to the machine.

mod address;
mod listen;
mod secret;
mod tables;

pub use address::{Address, InvalidAddress};
pub use listen::OptionalListener;
pub use secret::Secret;
pub use tables::{
    Auth, ClientAuth, Clients, Cluster, Config, CoreTuning, Cores, Listen, Member, Storage, Tls,
};
