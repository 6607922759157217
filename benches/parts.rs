//! The codec, the tree, apply, the log and snapshots, each alone.
//!
//! `cargo bench --bench parts -- [FILTER]`. `ZNODES` sets the size of the large tree.

mod support;

use std::hint::black_box;
use std::time::{Duration, Instant};

use bytes::Bytes;
use criterion::{BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use ringkeeper::runtime;
use ringkeeper::state::{
    Caller, Changes, Command, Identities, Loader, Outcome, ServerFacts, State,
};
use ringkeeper::storage::{DataDir, Log, LogOptions, Position, Record, Snapshots};
use ringkeeper::wire::{
    Dialect, ErrorCode, MultiHeader, OpCode, Put, ReplyFrame, Request, RequestHeader, XidWidth,
};
use tokio::sync::oneshot;

const SESSION: i64 = 1;
const VALUE: &[u8] = &[7; 100];
const CHILDREN: usize = 100;
const BATCH_WRITES: usize = 256;

fn tree_sizes() -> [usize; 2] {
    [1000, std::env::var("ZNODES").map_or(1_000_000, |count| count.parse().unwrap())]
}

/// The leaves of a tree of `size`, in an order that defeats the caches.
fn leaves(size: usize) -> impl Iterator<Item = String> {
    (0..size).map(move |n| n * 7919 % size).map(|n| format!("/table-{}/part-{n}", n / CHILDREN))
}

fn with_path(path: &str, rest: &[u8]) -> Vec<u8> {
    let mut body = Vec::new();
    body.put_str(path);
    body.put_raw(rest);
    body
}

fn write(state: &mut State, opcode: OpCode, body: &[u8], changes: &mut Changes) {
    let generation = state.session(SESSION).unwrap().generation;
    let (dialect, opcode) = (Dialect::ZooKeeper, opcode.code());
    let command =
        Command::Request { session: SESSION, generation, identities: &[], dialect, opcode, body };
    assert_eq!(state.apply(0, &command, None, changes), Outcome::Replied(ErrorCode::Ok));
}

fn tree(size: usize) -> State {
    let (mut state, mut changes) = (State::new(), Changes::default());
    let open = Command::Open {
        session: SESSION,
        password_hash: [0; 16],
        timeout_ms: 1,
        last_zxid_seen: 0,
    };
    state.apply(0, &open, None, &mut changes);
    let parents = (0..size.div_ceil(CHILDREN)).map(|n| format!("/table-{n}"));
    for path in parents.chain(leaves(size)) {
        write(&mut state, OpCode::Create, &support::create(&path, VALUE, false), &mut changes);
        changes.clear();
    }
    state
}

fn parse(payload: &[u8]) -> Request<'_> {
    let (header, body) = RequestHeader::parse(payload, XidWidth::Bits32).unwrap();
    Request::parse(header.opcode, body, Dialect::ZooKeeper).unwrap()
}

fn codec(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("codec");
    let create = support::create("/table-1/part-100", VALUE, false);
    let mut multi = Vec::new();
    for _ in 0..100 {
        MultiHeader::item(OpCode::Create, ErrorCode::Ok).encode(&mut multi);
        multi.put_raw(&create);
    }
    MultiHeader::END.encode(&mut multi);
    for (name, opcode, body) in [
        ("parse getData", OpCode::GetData, with_path("/table-1/part-100", &[0])),
        ("parse create", OpCode::Create, create),
        ("parse a multi of 100", OpCode::Multi, multi),
    ] {
        let payload = support::request(1, opcode.code(), &body);
        group.bench_function(name, |bencher| bencher.iter(|| parse(black_box(&payload))));
    }
    let (stat, mut out) = (State::new().inspect("/").unwrap().0, Vec::new());
    group.bench_function("encode a reply", |bencher| {
        bencher.iter(|| {
            out.clear();
            let frame = ReplyFrame::begin(&mut out, XidWidth::Bits32, 1, 1);
            out.put_bytes(black_box(VALUE));
            black_box(stat).encode(&mut out);
            frame.finish(&mut out, ErrorCode::Ok);
            black_box(&out);
        });
    });
}

fn reads(criterion: &mut Criterion, size: usize, state: &State) {
    let mut group = criterion.benchmark_group("tree");
    let (identities, server) = (&Identities::default(), ServerFacts::default());
    let caller = Caller { session: SESSION, identities, dialect: Dialect::ZooKeeper, server };
    for opcode in [OpCode::Exists, OpCode::GetData, OpCode::GetChildren] {
        let payload = |leaf: String| {
            let parent = leaf.rsplit_once('/').unwrap().0;
            let path = if opcode == OpCode::GetChildren { parent } else { &leaf };
            support::request(1, opcode.code(), &with_path(path, &[0]))
        };
        let payloads: Vec<_> = leaves(size).map(payload).collect();
        let (mut payloads, mut out) = (payloads.iter().cycle(), Vec::new());
        group.bench_function(BenchmarkId::new(opcode.name(), size), |bencher| {
            bencher.iter(|| {
                let Request::Read(read) = parse(payloads.next().unwrap()) else { unreachable!() };
                out.clear();
                assert_eq!(state.read(&read, caller, &mut out, |_, _| ()), ErrorCode::Ok);
            });
        });
    }
}

/// A batch on a version that readers still hold, so that it pays for its copies.
fn apply(criterion: &mut Criterion, size: usize, state: &State) {
    let mut group = criterion.benchmark_group("apply");
    group.throughput(Throughput::Elements(BATCH_WRITES as u64));
    let any_version = (-1i32).to_be_bytes();
    for opcode in [OpCode::Create, OpCode::SetData, OpCode::Delete] {
        let body = |leaf: String| match opcode {
            OpCode::Create => support::create(&format!("{leaf}-new"), VALUE, false),
            OpCode::SetData => {
                let mut body = with_path(&leaf, &[]);
                body.put_bytes(VALUE);
                body.put_raw(&any_version);
                body
            }
            _ => with_path(&leaf, &any_version),
        };
        let bodies: Vec<_> = leaves(size).map(body).collect();
        let (mut batches, mut changes) = (bodies.as_chunks().0.iter().cycle(), Changes::default());
        group.bench_function(BenchmarkId::new(opcode.name(), size), |bencher| {
            let mut apply_batch = |mut state: State| {
                let batch: &[_; BATCH_WRITES] = batches.next().unwrap();
                changes.clear();
                batch.iter().for_each(|body| write(&mut state, opcode, body, &mut changes));
                state
            };
            bencher.iter_batched(|| state.clone(), &mut apply_batch, BatchSize::PerIteration);
        });
    }
}

/// Runs `timed` in a fresh data directory on the disk of the build, and not in a tmpfs.
fn on_disk(timed: impl AsyncFnOnce(&DataDir) -> Duration) -> Duration {
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    runtime::block_on(async { timed(&DataDir::open(root.path(), None).await.unwrap()).await })
}

fn snapshots(criterion: &mut Criterion, size: usize, state: &State) {
    let mut group = criterion.benchmark_group("snapshot");
    group.throughput(Throughput::Elements(size as u64)).sample_size(10);
    group.bench_function(BenchmarkId::new("encode", size), |bencher| {
        bencher.iter(|| state.clone().into_blocks().map(|block| block.len()).sum::<usize>());
    });
    let blocks: Vec<_> = state.clone().into_blocks().collect();
    group.bench_function(BenchmarkId::new("load", size), |bencher| {
        bencher.iter_with_large_drop(|| {
            let mut loader = Loader::new();
            blocks.iter().for_each(|block| loader.push(block).unwrap());
            loader.finish().unwrap()
        });
    });
    let save = async |dir: &DataDir, count| {
        let (snapshots, start) = (Snapshots::open(dir, 1).await.unwrap(), Instant::now());
        for index in 1..=count {
            let mut writer = snapshots.create(index).await.unwrap();
            for block in &blocks {
                writer.write_block(block).await.unwrap();
            }
            writer.commit().await.unwrap();
            snapshots.trim().await.unwrap();
        }
        start.elapsed()
    };
    group.bench_function(BenchmarkId::new("save", size), |bencher| {
        bencher.iter_custom(|count| on_disk(async |dir| save(dir, count).await));
    });
}

fn trees(criterion: &mut Criterion) {
    for size in tree_sizes() {
        let state = tree(size);
        for benchmark in [reads, apply, snapshots] {
            benchmark(criterion, size, &state);
        }
    }
}

/// Appends `count` entries, each durable before the next.
async fn append(dir: &DataDir, payload: &Bytes, count: u64) -> Duration {
    let options = LogOptions { segment_bytes: 64 << 20, compress: false };
    let (log, start) = (Log::open(dir, options).await.unwrap(), Instant::now());
    for index in 1..=count {
        let (done, durable) = oneshot::channel();
        let record = Record { index, term: 1, payload: payload.clone() };
        log.append([record], |result| done.send(result).unwrap());
        durable.await.unwrap().unwrap();
        if index % 1024 == 0 {
            log.purge_through(Position { index, term: 1 }).await.unwrap();
        }
    }
    start.elapsed()
}

fn log(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("log");
    for bytes in [200, 256 << 10] {
        let payload = Bytes::from(vec![7; bytes]);
        group.throughput(Throughput::Bytes(bytes as u64)).sample_size(10);
        group.bench_function(BenchmarkId::new("durable append", bytes), |bencher| {
            bencher.iter_custom(|count| on_disk(async |dir| append(dir, &payload, count).await));
        });
    }
}

criterion_group!(parts, codec, trees, log);
criterion_main!(parts);
