//! What a node keeps on disk: its identity, the log and snapshots.
//!
//! All of it is opaque bytes here: this module knows nothing of Raft or of the tree. Handles are
//! cheap to clone and stay on the core that opened them. `docs/storage.md` has the formats.

mod backup;
mod directory;
mod error;
mod frame;
mod log;
mod read_only;
mod scanner;
mod snapshot;
#[cfg(test)]
mod tests;

pub use backup::{BackupError, BackupReader, pack_backup};
pub use directory::DataDir;
pub use error::Error;
pub use log::{Log, LogOptions, Position, Record};
pub use read_only::without_writing;
pub use snapshot::{SnapshotInfo, SnapshotReader, SnapshotWriter, Snapshots};
