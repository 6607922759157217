//! The virtual `/keeper` nodes through which ClickHouse learns about a server.
//!
//! They exist for ClickHouse connections only. Where other clients have made a real `/keeper`,
//! it stays an ordinary node for everyone, and only the four children that ClickHouse reads are
//! laid over it.

use super::node::{Meta, Node};
use super::tree::{ChildHistory, Tree};
use super::{AclList, path};
use crate::wire::features::{API_VERSION, API_VERSION_PATH, FLAGS, FLAGS_PATH};
use crate::wire::{Dialect, perm};

const ROOT: &str = "/keeper";
const ZONE_PATH: &str = "/keeper/availability_zone";
const REQUEST_SIZE_PATH: &str = "/keeper/max_request_size";

/// What differs between servers, and so cannot come from the replicated state.
#[derive(Debug, Clone, Copy, Default)]
pub struct ServerFacts<'a> {
    pub availability_zone: Option<&'a str>,
    /// The largest request frame of a ClickHouse connection.
    pub request_bytes_max: usize,
}

/// Whether `path` is read from [`virtual_tree`], and cannot be written.
pub(super) fn is_virtual(tree: &Tree, path: &str, dialect: Dialect) -> bool {
    dialect == Dialect::ClickHouse
        && path::is_within(path, ROOT)
        && (matches!(path, FLAGS_PATH | API_VERSION_PATH | ZONE_PATH | REQUEST_SIZE_PATH)
            || tree.get(ROOT).is_none())
}

pub(super) fn virtual_tree(facts: ServerFacts<'_>) -> Tree {
    let request_size = facts.request_bytes_max.to_string();
    let nodes: [(&str, Option<&[u8]>); 5] = [
        (ROOT, Some(b"")),
        (FLAGS_PATH, Some(&FLAGS)),
        (API_VERSION_PATH, Some(API_VERSION.as_bytes())),
        (ZONE_PATH, facts.availability_zone.map(str::as_bytes)),
        (REQUEST_SIZE_PATH, Some(request_size.as_bytes())),
    ];
    let meta = Meta { acl: AclList::for_anyone(perm::READ), ..Meta::default() };
    let mut tree = Tree::new();
    for (path, data) in nodes.into_iter().filter(|(_, data)| data.is_some()) {
        let node = Node::new(path::name(path), data, meta.clone());
        tree.edit(path::parent(path), |parent| parent.insert_child(node, ChildHistory::default()));
    }
    tree
}
