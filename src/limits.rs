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

/// Bytes of one connection's writes on their way through the log, since all later writers wait for
/// them. Beyond it the connection is not read. It may always have two requests unanswered.
pub const CONNECTION_IN_FLIGHT_BYTES_MAX: usize = 4 << 20;

/// A multi's bytes count this many times, since steps take longer to apply than values.
pub const MULTI_BYTES_WEIGHT: usize = 8;

/// Reads of one connection that wait for its earlier writes, as a multiple of the unsent bytes
/// that it may have. Beyond it the connection is not read.
pub const CONNECTION_WAITING_READS_FACTOR: usize = 4;

/// Unsent bytes of one connection. Beyond it none of its requests are answered.
pub const CONNECTION_UNSENT_BYTES_PAUSE: usize = 256 << 10;

/// The same once half of [`BUFFERED_BYTES_MAX`] is in use. A longer request counts as large.
pub const CONNECTION_BYTES_WHEN_CROWDED: usize = 8 << 10;

/// Input that one read from a socket brings counts as bulky from this size on.
pub const BULKY_INPUT_BYTES_MIN: usize = 512;

/// Bulky input that one shard works on between two rounds of its chores. More waits in line.
pub const SHARD_BULKY_BYTES_PER_ROUND: usize = 128 << 10;

/// What the kernel holds for a client beyond its window. It would otherwise take megabytes.
pub const SOCKET_UNSENT_BYTES_MAX: u32 = 128 << 10;

/// Unsent watch events of one connection. Beyond it the connection is closed.
pub const CONNECTION_UNSENT_EVENT_BYTES_MAX: usize = 64 << 20;

/// All connections' buffers, apart from large requests. Beyond it clients that do not read are
/// closed.
pub const BUFFERED_BYTES_MAX: usize = 96 << 20;

/// Large requests that are arriving. Beyond it further ones are not read yet.
pub const LARGE_REQUESTS_BYTES_MAX: usize = 64 << 20;

/// How long a client may leave a large request or reply where it is, while that harms others.
pub const LAG_TIMEOUT_MS: u64 = 2_000;

/// Clients of one shard that may leave large replies unread for as long as they like.
pub const SHARD_LAGGARDS_TOLERATED: usize = 64;

/// A longer frame is not an oversized request but some other protocol, or a lost place.
pub const SKIPPED_REQUEST_BYTES_MAX: usize = 2 * REQUEST_BYTES_MAX;

/// Either size of a compressed block from ClickHouse, which ends its blocks at a quarter of this.
pub const COMPRESSED_BLOCK_BYTES_MAX: usize = 4 << 20;

/// A SASL DIGEST-MD5 response, by RFC 2831.
pub const SASL_RESPONSE_BYTES_MAX: usize = 4096;

/// Steps in a multi or a multiRead. A request of ZooKeeper's default size holds under a third.
pub const MULTI_STEPS_MAX: usize = 1 << 18;

/// The path of a new znode. No longer one fits a request of ZooKeeper's default size.
pub const PATH_BYTES_MAX: usize = 1 << 20;

/// Names in the path of a new znode.
pub const PATH_DEPTH_MAX: usize = 1 << 15;

/// The body of a reply: room for nine million names of 50 bytes.
pub const REPLY_BYTES_MAX: usize = 512 << 20;

/// What is built of a reply in one go. Values and lists are made in slices instead.
pub const REPLY_OUTLINE_BYTES_MAX: usize = 128 << 20;

/// Children whose ACLs one read has to check.
pub const READ_ACL_CHECKS_MAX: usize = 1 << 24;

/// Paths that one connection watches.
pub const CONNECTION_WATCHES_MAX: usize = 10_000_000;

/// New watches may exceed the memory budget by one part in so many.
pub const WATCHES_OVERDRAFT: usize = 16;

/// What the default memory budget leaves for buffers, the log's cache and the program.
pub const MEMORY_RESERVED_BYTES: usize = 256 << 20;

/// Open files that clients cannot have: the log, snapshots, peers and HTTP.
pub const RESERVED_FILES: usize = 256 + 2 * HTTP_CONNECTIONS_MAX;

/// The same for each shard's rings and listeners.
pub const RESERVED_FILES_PER_SHARD: usize = 16;

/// A connection without a handshake is closed once so many more have come to its shard.
pub const SHARD_HANDSHAKES_MAX: usize = 16_384;

/// Log lines of one shard about its clients, who decide how often there is cause for one.
pub const COMPLAINTS_PER_SECOND_MAX: u32 = 20;

/// How long a stopping node goes on answering the requests that it has begun.
pub const DRAIN_TIMEOUT_MS: u64 = 1_500;

/// Time for a new connection to send its handshake.
pub const HANDSHAKE_TIMEOUT_MS: u64 = 10_000;

/// How often a shard reports signs of life.
pub const REPORT_INTERVAL_MS: u64 = 100;

/// What the leader adds to a session's timeout, so that a healthy client never waits for a lease.
pub const EXPIRY_GRACE_MS: u64 = 400;

/// Voters and watchers in one cluster.
pub const MEMBERS_MAX: usize = 64;

pub const ZONE_BYTES_MAX: usize = 255;

/// The lists of one `reconfig` request.
pub const RECONFIG_BYTES_MAX: usize = 64 << 10;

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
