//! One connection's stream of requests.

use std::fmt::{self, Display};
use std::ops::Range;

use super::{Action, Scene, Workload};
use crate::protocol::{Expect, Mode, NO_WATCH, Pipeline, op};
use crate::tree::{LISTED_CHILDREN, listed_child};

pub struct Generator<'a> {
    scene: &'a Scene,
    connection: usize,
    random: fastrand::Rng,
    /// A hundred actions, dealt and reshuffled, so that the shares are exact.
    deck: Vec<Action>,
    dealt: usize,
    table: String,
    home: String,
    homes: usize,
    /// The entries that exist under `{home}/queue`.
    queue: Range<u64>,
    /// The one part that exists under `{home}/parts`.
    part: u64,
}

impl<'a> Generator<'a> {
    pub fn new(scene: &'a Scene, connection: usize) -> Self {
        let mix = scene.workload.mix().iter();
        Self {
            scene,
            connection,
            random: fastrand::Rng::with_seed(connection as u64),
            deck: mix.flat_map(|&(action, share)| std::iter::repeat_n(action, share)).collect(),
            dealt: 0,
            table: scene.table(connection),
            home: String::new(),
            homes: 0,
            queue: 0..0,
            part: 0,
        }
    }

    /// Sends one multi that makes a new home. Each connect needs one, because nobody knows
    /// which writes of a lost connection took effect in the old home.
    pub fn move_in(&mut self, pipeline: &mut Pipeline) {
        let Scene { workload, root, .. } = self.scene;
        let name = format!("c{:04}_{:02}", self.connection, self.homes);
        self.homes += 1;
        self.home = match workload {
            Workload::Clickhouse => format!("{}/replicas/{name}", self.table),
            _ => format!("{root}/{name}"),
        };
        // Enough entries for a deck that deals all its deletes first.
        self.queue = 0..self.deck.iter().filter(|&&action| action == Action::Delete).count() as u64;
        (self.dealt, self.part) = (0, 0);

        let home = &self.home;
        let nodes: &[&str] = match workload {
            Workload::Create | Workload::Mixed | Workload::Churn => &["queue"],
            Workload::Insert => &["log", "pointer", "parts", "parts/0000000000"],
            Workload::Clickhouse => &[
                "queue",
                "host",
                "pointer",
                "parts",
                "parts/0000000000",
                "blocks",
                "blocks/0000000000",
            ],
        };
        pipeline.multi(op::MULTI, |p| {
            p.create(home, 0);
            nodes.iter().for_each(|node| p.create(format_args!("{home}/{node}"), 0));
            self.queue.clone().for_each(|entry| p.create(numbered(home, "queue", entry), 0));
        });
    }

    /// Sends the next request.
    pub fn send(&mut self, p: &mut Pipeline) {
        if self.dealt == 0 {
            self.random.shuffle(&mut self.deck);
        }
        let action = self.deck[self.dealt];
        self.dealt = (self.dealt + 1) % self.deck.len();

        let Self { scene: Scene { root, .. }, home, table, queue, part, random, .. } = self;
        let value_bytes = self.scene.value_bytes;
        let mut any_listed = || listed_child(root, random.usize(..LISTED_CHILDREN));
        match action {
            Action::Create => {
                p.create(numbered(home, "queue", advance(&mut queue.end)), value_bytes)
            }
            Action::Delete => p.delete(numbered(home, "queue", advance(&mut queue.start))),
            Action::GetListed => p.get(any_listed(), false, value_bytes),
            Action::SetListed => p.set(any_listed(), value_bytes),
            Action::List => {
                p.list(op::GET_CHILDREN, format_args!("{root}/list"), false, LISTED_CHILDREN);
            }
            Action::Insert => p.multi(op::MULTI, |p| {
                let old = advance(part);
                p.check(&home);
                p.create_as(
                    op::CREATE,
                    Mode::Sequential,
                    format_args!("{home}/log/log-"),
                    value_bytes,
                );
                p.create(numbered(home, "parts", *part), value_bytes);
                p.set(format_args!("{home}/pointer"), value_bytes);
                p.delete(numbered(home, "parts", old));
            }),
            Action::GetMetadata => p.get(format_args!("{table}/metadata"), false, value_bytes),
            Action::WatchLog => p.get(format_args!("{table}/log"), true, value_bytes),
            Action::WatchQueue => {
                let entries = (queue.end - queue.start) as usize;
                p.list(op::GET_CHILDREN2, format_args!("{home}/queue"), true, entries);
            }
            Action::ListParts => p.list(op::GET_CHILDREN2, format_args!("{home}/parts"), false, 1),
            Action::ExistsHost => {
                let expect = Expect::Stat { value_bytes: 0 };
                p.on_path(op::EXISTS, format_args!("{home}/host"), &NO_WATCH, expect);
            }
            Action::WatchNextEntry => {
                let path = numbered(home, "queue", queue.end);
                p.on_path(op::EXISTS, path, &[true.into()], Expect::Absent);
            }
            Action::MovePointer => p.multi(op::MULTI, |p| {
                p.check(format_args!("{home}/host"));
                p.set(format_args!("{home}/pointer"), value_bytes);
            }),
            Action::Enqueue => p.multi(op::MULTI, |p| {
                p.check(format_args!("{home}/host"));
                p.create(numbered(home, "queue", advance(&mut queue.end)), value_bytes);
                p.set(format_args!("{home}/pointer"), value_bytes);
            }),
            Action::CommitPart => p.multi(op::MULTI, |p| {
                let old = advance(part);
                p.check(format_args!("{home}/host"));
                p.check(format_args!("{table}/metadata"));
                p.create_as(
                    op::CREATE,
                    Mode::Sequential,
                    format_args!("{table}/log/log-"),
                    value_bytes,
                );
                p.set(format_args!("{table}/log"), value_bytes);
                for folder in ["blocks", "parts"] {
                    p.create(numbered(home, folder, *part), value_bytes);
                    p.delete(numbered(home, folder, old));
                }
            }),
        }
    }
}

fn numbered(home: &str, folder: &str, number: u64) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{home}/{folder}/{number:010}"))
}

/// Returns the counter and then adds one to it.
fn advance(counter: &mut u64) -> u64 {
    std::mem::replace(counter, *counter + 1)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use bytes::Buf;

    use super::*;
    use crate::protocol::take_frame;

    /// Sends 1,000 requests. Returns the count of each opcode and the longest frame.
    fn sample(workload: Workload) -> (BTreeMap<i32, usize>, usize) {
        let scene = Scene { workload, root: crate::tree::fresh_root(), value_bytes: 100 };
        let mut generator = Generator::new(&scene, 3);
        generator.move_in(&mut Pipeline::default());
        let mut pipeline = Pipeline::default();
        for _ in 0..1000 {
            generator.send(&mut pipeline);
            assert!(generator.queue.start <= generator.queue.end, "deleted a missing entry");
        }
        let (mut counts, mut longest) = (BTreeMap::new(), 0);
        let mut output = &pipeline.output[..];
        while let Some(frame) = take_frame(&mut output).unwrap() {
            *counts.entry((&frame[4..]).get_i32()).or_default() += 1;
            longest = longest.max(frame.len());
        }
        (counts, longest)
    }

    #[test]
    fn create_and_insert_send_one_kind_of_request() {
        assert_eq!(sample(Workload::Create).0, [(op::CREATE, 1000)].into());
        assert_eq!(sample(Workload::Insert).0, [(op::MULTI, 1000)].into());
    }

    #[test]
    fn mixed_has_its_shares() {
        let shares = [
            (op::CREATE, 10),
            (op::DELETE, 10),
            (op::SET_DATA, 80),
            (op::GET_DATA, 450),
            (op::GET_CHILDREN, 450),
        ];
        assert_eq!(sample(Workload::Mixed).0, shares.into());
    }

    #[test]
    fn clickhouse_has_its_shares_and_sizes() {
        let shares = [
            (op::GET_DATA, 320),
            (op::GET_CHILDREN2, 230),
            (op::MULTI, 180),
            (op::EXISTS, 130),
            (op::DELETE, 90),
            (op::CREATE, 50),
        ];
        let (counts, longest) = sample(Workload::Clickhouse);
        assert_eq!(counts, shares.into());
        assert!((1250..=1300).contains(&longest), "{longest}");
    }
}
