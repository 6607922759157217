use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::storage::Snapshots;
use crate::storage::frame::{self, Format};

#[test]
fn the_identity_is_replaced_as_a_whole() {
    with_dir(async |dir| {
        assert_eq!(dir.load_identity().await.unwrap(), None);
        for identity in [noise(1, 9000), b"short".to_vec(), Vec::new()] {
            dir.save_identity(&identity).await.unwrap();
            assert_eq!(dir.load_identity().await.unwrap(), Some(identity));
        }
    });
}

#[test]
fn any_flipped_bit_of_the_identity_is_damage() {
    with_dir(async |dir| {
        dir.save_identity(b"node").await.unwrap();
        let path = dir.path().join("identity");
        for offset in 0..frame::PREAMBLE_BYTES + frame::HEADER_BYTES + 4 {
            flip_bit(&path, offset);
            assert_eq!(damage(dir.load_identity().await).0, path);
            flip_bit(&path, offset);
        }
    });
}

#[test]
fn a_later_format_is_not_damage() {
    with_dir(async |dir| {
        dir.save_identity(b"node").await.unwrap();
        let later = Format { magic: *b"RKIDENT\0", version: 2 };
        overwrite(&dir.path().join("identity"), 0, &later.preamble());
        std::assert_matches!(dir.load_identity().await, Err(Error::Version { version: 2, .. }));
    });
}

#[test]
fn both_directories_are_locked() {
    with_dir(async |dir| {
        let other = dir.path().join("other");
        for (data_dir, log_dir) in [(dir.path(), None), (&other, Some(dir.path()))] {
            let error = DataDir::open_within(Duration::ZERO, data_dir, log_dir).await.err();
            std::assert_matches!(error, Some(Error::Locked { .. }));
        }
    });
}

#[test]
fn a_start_waits_for_the_last_holder() {
    let root = TempDir::new().unwrap();
    block_on(async {
        let holder = DataDir::open(root.path(), None).await.unwrap();
        runtime::spawn(async move {
            runtime::sleep(Duration::from_millis(30)).await;
            drop(holder);
        });
        DataDir::open(root.path(), None).await.unwrap();
    });
}

#[test]
fn an_unusable_directory_gets_a_cause_and_a_cure() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().join("data");
    let message = block_on(DataDir::open(&path, None)).err().unwrap().to_string();
    for part in [path.to_str().unwrap(), "Not a directory", "check that data_dir"] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn everything_is_private() {
    let root = TempDir::new().unwrap();
    block_on(async {
        let (data_dir, log_dir) = (root.path().join("a/data"), root.path().join("b"));
        let dir = DataDir::open(&data_dir, Some(&log_dir)).await.unwrap();
        dir.save_identity(b"node").await.unwrap();
        Snapshots::open(&dir, 1).await.unwrap().create(1).await.unwrap().commit().await.unwrap();
        close(Log::open(&dir, SMALL).await.unwrap(), &dir).await;
        assert!(segment_files(&dir)[0].starts_with(log_dir));
    });
    let mut unseen = files(root.path());
    while let Some(path) = unseen.pop() {
        let mode = path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
        if path.is_dir() {
            unseen.extend(files(&path));
        }
    }
}
