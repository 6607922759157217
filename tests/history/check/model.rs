//! The keys as ZooKeeper's rules make them, at every zxid.

use std::collections::{BTreeMap, BTreeSet};

use super::super::types::*;
use super::{Rule, Verdict, Violation};

#[derive(Debug, Clone, Copy, Default)]
pub struct Tree {
    pub keys: [Option<Node>; KEYS],
    /// When the list of keys last changed.
    pub listed_at: Zxid,
}

/// Who writes, and where in the order.
#[derive(Clone, Copy)]
struct Author {
    session: SessionId,
    write: WriteId,
    zxid: Zxid,
}

impl Tree {
    /// The tree after the steps and what they changed, or the error of the first that fails.
    fn after(mut self, steps: &[Step], author: Author) -> Result<(Self, Vec<Change>), i32> {
        let Author { session, write: writer, zxid } = author;
        let mut changes = Vec::new();
        for step in steps {
            match *step {
                Step::Create { key, .. } if self.keys[key].is_some() => return Err(NODE_EXISTS),
                Step::Create { key, ephemeral } => {
                    let owner = if ephemeral { session } else { 0 };
                    let (czxid, mzxid, pzxid) = (zxid, zxid, zxid);
                    let stat = Stat { czxid, mzxid, pzxid, version: 0, owner, children: 0 };
                    (self.keys[key], self.listed_at) = (Some(Node { writer, stat }), zxid);
                    changes.extend([Change::Created(key), Change::Listed]);
                }
                Step::Set { key, version } => {
                    let old = self.stat_at_version(key, version)?;
                    let stat = Stat { mzxid: zxid, version: old.version + 1, ..old };
                    self.keys[key] = Some(Node { writer, stat });
                    changes.push(Change::Rewritten(key));
                }
                Step::Delete { key, version } => {
                    self.stat_at_version(key, version)?;
                    (self.keys[key], self.listed_at) = (None, zxid);
                    changes.extend([Change::Deleted(key), Change::Listed]);
                }
                Step::Badge => {}
            }
        }
        Ok((self, changes))
    }

    fn stat_at_version(&self, key: Key, version: i32) -> Result<Stat, i32> {
        let stat = self.keys[key].ok_or(NO_NODE)?.stat;
        if version == -1 || version == stat.version { Ok(stat) } else { Err(BAD_VERSION) }
    }

    fn deletions_at_end_of(&self, session: SessionId) -> Vec<Step> {
        let owned = |key: &Key| self.keys[*key].is_some_and(|node| node.stat.owner == session);
        (0..KEYS).filter(owned).map(|key| Step::Delete { key, version: -1 }).collect()
    }
}

#[derive(Default)]
pub struct Timeline {
    trees: BTreeMap<Zxid, Tree>,
    badged: BTreeSet<SessionId>,
    /// In order.
    pub changes: Vec<(Zxid, Change)>,
}

impl Timeline {
    pub fn replay(history: &History) -> Result<Self, Violation> {
        let mut sent = BTreeMap::new();
        for session in &history.sessions {
            for call in session.calls() {
                if let Request::Write { id, steps } = &call.request {
                    sent.insert(*id, (session.id, steps));
                }
            }
        }
        let mut script = Vec::new();
        for &(zxid, write) in &history.ledger.journal {
            require!(sent.contains_key(&write), Once, "nobody sent write {write}");
            let (session, steps) = sent[&write];
            script.push((Author { session, write, zxid }, Some(steps)));
        }
        let endings = history.ledger.endings.iter();
        script.extend(endings.map(|(&session, &zxid)| (Author { session, write: 0, zxid }, None)));
        script.sort_by_key(|(author, _)| author.zxid);

        let (mut timeline, mut tree) = (Self::default(), Tree::default());
        for (author, steps) in script {
            let zxid = author.zxid;
            let steps = steps.cloned().unwrap_or_else(|| tree.deletions_at_end_of(author.session));
            let (next, changes) = tree.after(&steps, author).map_err(|error| Violation {
                rule: Rule::Content,
                detail: format!("{steps:?} took effect at {zxid}, and should have got {error}"),
            })?;
            tree = next;
            require!(timeline.trees.insert(zxid, tree).is_none(), Once, "{zxid} was used twice");
            timeline.changes.extend(changes.into_iter().map(|change| (zxid, change)));
        }
        let found = history.ledger.keys;
        require!(tree.keys == found, Content, "the keys end as {found:?}, not {:?}", tree.keys);
        timeline.badged = history.ledger.endings.keys().copied().collect();
        Ok(timeline)
    }

    pub fn at(&self, zxid: Zxid) -> Tree {
        self.trees.range(..=zxid).next_back().map(|(_, tree)| *tree).unwrap_or_default()
    }

    pub fn check_reply(&self, session: SessionId, call: &Call) -> Verdict {
        let Some(Reply { zxid, ref answer, .. }) = call.reply else { return Ok(()) };
        let keys = self.at(zxid).keys;
        let absent = Answer::Error(NO_NODE);
        let expected = match call.request {
            Request::Write { id: write, ref steps } => match (&steps[..], answer) {
                ([Step::Badge], Answer::Error(_)) if self.badged.contains(&session) => {
                    Answer::Error(NODE_EXISTS)
                }
                _ => {
                    let outcome = self.at(zxid - 1).after(steps, Author { session, write, zxid });
                    outcome.map_or_else(Answer::Error, |_| Answer::Done)
                }
            },
            Request::Get { key, .. } => keys[key].map_or(absent, Answer::Node),
            Request::Exists { key, .. } => keys[key].map_or(absent, |it| Answer::Stat(it.stat)),
            Request::List { .. } => {
                Answer::Keys((0..KEYS).filter(|key| keys[*key].is_some()).collect())
            }
            _ => Answer::Done,
        };
        require!(*answer == expected, Content, "{call:?} should have got {expected:?}");
        Ok(())
    }
}
