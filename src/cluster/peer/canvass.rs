//! Asking for votes so that they rarely split, even where a message takes tens of milliseconds.
//!
//! Votes split when two nodes campaign before either hears of the other. So a vote takes the link
//! that its pre-vote has opened, and of two pre-votes that cross, only one is granted.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::{Rc, Weak};
use std::time::Instant;

use openraft::raft::VoteResponse;

use super::message::Request;
use super::{Channel, Peer};
use crate::cluster::raft::Types;
use crate::cluster::raft::membership::NodeId;
use crate::runtime;

#[derive(Default)]
pub struct Canvass {
    /// Each with when it was last answered. One of an earlier election may have died unnoticed.
    links: RefCell<BTreeMap<NodeId, (Channel, Instant)>>,
    /// Alive while a request to that node is unanswered.
    asked: RefCell<BTreeMap<NodeId, Weak<()>>>,
}

impl Canvass {
    pub async fn ask(&self, peer: &mut Peer, request: &Request) -> io::Result<VoteResponse<Types>> {
        let (node, patience) = (peer.node(), peer.patience());
        self.links.borrow_mut().retain(|_, (_, used_at)| runtime::now() < *used_at + patience);
        let recent = self.links.borrow_mut().remove(&node);
        let mut channel = match recent {
            Some((channel, _)) => channel,
            None => peer.connect().await?,
        };
        // Only once connected: a node that cannot be reached must not be refused for that.
        let unanswered = Rc::new(());
        self.asked.borrow_mut().retain(|_, request| request.strong_count() > 0);
        self.asked.borrow_mut().insert(node, Rc::downgrade(&unanswered));
        let response = channel.call(request, patience).await?;
        self.links.borrow_mut().insert(node, (channel, runtime::now()));
        Ok(response)
    }

    /// Whether this node is waiting for the vote or pre-vote of `rival`.
    pub fn is_asking(&self, rival: NodeId) -> bool {
        self.asked.borrow().get(&rival).is_some_and(|request| request.strong_count() > 0)
    }
}
