//! Storage on a real file system. Faults are made by editing the files of a closed directory.

mod directory;
mod log;
mod model;
mod recovery;
mod snapshot;

use std::fs;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;
use tokio::sync::oneshot;

use super::{DataDir, Error, Log, LogOptions, Position, Record};
use crate::runtime;

const SMALL: LogOptions = LogOptions { segment_bytes: 32 << 10, compress: false };

fn block_on<T>(test: impl Future<Output = T>) -> T {
    runtime::block_on(async {
        let outcome = test.await;
        // Files that were dropped are closed on the ring's next turn.
        runtime::yield_now().await;
        outcome
    })
}

/// Runs `test` in a fresh data directory.
fn with_dir<T>(test: impl AsyncFnOnce(&DataDir) -> T) -> T {
    let root = TempDir::new().unwrap();
    block_on(async {
        let dir = DataDir::open(root.path(), None).await.unwrap();
        let outcome = test(&dir).await;
        dir.claim_log().await;
        outcome
    })
}

/// Bytes that do not compress.
fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    SmallRng::seed_from_u64(seed).fill_bytes(&mut noise);
    noise
}

fn records(indexes: Range<u64>, term: u64, bytes: usize) -> Vec<Record> {
    let payload = |index| noise(index ^ term << 32, bytes).into();
    indexes.map(|index| Record { index, term, payload: payload(index) }).collect()
}

fn at(index: u64, term: u64) -> Position {
    Position { index, term }
}

async fn append(log: &Log, records: &[Record]) -> Result<(), Error> {
    let (done, outcome) = oneshot::channel();
    log.append(records.to_vec(), |result| done.send(result).unwrap());
    outcome.await.unwrap()
}

/// One group for each record.
async fn append_singly(log: &Log, records: &[Record]) {
    for record in records.chunks(1) {
        append(log, record).await.unwrap();
    }
}

async fn everything(log: &Log) -> Vec<Record> {
    log.read(.., usize::MAX).await.unwrap()
}

/// Waits until the log's files are at rest.
async fn close(log: Log, dir: &DataDir) {
    drop(log);
    dir.claim_log().await;
}

async fn reopen(log: Log, dir: &DataDir, options: LogOptions) -> Log {
    drop(log);
    Log::open(dir, options).await.unwrap()
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(directory).unwrap().map(|it| it.unwrap().path()).collect();
    files.sort();
    files
}

fn segment_files(dir: &DataDir) -> Vec<PathBuf> {
    let mut files = files(dir.log_path());
    files.retain(|path| path.extension().is_some_and(|it| it == "segment"));
    files
}

fn overwrite(path: &Path, offset: usize, bytes: &[u8]) {
    let file = fs::OpenOptions::new().write(true).open(path).unwrap();
    file.write_all_at(bytes, offset as u64).unwrap();
}

fn flip_bit(path: &Path, offset: usize) {
    overwrite(path, offset, &[fs::read(path).unwrap()[offset] ^ 1 << (offset % 8)]);
}

/// The file and offset that an error names as damaged.
#[track_caller]
fn damage<T>(result: Result<T, Error>) -> (PathBuf, usize) {
    match result {
        Err(Error::Damaged { path, offset, .. }) => (path, offset as usize),
        Err(other) => panic!("expected damage, got: {other}"),
        Ok(_) => panic!("the damage went unnoticed"),
    }
}
