//! Lists of whole paths, which can be left off and taken up again.

use std::collections::VecDeque;
use std::sync::Arc;

use super::long::{Rows, VISIT_BYTES};
use crate::state::node::Node;
use crate::state::{Identities, SessionId, State, path};
use crate::wire::perm;

/// What is left of such a list.
#[derive(Clone)]
pub(super) enum Paths {
    Ephemerals {
        state: State,
        session: SessionId,
        prefix: String,
        /// No lower path is left.
        from: String,
    },
    /// Breadth first. A node that may not be read is skipped with its subtree.
    Descendants {
        parents: VecDeque<(String, Node, Rows)>,
        path_bytes: usize,
        reader: Arc<Identities>,
        wanted: u32,
    },
}

impl Paths {
    pub(super) fn ephemerals(state: &State, session: SessionId, prefix: &str) -> Self {
        Self::Ephemerals {
            state: state.clone(),
            session,
            prefix: prefix.into(),
            from: prefix.into(),
        }
    }

    pub(super) fn descendants(
        path: &str,
        node: &Node,
        reader: Arc<Identities>,
        limit: u32,
    ) -> Self {
        let parents = [(path.to_owned(), node.clone(), Rows::names())].into();
        Self::Descendants { parents, path_bytes: path.len(), reader, wanted: limit }
    }

    /// An upper bound on how many are left.
    pub(super) fn count_max(&self) -> usize {
        match self {
            Self::Ephemerals { state, .. } => state.store.ephemeral_count(),
            Self::Descendants { parents, wanted, .. } => {
                let below = parents.iter().map(|(_, node, _)| node.totals().nodes as usize - 1);
                below.sum::<usize>().min(*wanted as usize)
            }
        }
    }

    /// Its own memory, which grows with the folders that it has come across.
    pub(super) fn held_bytes(&self) -> usize {
        let Self::Descendants { parents, path_bytes, .. } = self else { return 0 };
        parents.capacity() * size_of::<(String, Node, Rows)>() + path_bytes
    }

    /// Passes paths to `take` until they or the `room` run out, and returns whether they did.
    pub(super) fn advance(&mut self, room: &mut usize, mut take: impl FnMut(&str)) -> bool {
        match self {
            Self::Ephemerals { state, session, prefix, from } => {
                let rest = state.store.ephemerals(*session, from);
                for path in rest.take_while(|path| path.starts_with(&**prefix)) {
                    if *room == 0 {
                        path.clone_into(from);
                        return false;
                    }
                    take(path);
                    *room = room.saturating_sub(path.len().max(VISIT_BYTES));
                }
            }
            Self::Descendants { parents, path_bytes, reader, wanted } => {
                while *wanted > 0
                    && let Some((mut path, parent, mut rows)) = parents.pop_front()
                {
                    let parent_bytes = path.len();
                    let ended = rows.advance(&parent, room, |child| {
                        if !child.acl().permits(reader, perm::READ) {
                            return Some(0);
                        }
                        *wanted = wanted.checked_sub(1)?;
                        path::push(&mut path, child.name());
                        take(&path);
                        let bytes = path.len();
                        if child.child_count() != 0 {
                            *path_bytes += bytes;
                            parents.push_back((path.clone(), child.clone(), Rows::names()));
                        }
                        path.truncate(parent_bytes);
                        Some(bytes)
                    });
                    if !ended {
                        parents.push_front((path, parent, rows));
                        return false;
                    }
                    *path_bytes -= parent_bytes;
                }
            }
        }
        true
    }
}
