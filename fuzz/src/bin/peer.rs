//! A peer's bytes, through the channel and on to whatever decodes the message's insides.

#![no_main]

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use openraft::EntryPayload;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest, VoteResponse};
use ringkeeper::cluster::Image;
use ringkeeper::cluster::decoders::entry::{self, BatchId, Commands, Stamp};
use ringkeeper::cluster::decoders::membership::{Member, Membership, NodeId};
use ringkeeper::cluster::decoders::message::*;
use ringkeeper::cluster::decoders::{Channel, Hello, ImageLoader, Types, Vote, log_id};
use ringkeeper::runtime::Stream;
use ringkeeper::state::{Changes, Command, State};
use ringkeeper::storage::{Position, Record};
use ringkeeper::topology::{Action, Answer, Name};
use ringkeeper_fuzz::{assert_survives_a_snapshot, encode, memory, samples, seed, steps};
use serde::{Deserialize, Serialize};

const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Step {
    expected: Kind,
    bytes: Vec<u8>,
    /// The bytes are a frame's body, and get its header.
    framed: bool,
    /// Where a read ends.
    split: u8,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Kind {
    Request,
    Append,
    Batch,
    Block,
    Hello,
    Appended,
    Renewal,
    Admission,
    Vote,
    Answer,
}

#[derive(Default)]
struct Receiver {
    state: State,
    loader: ImageLoader,
}

libfuzzer_sys::fuzz_target!(init: seed("peer", seeds()), |input: &[u8]| {
    memory::run(async |machine| {
        let mut kinds = Vec::new();
        for Step { expected, bytes, framed, split } in steps(input) {
            let bytes = if framed { frame(&bytes) } else { bytes };
            let (first, second) = bytes.split_at(bytes.len().min(split.into()));
            machine.arriving.borrow_mut().extend([first, second].map(|it| it.to_vec().into()));
            kinds.push(expected);
        }
        let mut channel = Channel::new(Stream::connect("").await.unwrap());
        channel.trust();
        let mut receiver = Receiver::default();
        for kind in kinds {
            if receiver.take(&mut channel, kind).await.is_err() {
                break;
            }
        }
        assert_survives_a_snapshot(&receiver.state);
    });
});

fn frame(body: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    out.put_u32_le(body.len() as u32);
    out.put_u32_le(crc32fast::hash(body));
    out.put_u32_le(crc32fast::hash(&out));
    out.put_slice(body);
    out
}

impl Receiver {
    async fn take(&mut self, channel: &mut Channel, kind: Kind) -> io::Result<()> {
        match kind {
            Kind::Append => {
                let append: Append = channel.receive(PATIENCE).await?;
                for received in append.request.entries {
                    match entry::from_record(entry::to_record(received))?.payload {
                        EntryPayload::Blank => {}
                        EntryPayload::Membership(members) => {
                            self.state.set_config(
                                0,
                                &members.server_lines(),
                                &mut Changes::default(),
                            );
                        }
                        EntryPayload::Normal(commands) => {
                            let (stamp, commands) = commands.open()?;
                            self.apply(stamp.time_ms, commands)?;
                        }
                    }
                }
            }
            Kind::Batch => self.apply(0, &channel.receive::<Batch>(PATIENCE).await?.commands)?,
            Kind::Block => match channel.receive::<Option<Bytes>>(PATIENCE).await? {
                Some(block) => self.loader.push(&block)?,
                None => self.state = std::mem::take(&mut self.loader).finish()?.state,
            },
            Kind::Request => channel.receive::<Request>(PATIENCE).await.map(drop)?,
            Kind::Hello => channel.receive::<Hello>(PATIENCE).await.map(drop)?,
            Kind::Appended => channel.receive::<Appended>(PATIENCE).await.map(drop)?,
            Kind::Renewal => channel.receive::<Option<Renewal>>(PATIENCE).await.map(drop)?,
            Kind::Admission => channel.receive::<Admission>(PATIENCE).await.map(drop)?,
            Kind::Vote => channel.receive::<VoteResponse<Types>>(PATIENCE).await.map(drop)?,
            Kind::Answer => channel.receive::<Option<Answer>>(PATIENCE).await.map(drop)?,
        }
        Ok(())
    }

    fn apply(&mut self, time_ms: i64, commands: &[u8]) -> io::Result<()> {
        for command in Command::decode_all(commands) {
            let command = command.map_err(io::Error::other)?;
            self.state.apply(time_ms, &command, Some(&mut Vec::new()), &mut Changes::default());
        }
        Ok(())
    }
}

fn step(expected: Kind, message: &impl Serialize) -> Step {
    Step { expected, bytes: encode(message), framed: true, split: 7 }
}

fn seeds() -> Vec<Vec<Step>> {
    let node = |id| NodeId { id, incarnation: 1 };
    let member = Member { peer: Some("a:1".into()), ..Member::default() };
    let (vote, at) = (Vote::new_committed(1, node(1)), log_id(Position { index: 1, term: 1 }));
    let batch = BatchId { node: node(1), epoch: 1, sequence: 0 };
    let append = |payload| {
        let blank = Record { index: 2, term: 1, payload: vec![0].into() };
        let mut entries = vec![entry::from_record(blank).unwrap()];
        entries[0].payload = payload;
        let request =
            AppendEntriesRequest { vote, prev_log_id: Some(at), entries, leader_commit: Some(at) };
        step(Kind::Append, &Append { request, quiet: false })
    };
    let members = Membership::from(BTreeMap::from([1, 2].map(|id| (node(id), member.clone()))));
    let requests = [
        Request::Vote(VoteRequest::new(vote, Some(at))),
        Request::TransferLeader(TransferLeaderRequest::new(vote, node(2), Some(at))),
        Request::Renew(vec![1, 2]),
        Request::Join(member),
        Request::Act(Action::Remove(Name::Tag("A".into()))),
        Request::Snapshot(vote),
    ];
    let mut scripts = vec![
        requests.iter().map(|request| step(Kind::Request, request)).collect(),
        vec![append(EntryPayload::Membership(members))],
        vec![step(Kind::Appended, &Appended::Conflict { at, hint: Some(vec![at]) })],
        vec![step(Kind::Admission, &Admission::AskLeader("a:1".into()))],
        vec![Step { framed: false, bytes: frame(&[0; 80]), ..step(Kind::Hello, &()) }],
    ];
    for calls in samples::conversations() {
        let commands = Bytes::from(samples::commands(&calls));
        let stamped = Commands::new(Stamp { time_ms: 1, batch: Some(batch) }, &commands);
        let image = Image { state: samples::state(&calls), ..Image::default() };
        let blocks = image.into_blocks().map(Some).chain([None]);
        scripts.push(vec![append(EntryPayload::Normal(stamped))]);
        scripts.push(vec![step(Kind::Batch, &Batch { id: batch, commands })]);
        scripts.push(blocks.map(|block| step(Kind::Block, &block)).collect());
    }
    scripts
}
