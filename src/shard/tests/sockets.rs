//! The driver, on real sockets, with a Raft core that commits at once.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select;
use tokio::sync::{mpsc, oneshot};

use super::requests::*;
use super::rig::apply;
use crate::config::Config;
use crate::runtime::{self, BoundSocket};
use crate::shard::link::{Link, Role, ToShard, Update};
use crate::shard::{Listeners, Shared, run};
use crate::state::{Changes, State};
use crate::wire::Put;

/// Serves until `client` returns.
fn serve(client: impl FnOnce(SocketAddr) + Send + 'static) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let listeners = Listeners { plain: BoundSocket::bind(address, 1).unwrap().pop(), secure: None };
    let (proposals, mut proposed) = mpsc::channel(1);
    let (reports, mut reported) = mpsc::channel(1);
    let (to_shard, inbox) = mpsc::channel(2);
    to_shard.try_send(ToShard::Reset(State::new())).ok();
    to_shard.try_send(ToShard::Serving(Some(Role::Standalone))).ok();
    let status = tokio::sync::watch::channel(Default::default()).1;
    let (snapshot_requests, control) = (mpsc::channel(1).0, crate::topology::Control::new().0);
    let link = Link { proposals, reports, inbox, status, snapshot_requests, control };

    let (running, finished) = oneshot::channel::<()>();
    let client = std::thread::spawn(move || {
        let _running = running;
        client(address);
    });
    runtime::block_on(async {
        let renewals = to_shard.clone();
        runtime::spawn(async move {
            while reported.recv().await.is_some() {
                renewals.send(ToShard::Renewed { refused: Vec::new() }).await.ok();
            }
        });
        runtime::spawn(async move {
            let mut state = State::new();
            while let Some(proposal) = proposed.recv().await {
                let mut changes = Changes::default();
                let (steps, replies) = apply(&mut state, [proposal], &mut changes);
                let update =
                    Update { changes: Arc::new(changes), steps, replies, state: state.clone() };
                to_shard.send(ToShard::Applied(update)).await.ok();
            }
        });
        let shared = Shared::new(&Config::default(), 1).unwrap();
        select(Box::pin(run(0, shared, listeners, link)), finished).await;
    });
    client.join().unwrap();
}

fn dial(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}

fn next_frame(stream: &mut impl Read) -> Vec<u8> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).unwrap();
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame).unwrap();
    frame
}

#[test]
fn a_deep_pipeline_with_large_replies_is_answered_in_order() {
    serve(|address| {
        let mut stream = dial(address);
        let mut calls = vec![create("/big"), set("/big", [7; 50_000])];
        calls.extend(vec![[set("/", "x"), get("/big"), get("/"), get("/")]; 2000].concat());
        let mut bytes = Hello::default().encode();
        for (xid, call) in (1i32..).zip(&calls) {
            bytes.put_bytes(
                &[&xid.to_be_bytes(), &call.opcode.to_be_bytes(), &call.body[..]].concat(),
            );
        }
        let mut sending = stream.try_clone().unwrap();
        let sender = std::thread::spawn(move || sending.write_all(&bytes).unwrap());
        assert_eq!(next_frame(&mut stream).len(), 37);
        for xid in 1..=calls.len() as i32 {
            let frame = next_frame(&mut stream);
            assert_eq!((&frame[..4], &frame[12..16]), (&xid.to_be_bytes()[..], &[0; 4][..]));
        }
        sender.join().unwrap();
    });
}

#[test]
fn a_listing_is_answered_after_the_client_has_closed_its_half() {
    serve(|address| {
        let (mut stream, mut answer) = (dial(address), String::new());
        stream.write_all(b"stat\n").unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.contains("Clients:\n /127.0.0.1:") && answer.contains("Mode: standalone"));
    });
}
