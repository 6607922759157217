//! What a client or a peer may ask of a node. `docs/limits.md` explains each to users.

/// ZooKeeper's `jute.maxbuffer`: the default for a whole request frame.
pub const REQUEST_BYTES_DEFAULT: usize = 0xf_ffff;

/// The default for a ClickHouse connection, which sends larger multis than ZooKeeper admits.
pub const CLICKHOUSE_REQUEST_BYTES_DEFAULT: usize = 16 << 20;

/// The most that either request limit may be raised to.
pub const REQUEST_BYTES_MAX: usize = 64 << 20;

/// A batch of writes closes at this size. One write may exceed it alone.
pub const BATCH_BYTES_TARGET: usize = 256 << 10;

/// The largest log entry: a full batch, then the largest request with its caller's identities.
pub const ENTRY_BYTES_MAX: usize = REQUEST_BYTES_MAX + (4 << 20);

/// Encoded identities of one connection. They travel with each of its writes.
pub const IDENTITIES_BYTES_MAX: usize = 64 << 10;

/// Bytes of writes that one shard may have on their way through the log.
pub const SHARD_IN_FLIGHT_BYTES_MAX: usize = 8 << 20;

/// Unanswered requests of one connection. Beyond it the connection is not read.
pub const CONNECTION_IN_FLIGHT_REQUESTS_MAX: usize = 4096;

/// Unsent bytes of one connection. Beyond it none of its requests are answered.
pub const CONNECTION_UNSENT_BYTES_PAUSE: usize = 256 << 10;

/// Unsent watch events of one connection. Beyond it the connection is closed.
pub const CONNECTION_UNSENT_EVENT_BYTES_MAX: usize = 64 << 20;

/// Time for a new connection to send its handshake.
pub const HANDSHAKE_TIMEOUT_MS: u64 = 10_000;

/// How often a shard reports signs of life.
pub const REPORT_INTERVAL_MS: u64 = 100;

/// What the leader adds to a session's timeout, so that a healthy client never waits for a lease.
pub const EXPIRY_GRACE_MS: u64 = 400;

/// Voters and watchers in one cluster.
pub const MEMBERS_MAX: usize = 64;

pub const ZONE_BYTES_MAX: usize = 255;

/// Open connections of one HTTP port. Further ones wait to be accepted.
pub const HTTP_CONNECTIONS_MAX: usize = 64;

/// The head of an HTTP request, and a body that is not streamed.
pub const HTTP_REQUEST_BYTES_MAX: usize = 64 << 10;

/// Time for an HTTP connection to send the head of its next request.
pub const HTTP_HEAD_TIMEOUT_MS: u64 = 5_000;

/// How long an HTTP client may take none of a response.
pub const HTTP_STALL_TIMEOUT_MS: u64 = 60_000;

const _: () = assert!(EXPIRY_GRACE_MS >= 2 * REPORT_INTERVAL_MS);
const _: () =
    assert!(ENTRY_BYTES_MAX > REQUEST_BYTES_MAX + BATCH_BYTES_TARGET * 2 + IDENTITIES_BYTES_MAX);
