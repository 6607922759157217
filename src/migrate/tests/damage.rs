//! Files that are damaged or missing never pass for a whole history.

use std::fs;

use super::member::{Body, Member, seal};
use super::{listing, varied};
use crate::migrate::{Risk, input, snapshot, start_of};
use crate::state::{AclList, StoredStat, Znode};
use crate::wire::Put;

const PADDING_BYTES: usize = 200;

/// snapshot.0, log.1, snapshot.2, log.3 and log.5, with writes up to 6.
fn rolled() -> Member {
    let mut member = Member::new();
    member.snapshot();
    member.create_many(&["a", "b"]);
    member.snapshot();
    for names in [["c", "d"], ["e", "f"]] {
        member.create_many(&names);
        member.roll_log();
    }
    member
}

#[test]
fn any_flipped_byte_is_refused_or_harmless() {
    let mut member = varied();
    member.snapshot();
    member.remove("snapshot.0");
    member.create_many(&["a", "b", "c"]);
    let expected = listing(&member.import(&[]).unwrap().state);
    for name in ["snapshot.8", "log.9"] {
        for at in 0..fs::metadata(member.path(name)).unwrap().len() as usize {
            member.edit(name, |bytes| bytes[at] ^= 0x81);
            match member.import(&[]) {
                Ok(imported) => assert_eq!(listing(&imported.state), expected, "{name} at {at}"),
                Err(error) => assert!(error.to_string().contains(name), "{error}"),
            }
            member.edit(name, |bytes| bytes[at] ^= 0x81);
        }
    }
}

#[test]
fn a_half_written_snapshot_is_passed_over_while_an_older_one_exists() {
    let mut member = rolled();
    member.edit("snapshot.2", |bytes| bytes.truncate(100));
    let imported = member.import(&[]).unwrap();
    assert_eq!((imported.transactions, imported.verified_at), (6, Some(6)));
    assert!(imported.warnings[0].contains("snapshot.2 is damaged"));
    member.remove("snapshot.0");
    member.assert_refused(&["snapshot.2", "truncated"]);
}

#[test]
fn a_write_torn_by_a_kill_is_left_out() {
    let mut member = rolled();
    member.edit("log.5", |bytes| {
        let end = bytes.len() - PADDING_BYTES;
        bytes[end - 20..].fill(0);
    });
    let imported = member.import(&[]).unwrap();
    assert_eq!((imported.last_zxid, imported.verified_at), (5, Some(5)));
    assert!(imported.warnings[0].contains("log.5"));
}

#[test]
fn a_truncated_log_needs_consent() {
    let mut member = rolled();
    member.edit("log.5", |bytes| bytes.truncate(bytes.len() - PADDING_BYTES - 20));
    member.assert_refused(&["log.5", "truncated", "--accept cut-log"]);
    assert_eq!(member.import(&[Risk::CutLog]).unwrap().last_zxid, 5);
}

#[test]
fn zeros_within_a_log_are_not_its_end() {
    let mut member = rolled();
    member.edit("log.5", |bytes| bytes[16..40].fill(0));
    member.assert_refused(&["log.5", "byte 16", "goes on after it"]);
}

#[test]
fn a_missing_log_is_found_by_the_zxids() {
    let mut member = rolled();
    member.remove("log.3");
    member.assert_refused(&["log.5", "zxid 0x5", "gap since 0x2"]);

    let mut member = rolled();
    fs::write(member.path("snapshot.6"), "").unwrap();
    member.remove("log.5");
    member.assert_refused(&["snapshot.6", "the logs end at 0x4"]);
}

#[test]
fn a_missing_end_of_an_epoch_is_found_by_the_digest() {
    let mut member = Member { zxid: start_of(1), ..rolled() };
    member.create_many(&["g", "h"]);
    member.remove("log.5");
    member.assert_refused(&["log.100000001", "0x100000001", "--accept digest-mismatch"]);
    let imported = member.import(&[Risk::DigestMismatch]).unwrap();
    assert_eq!((imported.transactions, imported.verified_at), (4, None));
}

#[test]
fn a_wrong_folder_names_the_option_to_correct() {
    Member::new().assert_refused(&["no ZooKeeper snapshot", "--from"]);
    let mut member = rolled();
    ["log.1", "log.3", "log.5"].iter().for_each(|name| member.remove(name));
    member.assert_refused(&["no ZooKeeper log", "--log-dir", "--accept no-logs"]);
    assert_eq!(member.import(&[Risk::NoLogs]).unwrap().last_zxid, 2);
}

#[test]
fn a_sealed_snapshot_must_still_be_a_tree() {
    for (paths, acl_key, cause) in [
        (&["/a"][..], -1, "is in the place of the root"),
        (&[], -1, "is missing"),
        (&["/", "/a/b"], -1, "does not follow its parent"),
        (&["/", "/a", "/a/"], -1, "has an empty name"),
        (&["/", "/a", "/b", "/a"], -1, "two children of one name"),
        (&["/"], 9, "no snapshot or log has the ACL"),
    ] {
        let mut bytes = input::header(snapshot::MAGIC);
        bytes.put_raw(&[0; 8]);
        for path in paths {
            let znode =
                Znode { path, data: None, acl: &AclList::default(), stat: StoredStat::default() };
            snapshot::put_znode(&mut bytes, znode, acl_key);
        }
        bytes.put_str("/");
        seal(&mut bytes);
        let mut member = Member { writes_digests: false, ..Member::new() };
        fs::write(member.path("snapshot.0"), bytes).unwrap();
        member.write(Body::error());
        member.assert_refused(&[cause]);
    }
}
