//! The state as a sequence of blocks. This is a stored format.
//!
//! Blocks hold whole records, in jute: the header, the sessions, the ACLs, and then the nodes,
//! each before its children and those in the order of their names. A node names its ACL by
//! position, 0 being the open one. Equal states give equal bytes.

use std::collections::BTreeMap;

use super::children::{Children, Preorder};
use super::node::{Meta, Node};
use super::sessions::Sessions;
use super::store::{Derived, Store};
use super::tree::{ChildHistory, Totals};
use super::{AclList, Session, SessionId, State, Zxid, path};
use crate::wire::{Malformed, Put, Reader};

const FORMAT_VERSION: u32 = 1;

/// A block ends with the record that takes it to this size. Requests wait while one is made.
const BLOCK_BYTES_TARGET: usize = 32 << 10;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    #[error(
        "the snapshot has format {0} and this build reads format {FORMAT_VERSION}; \
         run the version that wrote it"
    )]
    Version(u32),
    #[error("the snapshot is damaged: {0}")]
    Damaged(&'static str),
}

impl From<Malformed> for LoadError {
    fn from(_: Malformed) -> Self {
        Self::Damaged("a record cannot be read")
    }
}

struct Header {
    zxid: Zxid,
    digest: u64,
    sessions: usize,
    acls: usize,
}

enum Record {
    Header(Header),
    Session(SessionId, Session),
    Acl(AclList),
    Node(Node),
}

impl State {
    /// Each block takes a bounded amount of work, and frees what only this version still held.
    pub fn into_blocks(self) -> impl Iterator<Item = Vec<u8>> + Send {
        let acls = self.store.acls().clone();
        let (zxid, digest) = (self.zxid, self.digest());
        let header = Header { zxid, digest, sessions: self.sessions.len(), acls: acls.len() };
        let mut records = std::iter::once(Record::Header(header))
            .chain(self.sessions.into_entries().map(|(id, session)| Record::Session(id, session)))
            .chain(acls.into_lists().map(Record::Acl))
            .chain(Preorder::new(self.store.tree().root().clone()).map(Record::Node));
        let mut positions = BTreeMap::from([(AclList::default(), 0)]);
        std::iter::from_fn(move || {
            let mut block = Vec::with_capacity(BLOCK_BYTES_TARGET + BLOCK_BYTES_TARGET / 8);
            while block.len() < BLOCK_BYTES_TARGET
                && let Some(record) = records.next()
            {
                record.encode(&mut block, &mut positions);
            }
            (!block.is_empty()).then_some(block)
        })
    }
}

impl Record {
    fn encode(self, out: &mut Vec<u8>, acl_positions: &mut BTreeMap<AclList, usize>) {
        match self {
            Self::Header(header) => {
                out.put_u32(FORMAT_VERSION);
                out.put_i64(header.zxid);
                out.put_i64(header.digest as i64);
                out.put_len(header.sessions);
                out.put_len(header.acls);
            }
            Self::Session(id, session) => {
                out.put_i64(id);
                out.put_u32(session.timeout_ms);
                out.put_u32(session.generation);
                out.put_raw(&session.password_hash);
            }
            Self::Acl(acl) => {
                out.put_bytes(acl.as_bytes());
                acl_positions.insert(acl, acl_positions.len());
            }
            Self::Node(node) => {
                let (meta, history) = (node.meta(), node.history());
                out.put_bytes(node.name());
                out.put_nullable(node.data());
                out.put_i64(meta.czxid);
                out.put_i64(meta.mzxid);
                out.put_i64(meta.ctime);
                out.put_i64(meta.mtime);
                out.put_i32(meta.version);
                out.put_i32(meta.aversion);
                out.put_i64(node.owner());
                out.put_len(acl_positions[&meta.acl]);
                out.put_i32(history.creations);
                out.put_i64(history.pzxid);
                out.put_u32(node.child_count());
            }
        }
    }
}

/// Rebuilds a state from the blocks of [`State::into_blocks`], in their order.
#[derive(Default)]
pub struct Loader {
    header: Option<Header>,
    sessions: Sessions,
    acls: Vec<AclList>,
    derived: Derived,
    /// The nodes whose children are still coming, from the root down, and the path of the last.
    unfinished: Vec<Unfinished>,
    path: String,
    root: Option<Node>,
}

struct Unfinished {
    node: Node,
    history: ChildHistory,
    child_count: usize,
    children: Vec<Node>,
    descendants: Totals,
    parent_path_len: usize,
}

impl Loader {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn push(&mut self, block: &[u8]) -> Result<(), LoadError> {
        let reader = &mut Reader::new(block);
        while !reader.is_empty() {
            match &self.header {
                None => self.header = Some(read_header(reader)?),
                Some(header) if self.sessions.len() < header.sessions => {
                    let (id, timeout_ms, generation) =
                        (reader.i64()?, reader.u32()?, reader.u32()?);
                    let password_hash = reader.array()?;
                    self.sessions.put(id, Session { timeout_ms, generation, password_hash });
                }
                Some(header) if self.acls.len() < header.acls => {
                    self.acls.push(AclList::from_bytes(reader.bytes()?)?);
                }
                Some(_) if self.root.is_none() => self.read_node(reader)?,
                Some(_) => return Err(LoadError::Damaged("it goes on after its last node")),
            }
        }
        Ok(())
    }

    /// Fails unless the state is whole and has the digest that it was saved with.
    pub fn finish(self) -> Result<State, LoadError> {
        let (Some(header), Some(root)) = (self.header, self.root) else {
            return Err(LoadError::Damaged("it ends before its last node"));
        };
        let store = Store::from_parts(root, self.derived);
        let state = State { zxid: header.zxid, store, sessions: self.sessions };
        if state.digest() != header.digest {
            return Err(LoadError::Damaged("its contents do not match its digest"));
        }
        Ok(state)
    }

    fn read_node(&mut self, reader: &mut Reader) -> Result<(), LoadError> {
        let (name, data) = (reader.str()?, reader.nullable()?);
        let (czxid, mzxid) = (reader.i64()?, reader.i64()?);
        let (ctime, mtime) = (reader.i64()?, reader.i64()?);
        let (version, aversion, owner) = (reader.i32()?, reader.i32()?, reader.i64()?);
        let acl = match (reader.u32()? as usize).checked_sub(1) {
            None => AclList::default(),
            Some(at) => self.acls.get(at).ok_or(Malformed)?.clone(),
        };
        let meta = Meta { czxid, mzxid, ctime, mtime, version, aversion, acl };
        let history = ChildHistory { creations: reader.i32()?, pzxid: reader.i64()? };
        let child_count = reader.u32()? as usize;

        let sibling = self.unfinished.last().and_then(|parent| parent.children.last());
        if sibling.is_some_and(|sibling| sibling.name() >= name.as_bytes()) {
            return Err(LoadError::Damaged("its nodes are out of order"));
        }
        self.unfinished.push(Unfinished {
            node: Node::owned(name.as_bytes(), data, meta, owner),
            history,
            child_count,
            children: Vec::new(),
            descendants: Totals::default(),
            parent_path_len: self.path.len(),
        });
        path::push(&mut self.path, name.as_bytes());
        while let Some(last) =
            self.unfinished.pop_if(|last| last.children.len() == last.child_count)
        {
            self.finish_node(last);
        }
        Ok(())
    }

    fn finish_node(&mut self, unfinished: Unfinished) {
        let Unfinished { mut node, history, children, descendants, .. } = unfinished;
        node.adopt(Children::from_sorted(children), descendants, history);
        self.derived.add(&self.path, &node);
        self.path.truncate(unfinished.parent_path_len);
        match self.unfinished.last_mut() {
            Some(parent) => {
                parent.descendants = parent.descendants + node.totals();
                parent.children.push(node);
            }
            None => self.root = Some(node),
        }
    }
}

fn read_header(reader: &mut Reader) -> Result<Header, LoadError> {
    match reader.u32()? {
        FORMAT_VERSION => Ok(Header {
            zxid: reader.i64()?,
            digest: reader.i64()? as u64,
            sessions: reader.u32()? as usize,
            acls: reader.u32()? as usize,
        }),
        other => Err(LoadError::Version(other)),
    }
}
