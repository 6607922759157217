//! Links between nodes.
//!
//! Each purpose has a TCP connection of its own: heartbeats, replication, a snapshot, forwarded
//! writes and signs of life never wait behind one another.

mod canvass;
mod channel;
mod dialer;
mod greeting;
pub mod message;
mod network;
mod pipeline;
mod server;
mod tls;

pub use channel::Channel;
pub use dialer::{Dialer, Peer};
pub use greeting::{Credentials, Hello};
pub use network::Network;
pub use server::serve;
pub use tls::Certificates;
