use super::*;
use crate::storage::{SnapshotInfo, SnapshotReader, Snapshots};

async fn write(snapshots: &Snapshots, index: u64, blocks: &[Vec<u8>]) -> SnapshotInfo {
    let mut writer = snapshots.create(index).await.unwrap();
    for block in blocks {
        writer.write_block(block).await.unwrap();
    }
    writer.commit().await.unwrap()
}

async fn drain(mut reader: SnapshotReader) -> Result<Vec<Vec<u8>>, Error> {
    let mut blocks = Vec::new();
    while let Some(block) = reader.next_block().await? {
        blocks.push(block);
    }
    Ok(blocks)
}

async fn read(snapshots: &Snapshots, index: u64) -> Result<Vec<Vec<u8>>, Error> {
    drain(snapshots.read(index).await?).await
}

fn indexes(snapshots: &Snapshots) -> Vec<u64> {
    snapshots.list().iter().map(|info| info.index).collect()
}

#[test]
fn blocks_of_any_size_come_back_after_a_restart() {
    with_dir(async |dir| {
        let blocks =
            [vec![], vec![7; 1 << 20], noise(1, 3_000_001), noise(2, 1), noise(3, 300_000)];
        let info = write(&Snapshots::open(dir, 2).await.unwrap(), 9, &blocks).await;
        assert!(info.bytes < 3_400_000, "the sevens are compressed");

        let snapshots = Snapshots::open(dir, 2).await.unwrap();
        assert_eq!(snapshots.list(), [info]);
        assert!(read(&snapshots, 9).await.unwrap() == blocks);
    });
}

#[test]
fn trimming_keeps_the_newest_and_spares_readers() {
    with_dir(async |dir| {
        let snapshots = Snapshots::open(dir, 2).await.unwrap();
        let blocks = [noise(1, 1_500_000), noise(2, 10)];
        write(&snapshots, 9, &blocks).await;
        let reader = snapshots.read(9).await.unwrap();
        for index in [100, 10, 10] {
            write(&snapshots, index, &[]).await;
        }
        snapshots.trim().await.unwrap();
        assert_eq!(indexes(&snapshots), [100, 10]);
        assert_eq!(files(dir.snapshots_path()).len(), 2);
        assert!(drain(reader).await.unwrap() == blocks);
    });
}

#[test]
fn an_unfinished_snapshot_is_never_listed_and_is_removed() {
    with_dir(async |dir| {
        let snapshots = Snapshots::open(dir, 2).await.unwrap();
        let mut interrupted = snapshots.create(1).await.unwrap();
        interrupted.write_block(&noise(1, 1_500_000)).await.unwrap();
        assert_eq!(Snapshots::open(dir, 2).await.unwrap().list(), []);
        assert!(files(dir.snapshots_path()).is_empty());

        drop(snapshots.create(2).await.unwrap());
        let removal = async {
            while !files(dir.snapshots_path()).is_empty() {
                runtime::sleep(Duration::from_millis(1)).await;
            }
        };
        runtime::timeout(Duration::from_secs(60), removal).await.unwrap();
        assert_eq!(snapshots.list(), []);
    });
}

#[test]
fn any_cut_or_flipped_bit_is_damage() {
    with_dir(async |dir| {
        let snapshots = Snapshots::open(dir, 2).await.unwrap();
        write(&snapshots, 5, &[noise(1, 30), vec![1; 500], noise(2, 20)]).await;
        let path = snapshots.path(5);
        let whole = fs::read(&path).unwrap();
        // The end marker closes with its count of three and fifteen zero bytes.
        let end = whole.iter().rposition(|&byte| byte == 3).unwrap() + 16;
        for offset in 0..end {
            flip_bit(&path, offset);
            let (named, place) = damage(read(&snapshots, 5).await);
            assert!(named == path && place <= offset);
            flip_bit(&path, offset);
        }
        let file = fs::File::options().write(true).open(&path).unwrap();
        for bytes in (0..end).rev() {
            file.set_len(bytes as u64).unwrap();
            damage(read(&snapshots, 5).await);
        }
    });
}

#[test]
fn a_snapshot_under_another_index_is_damage() {
    with_dir(async |dir| {
        let snapshots = Snapshots::open(dir, 2).await.unwrap();
        write(&snapshots, 5, &[]).await;
        fs::rename(snapshots.path(5), snapshots.path(6)).unwrap();
        damage(read(&snapshots, 6).await);
    });
}

#[test]
fn a_snapshot_set_aside_is_kept_but_not_listed() {
    with_dir(async |dir| {
        let snapshots = Snapshots::open(dir, 2).await.unwrap();
        write(&snapshots, 1, &[]).await;
        write(&snapshots, 2, &[]).await;
        snapshots.set_aside(2).await.unwrap();
        assert_eq!(indexes(&snapshots), [1]);
        assert_eq!(indexes(&Snapshots::open(dir, 2).await.unwrap()), [1]);
        assert_eq!(files(dir.snapshots_path()).len(), 2);
    });
}
