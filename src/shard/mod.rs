//! One core's clients: their connections, the order of their replies, their reads and watches.
//!
//! [`Shard`] is all of the logic, and opens nothing. [`run`] drives it with sockets and a clock.
//! A request passes through `intake`, perhaps the `outbox` and `update`, `answer` and `transmit`.

mod answer;
mod auth;
mod buffer;
mod compressed;
mod connection;
mod context;
mod counters;
mod driver;
mod handshake;
mod intake;
mod layers;
mod lease;
mod lifecycle;
pub mod link;
mod outbox;
mod output;
mod sasl;
mod shared;
mod subject;
mod table;
mod tls;
mod transmit;
mod update;
mod watches;
mod words;

pub use connection::Key;
pub use driver::{Listeners, run};
pub use intake::Appetite;
pub use lifecycle::Shard;
pub use shared::{Service, Shared};
pub use tls::TlsError;
pub use words::{Client, ENVIRONMENT, Figure, NOT_SERVING};

#[cfg(test)]
mod tests;
