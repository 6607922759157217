//! Recovery of a log that was written honestly, then forged or damaged.

#![no_main]

use std::path::Path;

use bytes::BufMut;
use ringkeeper::cluster::decoders::entry::from_record;
use ringkeeper::runtime::backend::DiskFile;
use ringkeeper::runtime::fs::SECTOR_BYTES;
use ringkeeper::storage::{DataDir, Log, LogOptions, Position, Record};
use ringkeeper_fuzz::files::{Damage, Frame, preamble};
use ringkeeper_fuzz::memory::{self, Files};
use ringkeeper_fuzz::{seed, steps};
use serde::{Deserialize, Serialize};

const GROUP_HEADER_BYTES: usize = 56;
/// In `log.key`, after the preamble and a frame's header.
const KEY_OFFSET: usize = 41;

#[derive(Serialize, Deserialize)]
enum Step {
    /// Opens the log, makes these changes, and closes it.
    Use {
        compress: bool,
        changes: Vec<Change>,
    },
    Forge(Group),
    Damage(u8, Damage),
}

/// Indexes count back from the log's end.
#[derive(Serialize, Deserialize)]
enum Change {
    Append { term: u8, bytes: u16 },
    Truncate(u8),
    Purge(u8),
    Vote(Vec<u8>),
}

#[derive(Serialize, Deserialize)]
struct Group {
    segment: u8,
    sector: u8,
    /// What the header's size exceeds the true one by.
    excess: i32,
    oldest_segment: u64,
    previous_end: u32,
    frames: Vec<Frame>,
}

libfuzzer_sys::fuzz_target!(init: seed("log", seeds()), |input: &[u8]| {
    memory::run(async |machine| {
        let dir = DataDir::open(Path::new("/data"), None).await.unwrap();
        // What the log must hold, as long as nobody has tampered with it.
        let mut expected = Some(Contents::default());
        let last = Step::Use { compress: false, changes: Vec::new() };
        for step in steps(input).take(12).chain([last]) {
            match step {
                Step::Use { compress, changes } => {
                    expected = use_log(&dir, compress, changes, expected).await;
                    continue;
                }
                Step::Forge(group) => group.write(&machine.disk),
                Step::Damage(file, damage) => damage.inflict(&machine.disk, file),
            }
            expected = None;
        }
    });
});

#[derive(Debug, Default, PartialEq)]
struct Contents {
    records: Vec<Record>,
    purged: Option<Position>,
    vote: Option<bytes::Bytes>,
}

/// Whatever recovery accepts must be a whole log, which takes changes and keeps them.
async fn use_log(
    dir: &DataDir,
    compress: bool,
    changes: Vec<Change>,
    expected: Option<Contents>,
) -> Option<Contents> {
    let opened = Log::open(dir, LogOptions { segment_bytes: 16 << 10, compress }).await;
    let log = opened.inspect_err(|error| assert!(expected.is_none(), "{error}")).ok()?;
    let found = contents(&log).await;
    assert!(expected.is_none() || found == expected);
    found?.records.into_iter().for_each(|record| drop(from_record(record)));

    for change in changes.into_iter().take(16) {
        let end = log.last().map_or(0, |last| last.index + 1);
        if end > u64::MAX / 4 {
            break;
        }
        let back = |count: u8| end.saturating_sub(count.into());
        match change {
            Change::Append { term, bytes } => {
                let payload = vec![term; usize::from(bytes) % (24 << 10)].into();
                log.append([Record { index: end, term: term.into(), payload }], Result::unwrap);
            }
            Change::Truncate(count) => log.truncate_from(back(count)).await.unwrap(),
            Change::Purge(count) => {
                log.purge_through(Position { index: back(count), term: 1 }).await.unwrap();
            }
            Change::Vote(vote) => log.save_vote(vote.into()).await.unwrap(),
        }
    }
    log.seal().await.unwrap();
    // Lets the segments that were retired go.
    ringkeeper::runtime::yield_now().await;
    contents(&log).await
}

async fn contents(log: &Log) -> Option<Contents> {
    let records = log.read(.., usize::MAX).await.ok()?;
    assert!(records.windows(2).all(|pair| pair[1].index == pair[0].index + 1));
    Some(Contents { records, purged: log.purged(), vote: log.vote() })
}

impl Group {
    fn write(&self, disk: &Files) {
        let key = disk.file(Path::new("/data/log.key")).read_at(KEY_OFFSET as u64, 8).unwrap();
        let key = u64::from_le_bytes(key.try_into().unwrap_or_default());
        let number = u64::from(self.segment % 8);
        let offset = usize::from(self.sector % 8) * SECTOR_BYTES;
        let mut frames = Vec::new();
        for frame in &self.frames {
            let place = [key, number, (offset + GROUP_HEADER_BYTES + frames.len()) as u64];
            frame.encode(&place, &mut frames);
        }
        let mut out = preamble(b"RKGROUP\0");
        out.put_u64_le(key);
        out.put_u64_le(number);
        out.put_u32_le(offset as u32);
        out.put_i32_le(self.excess.wrapping_add((GROUP_HEADER_BYTES + frames.len()) as i32));
        out.put_u64_le(self.oldest_segment);
        out.put_u32_le(self.previous_end);
        out.put_u32_le(crc32fast::hash(&out));
        out.put_slice(&frames);
        out.resize(out.len().next_multiple_of(SECTOR_BYTES), 0);
        let file = disk.file(Path::new(&format!("/data/log/{number:020}.segment")));
        file.write_at(offset as u64, &out).unwrap();
    }
}

fn seeds() -> Vec<Vec<Step>> {
    let append = |bytes| Change::Append { term: 1, bytes };
    let short = || Step::Use { compress: false, changes: vec![append(10)] };
    let long = |compress| {
        let (cut, purge, vote) = (Change::Truncate(1), Change::Purge(2), Change::Vote(vec![1]));
        let changes = vec![append(9000), append(20), vote, append(9000), cut, append(9000), purge];
        Step::Use { compress, changes }
    };
    let forged = |tag, pack: fn(Frame) -> Frame| {
        let frames = vec![pack(Frame { tag, index: 1, term: 1, body: vec![0; 20] })];
        let (segment, sector, oldest_segment) = (1, 3, 1);
        Step::Forge(Group { segment, sector, excess: 0, oldest_segment, previous_end: 0, frames })
    };
    let overwrite = Damage::Overwrite { offset: 4200, bytes: vec![1] };
    let damages = [overwrite, Damage::Shorten(4100), Damage::Remove];
    let mut scripts = vec![vec![long(true), long(false)]];
    scripts.extend(damages.map(|damage| vec![long(false), Step::Damage(1, damage), short()]));
    scripts.extend((1..=4).map(|tag| vec![short(), forged(tag, |frame| frame), short()]));
    scripts.extend((1..=4).map(|tag| vec![short(), forged(tag, Frame::compressed), short()]));
    scripts
}
