//! ZooKeeper's snapshot format, in both directions.
//!
//! A header, the sessions, the ACLs by key, the znodes depth first, and a seal. From 3.6 on a
//! digest may follow, and from 3.9 on the last zxid, each with a seal of its own.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use hashbrown::HashMap;
use indicatif::ProgressBar;
use simd_adler32::Adler32;

use super::Error;
use super::digest::{self, TreeDigest};
use super::input::{self, Input};
use super::replay::Replay;
use crate::state::{AclList, State, StoredStat, TreeBuilder, Znode, Zxid};
use crate::wire::{List, Malformed, Put, Reader};

pub(super) const MAGIC: [u8; 4] = *b"ZKSN";
const OPEN_ACL_KEY: i64 = -1;
/// Ends the znodes, among which the root has the empty path, and each seal.
const END: &str = "/";
const SEAL_BYTES: usize = 13;
const DIGEST_PART_BYTES: usize = 20 + SEAL_BYTES;
const WRITE_BYTES: usize = 256 << 10;

pub(super) struct Snapshot {
    pub replay: Replay,
    /// The newest write that it may hold a part of. Only the logs up to there make it whole.
    pub reach: Zxid,
    /// The tree's digest after the write of this zxid.
    pub digest: Option<(Zxid, i64)>,
}

pub(super) fn read(path: &Path, progress: &ProgressBar) -> Result<Snapshot, Error> {
    let input = &mut Input::open(path, progress)?;
    input.expect_header(MAGIC, "snapshot")?;
    let mut sessions = Vec::new();
    for _ in 0..input.record(|reader| reader.i32())? {
        sessions.push(input.record(|reader| Ok((reader.i64()?, reader.u32()?)))?);
    }
    let mut acls = HashMap::new();
    for _ in 0..input.record(|reader| reader.i32())? {
        let entry = input.record(|reader| Ok((reader.i64()?, AclList::stored(&reader.read()?))))?;
        acls.extend([entry]);
    }
    let (mut replay, mut reach) = read_tree(input, &acls)?;
    check_seal(input)?;
    sessions.into_iter().for_each(|(id, timeout_ms)| replay.open_session(id, timeout_ms));

    let mut digest = None;
    if input.peek(DIGEST_PART_BYTES)?.len() >= DIGEST_PART_BYTES {
        let (zxid, value) = input.record(|reader| Ok((reader.i64()?, digest::read(reader)?)))?;
        check_seal(input)?;
        digest = value.filter(|_| zxid > 0).map(|value| (zxid, value));
        reach = reach.max(zxid);
    }
    if !input.peek(1)?.is_empty() {
        // Unlike the digest's zxid, this may be the start of an epoch, which no log has.
        input.record(|reader| reader.i64())?;
        check_seal(input)?;
    }
    Ok(Snapshot { replay, reach, digest })
}

/// Also returns the highest zxid in the tree.
fn read_tree(input: &mut Input, acls: &HashMap<i64, AclList>) -> Result<(Replay, Zxid), Error> {
    // ACLs are written first, so a znode may name a newer one. The log then supplies it.
    let (open, unknown) = (AclList::default(), AclList::stored(&List::default()));
    let (mut tree, mut digest, mut highest) = (TreeBuilder::default(), TreeDigest::default(), 0);
    let mut read_znode = |reader: &mut Reader<'_>| {
        let path = match reader.str()? {
            END => return Ok(None),
            "" => "/",
            path => path,
        };
        let data = reader.nullable()?;
        let acl = match reader.i64()? {
            OPEN_ACL_KEY => &open,
            key => acls.get(&key).unwrap_or(&unknown),
        };
        let znode = Znode { path, data, acl, stat: read_stat(reader)? };
        digest.add(znode);
        // The config's zxid is its version, which need not be that of any write.
        if path != "/zookeeper/config" {
            highest = highest.max(znode.stat.mzxid).max(znode.stat.pzxid);
        }
        Ok(Some(tree.push(znode)))
    };
    while let Some(pushed) = input.record(&mut read_znode)? {
        pushed.map_err(|misfit| input.damaged(misfit))?;
    }
    let draft = tree.finish().map_err(|misfit| input.damaged(misfit))?;
    Ok((Replay::new(draft, digest), highest))
}

fn check_seal(input: &mut Input) -> Result<(), Error> {
    let mut expected = Vec::new();
    put_seal(&mut expected, input.sum());
    if input.record(|reader| reader.array::<SEAL_BYTES>())? != *expected {
        return Err(input.damaged("what comes before does not match its checksum"));
    }
    Ok(())
}

pub(super) fn put_seal(out: &mut Vec<u8>, sum: u32) {
    out.put_i64(sum.into());
    out.put_str(END);
}

fn read_stat(reader: &mut Reader<'_>) -> Result<StoredStat, Malformed> {
    Ok(StoredStat {
        czxid: reader.i64()?,
        mzxid: reader.i64()?,
        ctime: reader.i64()?,
        mtime: reader.i64()?,
        version: reader.i32()?,
        cversion: reader.i32()?,
        aversion: reader.i32()?,
        owner: reader.i64()?,
        pzxid: reader.i64()?,
    })
}

pub(super) fn put_znode(out: &mut Vec<u8>, Znode { path, data, stat, .. }: Znode<'_>, acl: i64) {
    out.put_str(if path == "/" { "" } else { path });
    out.put_nullable(data);
    for field in [acl, stat.czxid, stat.mzxid, stat.ctime, stat.mtime] {
        out.put_i64(field);
    }
    for field in [stat.version, stat.cversion, stat.aversion] {
        out.put_i32(field);
    }
    out.put_i64(stat.owner);
    out.put_i64(stat.pzxid);
}

/// Writes no optional part: a server that has digests switched off cannot read past one.
/// `written` sees each znode.
pub(super) fn write(
    state: &State,
    file: &mut impl Write,
    mut written: impl FnMut(Znode<'_>),
) -> io::Result<()> {
    let mut out = input::header(MAGIC);
    out.put_len(state.sessions().count());
    for (id, session) in state.sessions() {
        out.put_i64(id);
        out.put_u32(session.timeout_ms);
    }
    let keys: BTreeMap<AclList, i64> = state.acl_lists().zip(1..).collect();
    out.put_len(keys.len());
    for (acl, &key) in &keys {
        out.put_i64(key);
        acl.store(&mut out);
    }
    let mut sum = Adler32::new();
    state.for_each_znode(|znode| {
        put_znode(&mut out, znode, keys.get(znode.acl).copied().unwrap_or(OPEN_ACL_KEY));
        written(znode);
        if out.len() >= WRITE_BYTES {
            sum.write(&out);
            file.write_all(&out)?;
            out.clear();
        }
        io::Result::Ok(())
    })?;
    out.put_str(END);
    sum.write(&out);
    put_seal(&mut out, sum.finish());
    file.write_all(&out)
}
