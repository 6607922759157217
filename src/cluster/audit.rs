//! Replicas compare their digests, and one that a majority contradicts stops.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::join_all;

use super::peer::message::Request;
use super::{Error, Replica};
use crate::runtime;

/// How long we give the others to apply an entry before we ask about it.
const HEAD_START: Duration = Duration::from_millis(500);
const INTERVAL: Duration = Duration::from_secs(2);
const DIGESTS_KEPT: usize = 1 << 16;

/// The state's digest after each of the latest entries.
#[derive(Default)]
pub struct Digests(VecDeque<(u64, u64)>);

impl Digests {
    pub fn record(&mut self, index: u64, digest: u64) {
        if self.0.len() == DIGESTS_KEPT {
            self.0.pop_front();
        }
        self.0.push_back((index, digest));
    }

    pub fn at(&self, index: u64) -> Option<u64> {
        self.0.binary_search_by_key(&index, |(index, _)| *index).ok().map(|found| self.0[found].1)
    }
}

pub async fn run(replica: &Replica) -> Error {
    let mut agreed_index = None;
    loop {
        runtime::sleep(INTERVAL).await;
        let latest = replica.machine.digests.borrow().0.back().copied();
        let Some((index, ours)) = latest.filter(|(index, _)| Some(*index) != agreed_index) else {
            continue;
        };
        runtime::sleep(HEAD_START).await;

        let present = replica.metrics().membership_config;
        let membership = present.membership();
        let voters = membership.voters().ids;
        let ask = async |node| match node == replica.node {
            true => Some(ours),
            false => {
                let mut peer = replica.dialer.peer(node, &membership.members()[&node]);
                peer.call(&Request::Digest(index)).await.ok().flatten()
            }
        };
        match majority(&join_all(voters.iter().copied().map(ask)).await) {
            Some(theirs) if theirs != ours => return Error::Diverged(index),
            Some(_) => agreed_index = Some(index),
            None => {}
        }
    }
}

fn majority(digests: &[Option<u64>]) -> Option<u64> {
    let holders = |digest: &u64| digests.iter().filter(|other| **other == Some(*digest)).count();
    digests.iter().flatten().copied().find(|digest| 2 * holders(digest) > digests.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_majority_of_all_voters_decides() {
        assert_eq!(majority(&[Some(1), Some(2), Some(2)]), Some(2));
        assert_eq!(majority(&[Some(1), Some(2), None]), None);
        assert_eq!(majority(&[Some(1), Some(2), Some(2), None, None]), None);
    }
}
