//! One core's clients: their connections, the order of their replies, their reads and watches.
//!
//! [`Shard`] is all of the logic, and opens nothing. [`run`] drives it with sockets and a clock.
//! A request passes through `intake` and `admission`, perhaps the `outbox` and a `walk`, then
//! `answer`, perhaps `long`, and `transmit`.

mod admission;
mod answer;
mod auth;
mod buffer;
mod capacity;
mod compressed;
mod connection;
mod context;
mod counters;
mod driver;
mod errands;
mod fair_queue;
mod handshake;
mod holdings;
mod intake;
mod layers;
mod lease;
mod lifecycle;
pub mod link;
mod long;
mod outbox;
mod output;
mod rush;
mod sasl;
mod shared;
mod subject;
mod table;
mod tls;
mod transmit;
mod update;
mod walk;
mod watches;
mod words;

pub use capacity::Capacity;
pub use connection::Key;
pub use driver::{Listeners, run};
pub use intake::Appetite;
pub use lifecycle::Shard;
pub use shared::{Service, Shared};
pub use tls::TlsError;
pub use words::{Client, ENVIRONMENT, Figure, NOT_SERVING};

#[cfg(test)]
mod tests;
