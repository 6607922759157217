//! Torn tails are dropped; everything else is reported.

use super::*;
use crate::runtime::fs::SECTOR_BYTES;

/// A group, found by the layout in `docs/storage.md`.
struct Group {
    path: PathBuf,
    bytes: Range<usize>,
}

impl Group {
    fn is_empty(&self) -> bool {
        self.bytes.len() == 56
    }
}

/// The groups of a log in which no segment has been recycled, in order.
fn groups(dir: &DataDir) -> Vec<Group> {
    let mut groups = Vec::new();
    for path in segment_files(dir) {
        let content = fs::read(&path).unwrap();
        let mut offset = 0;
        while content[offset..].starts_with(b"RKGROUP") {
            let bytes = u32::from_le_bytes(content[offset + 36..][..4].try_into().unwrap());
            groups.push(Group { path: path.clone(), bytes: offset..offset + bytes as usize });
            offset += (bytes as usize).next_multiple_of(SECTOR_BYTES);
        }
    }
    groups
}

/// The content of the log's files at one moment.
struct Image(Vec<(PathBuf, Vec<u8>)>);

impl Image {
    fn of(dir: &DataDir) -> Self {
        Self(segment_files(dir).into_iter().map(|it| (it.clone(), fs::read(it).unwrap())).collect())
    }

    fn restore(&self, dir: &DataDir) {
        segment_files(dir).iter().for_each(|path| fs::remove_file(path).unwrap());
        self.0.iter().for_each(|(path, content)| fs::write(path, content).unwrap());
    }
}

/// Closes the log as if the power failed just after its last append. Returns that append's group.
async fn crash(log: Log, dir: &DataDir) -> Group {
    close(log, dir).await;
    let mut groups = groups(dir);
    let seal = groups.pop().unwrap();
    assert!(seal.is_empty());
    overwrite(&seal.path, seal.bytes.start, &[0; SECTOR_BYTES]);
    groups.pop().unwrap()
}

async fn several_segments(dir: &DataDir) -> Vec<Record> {
    let log = Log::open(dir, SMALL).await.unwrap();
    let written = records(0..18, 1, 200);
    append_singly(&log, &written).await;
    close(log, dir).await;
    written
}

#[test]
fn any_subset_of_the_last_groups_sectors_may_land() {
    // The torn group is in the middle of a segment, or is the first of one.
    for safe in [2, 7] {
        with_dir(async |dir| {
            let log = Log::open(dir, SMALL).await.unwrap();
            let acknowledged = records(0..safe, 1, 100);
            append_singly(&log, &acknowledged).await;
            let torn = records(safe..safe + 3, 1, 4400);
            append(&log, &torn[..]).await.unwrap();
            let group = crash(log, dir).await;
            let in_earlier_groups = 3 - (group.bytes.len() - 56) / 4425;
            let image = Image::of(dir);

            let sectors = group.bytes.len().div_ceil(SECTOR_BYTES);
            for lost in 0..1 << sectors {
                image.restore(dir);
                for sector in (0..sectors).filter(|sector| lost >> sector & 1 == 1) {
                    // A device may tear within a sector too.
                    overwrite(&group.path, group.bytes.start + sector * SECTOR_BYTES, &[0; 512]);
                }
                let survivors = if lost == 0 { 3 } else { in_earlier_groups };
                let mut expected = [&acknowledged, &torn[..survivors]].concat();
                let log = Log::open(dir, SMALL).await.unwrap();
                assert!(everything(&log).await == expected, "lost sectors: {lost:#b}");

                let next = expected.len() as u64;
                expected.extend(records(next..next + 1, 2, 10));
                append(&log, &expected[next as usize..]).await.unwrap();
                let log = reopen(log, dir, SMALL).await;
                assert!(everything(&log).await == expected, "lost sectors: {lost:#b}");
                close(log, dir).await;
            }
        });
    }
}

#[test]
fn a_dropped_group_stays_dropped_even_if_it_becomes_whole() {
    with_dir(async |dir| {
        let log = Log::open(dir, SMALL).await.unwrap();
        append_singly(&log, &records(0..2, 1, 5000)).await;
        let group = crash(log, dir).await;
        flip_bit(&group.path, group.bytes.end - 1);
        close(Log::open(dir, SMALL).await.unwrap(), dir).await;
        flip_bit(&group.path, group.bytes.end - 1);
        assert_eq!(Log::open(dir, SMALL).await.unwrap().last(), Some(at(0, 1)));
    });
}

#[test]
fn a_restart_seals_what_it_recovered() {
    with_dir(async |dir| {
        let log = Log::open(dir, SMALL).await.unwrap();
        append(&log, &records(0..1, 1, 100)).await.unwrap();
        let group = crash(log, dir).await;
        close(Log::open(dir, SMALL).await.unwrap(), dir).await;
        overwrite(&group.path, group.bytes.start, &[0; SECTOR_BYTES]);
        assert_eq!(damage(Log::open(dir, SMALL).await), (group.path, group.bytes.start));
    });
}

#[test]
fn a_flipped_bit_in_sealed_data_is_always_reported() {
    with_dir(async |dir| {
        let written = several_segments(dir).await;
        let mut groups = groups(dir);
        assert!(groups.pop().unwrap().is_empty());
        for (number, group) in groups.iter().enumerate() {
            // Every byte of the last group, and different samples of the others.
            let stride = if number == groups.len() - 1 { 1 } else { 23 };
            for offset in group.bytes.clone().skip(number % stride).step_by(stride) {
                flip_bit(&group.path, offset);
                let (path, named) = damage(Log::open(dir, SMALL).await);
                assert_eq!(path, group.path);
                assert!((group.bytes.start..=offset).contains(&named));
                flip_bit(&group.path, offset);
            }
        }
        assert_eq!(everything(&Log::open(dir, SMALL).await.unwrap()).await, written);
    });
}

#[test]
fn a_lost_sector_of_sealed_data_is_reported() {
    with_dir(async |dir| {
        several_segments(dir).await;
        let (image, groups) = (Image::of(dir), groups(dir));
        for group in &groups[..groups.len() - 1] {
            overwrite(&group.path, group.bytes.start, &[0; SECTOR_BYTES]);
            let named = damage(Log::open(dir, SMALL).await);
            assert_eq!(named, (group.path.clone(), group.bytes.start));
            image.restore(dir);
        }
    });
}

#[test]
fn a_missing_or_shortened_segment_is_reported() {
    with_dir(async |dir| {
        several_segments(dir).await;
        let image = Image::of(dir);
        let mut used: Vec<_> = groups(dir).into_iter().map(|group| group.path).collect();
        used.dedup();
        assert!(used.len() >= 3);
        for path in &used {
            fs::remove_file(path).unwrap();
            assert_eq!(&damage(Log::open(dir, SMALL).await).0, path);
            image.restore(dir);
        }

        fs::File::options().write(true).open(&used[1]).unwrap().set_len(8192).unwrap();
        assert_eq!(damage(Log::open(dir, SMALL).await), (used[1].clone(), 8192));
        image.restore(dir);

        for path in segment_files(dir).iter().rev() {
            fs::remove_file(path).unwrap();
            if used.contains(path) {
                damage(Log::open(dir, SMALL).await);
            }
        }
    });
}

#[test]
fn a_log_and_its_key_belong_together() {
    let foreign_key = with_dir(async |dir| {
        several_segments(dir).await;
        fs::read(dir.path().join("log.key")).unwrap()
    });
    with_dir(async |dir| {
        several_segments(dir).await;
        let key = dir.path().join("log.key");
        fs::write(&key, foreign_key).unwrap();
        damage(Log::open(dir, SMALL).await);
        fs::remove_file(&key).unwrap();
        assert_eq!(damage(Log::open(dir, SMALL).await).0, key);
    });
}

#[test]
fn a_crash_during_the_first_start_is_harmless() {
    with_dir(async |dir| {
        fs::write(dir.log_path().join("00000000000000000001.segment"), noise(1, 4096)).unwrap();
        fs::write(dir.log_path().join("00000000000000000002.segment"), []).unwrap();
        fs::write(dir.path().join("log.key.tmp"), b"RK").unwrap();
        let written = several_segments(dir).await;
        assert_eq!(everything(&Log::open(dir, SMALL).await.unwrap()).await, written);
    });
}
