use std::pin::pin;
use std::time::Duration;

use tempfile::TempDir;

use super::*;
use crate::cluster::raft::log_id;
use crate::cluster::raft::membership::NodeId;
use crate::storage::{DataDir, LogOptions, Position, Snapshots};
use crate::wire::{Dialect, OpCode};

impl Machine {
    /// With no shards, and new files in `folder`.
    pub async fn in_folder(folder: &std::path::Path) -> (Self, Log) {
        let dir = DataDir::open(folder, None).await.unwrap();
        let options = LogOptions { segment_bytes: 1 << 20, compress: true };
        let log = Log::open(&dir, options).await.unwrap();
        let archive = Archive::new(Snapshots::open(&dir, 2).await.unwrap());
        let outbox = Outbox::new(NodeId::default(), 1);
        (Self::new(Image::default(), outbox, archive, log.clone(), Vec::new()), log)
    }
}

fn entry(index: u64, commands: &[Command]) -> Entry {
    let mut bytes = Vec::new();
    commands.iter().for_each(|command| command.encode(&mut bytes));
    let payload = EntryPayload::Normal(Commands::new(Stamp { time_ms: 0, batch: None }, &bytes));
    Entry { log_id: log_id(Position { index, term: 1 }), payload }
}

#[test]
fn half_an_entry_expires_no_resumed_session_and_is_lent_to_nobody() {
    let folder = TempDir::new().unwrap();
    runtime::block_on(async {
        let (machine, _) = Machine::in_folder(folder.path()).await;
        machine.timers.replace(Some(Timers::new(1, runtime::now())));
        let (session, password_hash, last_zxid_seen) = (5, [0; 16], 0);
        let open = Command::Open { session, password_hash, timeout_ms: 1000, last_zxid_seen };
        let resume = Command::Resume { session, password_hash, timeout_ms: 60_000, last_zxid_seen };
        let lengthy = Command::Request {
            session,
            generation: 1,
            identities: &[],
            dialect: Dialect::ZooKeeper,
            opcode: OpCode::Multi.code(),
            body: &vec![0; 1 << 20],
        };
        let condemn = || {
            let (later, state) = (runtime::now() + Duration::from_secs(5), &machine.image().state);
            machine.timers.borrow_mut().as_mut().unwrap().condemn(later, state, 1)
        };
        let mut round = machine.new_round();
        machine.apply_entry(entry(1, &[open]), &mut round).await.unwrap();
        assert_eq!(condemn(), [(session, 0)]);

        // The other thread may be done before we look, but not a thousand times in a row.
        for index in 2..1000 {
            let lengthy = entry(index, &[resume, lengthy]);
            let mut applying = pin!(machine.apply_entry(lengthy, &mut round));
            if applying.as_mut().now_or_never().is_none() {
                let mut timers = machine.timers.take().unwrap();
                assert!(
                    timers.renew(runtime::now(), session, &machine.image().state),
                    "it is still condemned"
                );
                assert!(machine.whole_image().now_or_never().is_none());
                applying.await.unwrap();
                return assert_eq!(machine.whole_image().await.applied.unwrap().index, index);
            }
        }
        panic!("a lengthy command was applied on the core");
    });
}
