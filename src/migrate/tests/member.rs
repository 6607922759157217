//! A stand-in for ZooKeeper that writes its files.

use std::fs;
use std::path::PathBuf;

use indicatif::ProgressBar;
use simd_adler32::adler32;
use tempfile::TempDir;

use crate::migrate::replay::Replay;
use crate::migrate::transaction::{CREATE_SESSION, ERROR, Transaction};
use crate::migrate::{Error, Folders, Imported, Risk, digest, import, input, log, snapshot};
use crate::state::{AclList, SessionId, Zxid};
use crate::wire::{Acl, OpCode, Put};

pub const SESSION: SessionId = 0x0100_0000_0000_0001;

/// A transaction's type and body.
#[derive(Clone)]
pub struct Body(pub i32, pub Vec<u8>);

impl Body {
    fn new(opcode: OpCode, path: &str, rest: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut body = Vec::new();
        body.put_str(path);
        rest(&mut body);
        Self(opcode.code(), body)
    }

    /// `tail` is all that follows the ACL.
    pub fn create_as(opcode: OpCode, path: &str, data: Option<&[u8]>, tail: &[u8]) -> Self {
        Self::new(opcode, path, |body| {
            body.put_nullable(data);
            AclList::default().store(body);
            body.put_raw(tail);
        })
    }

    pub fn create(path: &str, ephemeral: bool, parent_cversion: i32) -> Self {
        let tail = [&[u8::from(ephemeral)][..], &parent_cversion.to_be_bytes()].concat();
        Self::create_as(OpCode::Create2, path, Some(b"new"), &tail)
    }

    pub fn delete(path: &str) -> Self {
        Self::new(OpCode::Delete, path, |_| {})
    }

    pub fn set(path: &str, data: &[u8], version: i32) -> Self {
        Self::new(OpCode::SetData, path, |body| {
            body.put_bytes(data);
            body.put_i32(version);
        })
    }

    pub fn set_acl(path: &str, id: &str, aversion: i32) -> Self {
        Self::new(OpCode::SetAcl, path, |body| {
            body.put_len(1);
            Acl { perms: 1, scheme: "sasl".into(), id: id.into() }.encode(body);
            body.put_i32(aversion);
        })
    }

    pub fn open_session() -> Self {
        Self(CREATE_SESSION, 30_000_i32.to_be_bytes().into())
    }

    pub fn close_session(ephemerals: Option<&[&str]>) -> Self {
        let mut body = Vec::new();
        if let Some(paths) = ephemerals {
            body.put_len(paths.len());
            paths.iter().for_each(|path| body.put_str(path));
        }
        Self(OpCode::CloseSession.code(), body)
    }

    pub fn error() -> Self {
        Self(ERROR, (-101_i32).to_be_bytes().into())
    }

    pub fn multi(steps: &[Self]) -> Self {
        let mut body = Vec::new();
        body.put_len(steps.len());
        for Self(kind, step) in steps {
            body.put_i32(*kind);
            body.put_bytes(step);
        }
        Self(OpCode::Multi.code(), body)
    }
}

pub struct Member {
    pub folder: TempDir,
    /// The tree after every write so far.
    pub live: Replay,
    pub zxid: Zxid,
    pub session: SessionId,
    pub writes_digests: bool,
    /// The first zxid and the bytes of the log that is being written.
    pub log: Option<(Zxid, Vec<u8>)>,
}

impl Member {
    pub fn new() -> Self {
        let (folder, live) = (TempDir::new().unwrap(), Replay::fresh());
        Self { folder, live, zxid: 0, session: SESSION, writes_digests: true, log: None }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&mut self, Body(kind, body): Body) {
        self.zxid += 1;
        let mut payload = Vec::new();
        payload.put_i64(self.session);
        payload.put_i32(7);
        payload.put_i64(self.zxid);
        payload.put_i64(1000 + self.zxid);
        payload.put_i32(kind);
        payload.put_raw(&body);
        self.live.apply(Transaction::parse(&payload).unwrap());
        if self.writes_digests {
            payload.put_i32(digest::VERSION);
            payload.put_i64(self.live.digest.utf8);
        }
        let (_, log) = self.log.get_or_insert_with(|| (self.zxid, input::header(log::MAGIC)));
        log.put_i64(adler32(&&payload[..]).into());
        log.put_bytes(&payload);
        log.push(log::END_MARK);
    }

    pub fn create_many(&mut self, names: &[&str]) {
        names.iter().for_each(|name| self.write(Body::create(&format!("/{name}"), false, -1)));
    }

    pub fn roll_log(&mut self) {
        if let Some((first, mut bytes)) = self.log.take() {
            bytes.extend([0; 200]);
            fs::write(self.path(&format!("log.{first:x}")), bytes).unwrap();
        }
    }

    pub fn snapshot(&mut self) {
        self.roll_log();
        let mut bytes = Vec::new();
        snapshot::write(self.live.draft.state(), &mut bytes, |_| {}).unwrap();
        if self.writes_digests {
            bytes.put_i64(self.zxid);
            bytes.put_i32(digest::VERSION);
            bytes.put_i64(self.live.digest.utf8);
            seal(&mut bytes);
            bytes.put_i64(self.zxid);
            seal(&mut bytes);
        }
        fs::write(self.path(&format!("snapshot.{:x}", self.zxid)), bytes).unwrap();
    }

    pub fn edit(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.path(name)).unwrap();
        edit(&mut bytes);
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    pub fn import(&mut self, accepted: &[Risk]) -> Result<Imported, Error> {
        self.roll_log();
        let folder = self.folder.path();
        let folders = Folders { data: folder.into(), logs: folder.into() };
        import(&folders, accepted, &ProgressBar::hidden())
    }

    #[track_caller]
    pub fn assert_refused(&mut self, expected: &[&str]) {
        let message = self.import(&[]).err().expect("the import must fail").to_string();
        for part in expected {
            assert!(message.contains(part), "expected {part:?} in: {message}");
        }
    }

    /// Ends the member, whose live tree the import must equal.
    #[track_caller]
    pub fn assert_imports_whole(mut self) -> Imported {
        let imported = self.import(&[]).unwrap();
        let live = self.live.draft.finish(imported.state.zxid());
        assert_eq!(super::listing(&imported.state), super::listing(&live));
        assert_eq!(imported.state.digest(), live.digest());
        assert_eq!(imported.state.counts(), live.counts());
        imported
    }
}

pub fn seal(bytes: &mut Vec<u8>) {
    let sum = adler32(&&bytes[..]);
    snapshot::put_seal(bytes, sum);
}
