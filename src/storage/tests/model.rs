//! The log against a `Vec`.

use proptest::prelude::*;

use super::*;

#[derive(Clone, Debug)]
enum Step {
    Append { count: u64, bytes: usize, new_term: bool, wait: bool },
    Truncate { back: u64 },
    Purge { ahead: u64 },
    Vote(u8),
    Read { ahead: u64, count: u64, bytes_max: usize },
    Reopen { sectors: u64, compress: bool },
}

fn step() -> impl Strategy<Value = Step> {
    let bytes = prop_oneof![4 => 0..200usize, 3 => 3900..4200usize, 1 => 0..50_000usize];
    prop_oneof![
        6 => (0..6u64, bytes, any::<bool>(), any::<bool>())
            .prop_map(|(count, bytes, new_term, wait)| Step::Append { count, bytes, new_term, wait }),
        2 => (0..10u64).prop_map(|back| Step::Truncate { back }),
        1 => (0..14u64).prop_map(|ahead| Step::Purge { ahead }),
        1 => any::<u8>().prop_map(Step::Vote),
        2 => (0..10u64, 0..20u64, 0..20_000usize)
            .prop_map(|(ahead, count, bytes_max)| Step::Read { ahead, count, bytes_max }),
        1 => (4..16u64, any::<bool>())
            .prop_map(|(sectors, compress)| Step::Reopen { sectors, compress }),
    ]
}

#[derive(Default)]
struct Model {
    entries: Vec<Record>,
    purged: Option<Position>,
    vote: Option<Bytes>,
    term: u64,
}

impl Model {
    fn last(&self) -> Option<Position> {
        self.entries.last().map(|record| at(record.index, record.term)).or(self.purged)
    }

    fn next_index(&self) -> u64 {
        self.last().map_or(0, |last| last.index + 1)
    }

    /// A little before the first entry.
    fn floor(&self) -> u64 {
        self.purged.map_or(0, |purged| purged.index.saturating_sub(1))
    }

    fn read(&self, range: Range<u64>, bytes_max: usize) -> Vec<Record> {
        let mut found = self.entries.clone();
        found.retain(|record| range.contains(&record.index));
        while found.len() > 1 && found.iter().map(|it| it.payload.len()).sum::<usize>() > bytes_max
        {
            found.pop();
        }
        found
    }
}

async fn check(dir: &DataDir, steps: Vec<Step>) {
    let mut log = Log::open(dir, SMALL).await.unwrap();
    let mut model = Model::default();
    for step in steps.into_iter().chain([Step::Reopen { sectors: 8, compress: false }]) {
        match step {
            Step::Append { count, bytes, new_term, wait } => {
                model.term += u64::from(new_term);
                let first = model.next_index();
                let mut batch = records(first..first + count, model.term, bytes);
                for record in batch.iter_mut().step_by(2) {
                    record.payload = vec![record.index as u8; bytes].into();
                }
                if wait {
                    append(&log, &batch).await.unwrap();
                } else {
                    log.append(batch.clone(), Result::unwrap);
                }
                model.entries.extend(batch);
            }
            Step::Truncate { back } => {
                let from = (model.next_index() + 1).saturating_sub(back);
                log.truncate_from(from).await.unwrap();
                model.entries.retain(|record| record.index < from);
            }
            Step::Purge { ahead } => {
                let through = at(model.floor() + ahead, model.term);
                log.purge_through(through).await.unwrap();
                model.entries.retain(|record| record.index > through.index);
                if model.purged.is_none_or(|purged| purged.index < through.index) {
                    model.purged = Some(through);
                }
            }
            Step::Vote(byte) => {
                let vote = Bytes::from(vec![byte; byte.into()]);
                log.save_vote(vote.clone()).await.unwrap();
                model.vote = Some(vote);
            }
            Step::Read { ahead, count, bytes_max } => {
                let range = model.floor() + ahead..model.floor() + ahead + count;
                let read = log.read(range.clone(), bytes_max).await.unwrap();
                assert!(read == model.read(range, bytes_max));
            }
            Step::Reopen { sectors, compress } => {
                log =
                    reopen(log, dir, LogOptions { segment_bytes: sectors * 4096, compress }).await;
                assert!(everything(&log).await == model.entries);
            }
        }
        assert_eq!(log.last(), model.last());
        assert_eq!(log.purged(), model.purged);
        assert_eq!(log.vote(), model.vote);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn the_log_behaves_like_a_vector(steps in prop::collection::vec(step(), 1..60)) {
        with_dir(async |dir| check(dir, steps).await);
    }
}
