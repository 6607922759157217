use std::cell::RefCell;
use std::rc::Rc;

use super::*;
use crate::limits::ENTRY_BYTES_MAX;

#[test]
fn every_operation_survives_a_restart() {
    with_dir(async |dir| {
        let mut log = Log::open(dir, SMALL).await.unwrap();
        log = reopen(log, dir, SMALL).await;
        assert_eq!((log.last(), log.purged(), log.vote()), (None, None, None));

        let written = [records(0..5, 1, 100), records(5..9, 2, 0)].concat();
        append(&log, &written).await.unwrap();
        log = reopen(log, dir, SMALL).await;
        assert_eq!(everything(&log).await, written);

        log.save_vote(Bytes::from("vote")).await.unwrap();
        log = reopen(log, dir, SMALL).await;
        assert_eq!(log.vote().unwrap(), "vote");

        log.truncate_from(5).await.unwrap();
        log = reopen(log, dir, SMALL).await;
        assert_eq!(log.last(), Some(at(4, 1)));

        log.purge_through(at(1, 1)).await.unwrap();
        log = reopen(log, dir, SMALL).await;
        assert_eq!(log.read(0..100, usize::MAX).await.unwrap(), written[2..5]);

        log.purge_through(at(20, 3)).await.unwrap();
        log = reopen(log, dir, SMALL).await;
        assert_eq!((log.last(), log.purged()), (Some(at(20, 3)), Some(at(20, 3))));
        assert_eq!(everything(&log).await, []);

        append(&log, &records(21..23, 4, 10)).await.unwrap();
        log = reopen(log, dir, SMALL).await;
        assert_eq!(everything(&log).await, records(21..23, 4, 10));
        assert_eq!(log.vote().unwrap(), "vote");
    });
}

#[test]
fn appends_are_readable_at_once_share_a_write_and_finish_in_order() {
    with_dir(async |dir| {
        let log = Log::open(dir, SMALL).await.unwrap();
        let before = log.appended_bytes();
        let finished = Rc::new(RefCell::new(Vec::new()));
        for record in records(0..20, 1, 100) {
            let (index, finished) = (record.index, finished.clone());
            log.append([record], move |result| {
                result.unwrap();
                finished.borrow_mut().push(index);
            });
        }
        assert_eq!(everything(&log).await, records(0..20, 1, 100));
        assert!(finished.borrow().is_empty());

        log.seal().await.unwrap();
        assert_eq!(*finished.borrow(), Vec::from_iter(0..20));
        assert_eq!(log.appended_bytes() - before, 2 * 4096, "one group and its seal");
    });
}

#[test]
fn an_idle_log_seals_itself() {
    with_dir(async |dir| {
        let log = Log::open(dir, SMALL).await.unwrap();
        let sealed = log.appended_bytes() + 2 * 4096;
        append(&log, &records(0..1, 1, 10)).await.unwrap();
        let seal = async {
            while log.appended_bytes() < sealed {
                runtime::sleep(Duration::from_millis(5)).await;
            }
        };
        runtime::timeout(Duration::from_secs(60), seal).await.unwrap();
        log.seal().await.unwrap();
        assert_eq!(log.appended_bytes(), sealed, "one seal is enough");
    });
}

#[test]
fn the_largest_entry_fits_the_smallest_segment() {
    with_dir(async |dir| {
        let options = LogOptions { segment_bytes: 0, compress: true };
        let log = Log::open(dir, options).await.unwrap();
        let mut written = records(0..3, 1, 100);
        written[1].payload = noise(1, 1 << 12).repeat(ENTRY_BYTES_MAX >> 12).into();
        append(&log, &written).await.unwrap();
        assert!(everything(&log).await == written, "read partly from disk, partly from the cache");
        let log = reopen(log, dir, options).await;
        assert!(everything(&log).await == written);
    });
}

#[test]
fn compression_saves_space_and_can_be_turned_off_again() {
    with_dir(async |dir| {
        let log = Log::open(dir, LogOptions { compress: true, ..SMALL }).await.unwrap();
        let written = [Record { index: 7, term: 1, payload: vec![b'x'; 1 << 20].into() }];
        append(&log, &written).await.unwrap();
        assert!(log.appended_bytes() < 64 << 10);
        assert!(everything(&reopen(log, dir, SMALL).await).await == written);
    });
}

#[test]
fn recycled_segments_bound_the_disk_and_hold_no_ghosts() {
    with_dir(async |dir| {
        let mut log = Log::open(dir, SMALL).await.unwrap();
        log.save_vote(Bytes::from("vote")).await.unwrap();
        for first in (0..240).step_by(30) {
            let written = records(first..first + 30, 1, 3000);
            append_singly(&log, &written).await;
            log.purge_through(at(first + 27, 1)).await.unwrap();
            log = reopen(log, dir, SMALL).await;
            assert_eq!(everything(&log).await, written[28..]);
            assert_eq!(log.vote().unwrap(), "vote");
            assert!(log.bytes_on_disk() <= 14 * SMALL.segment_bytes);
        }
        close(log, dir).await;
        let unused = fs::read(segment_files(dir).last().unwrap()).unwrap();
        assert!(unused.starts_with(b"RKGROUP"), "the last file is a recycled one");
    });
}

#[test]
fn a_read_from_disk_never_mixes_entries_from_before_and_after_a_truncation() {
    with_dir(async |dir| {
        let log = Log::open(dir, SMALL).await.unwrap();
        append(&log, &records(0..40, 1, 3000)).await.unwrap();
        let log = reopen(log, dir, SMALL).await;
        let replace = async {
            let replacement = records(1..40, 2, 10);
            let (truncated, appended) =
                futures_util::join!(log.truncate_from(1), append(&log, &replacement));
            truncated.and(appended).unwrap();
        };
        let (read, ()) = futures_util::join!(everything(&log), replace);
        assert_eq!(read, [records(0..1, 1, 3000), records(1..40, 2, 10)].concat());
    });
}

#[test]
fn an_entry_that_rots_after_recovery_fails_its_read() {
    with_dir(async |dir| {
        let log = Log::open(dir, SMALL).await.unwrap();
        append(&log, &records(0..3, 1, 1000)).await.unwrap();
        let log = reopen(log, dir, SMALL).await;
        let path = &segment_files(dir)[0];
        flip_bit(path, 4096 + 1500);
        assert_eq!(&damage(log.read(.., usize::MAX).await).0, path);
        assert_eq!(log.read(2.., usize::MAX).await.unwrap(), records(2..3, 1, 1000));
    });
}

#[test]
fn a_failed_log_stays_failed() {
    with_dir(async |dir| {
        let log = Log::open(dir, SMALL).await.unwrap();
        // A segment far enough ahead that nothing has touched it yet cannot be made.
        let obstacle = dir.log_path().join("00000000000000000005.segment");
        fs::create_dir(&obstacle).unwrap();
        let written = records(0..100, 1, 3000);
        let mut acknowledged = 0;
        while append(&log, &written[acknowledged..][..1]).await.is_ok() {
            acknowledged += 1;
        }
        fs::remove_dir(&obstacle).unwrap();

        let error = append(&log, &written[acknowledged + 1..]).await.unwrap_err();
        std::assert_matches!(error, Error::Io { path, .. } if path == obstacle);
        assert!(log.save_vote(Bytes::from("vote")).await.is_err());
        assert_eq!(everything(&reopen(log, dir, SMALL).await).await, written[..acknowledged]);
    });
}
