//! Load whose every write can be accounted for afterwards.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::task::JoinHandle;
use zookeeper_client::{Acls, Client, CreateMode, CreateOptions, Error, SessionState};

use super::{create, wait_until, within_deadline};

const SEQUENTIAL: CreateOptions = CreateMode::PersistentSequential.with_acls(Acls::anyone_all());
const PIPELINE_DEPTH: usize = 32;
const VALUE_BYTES: usize = 1024;

/// Pipelines sequential creates under its own parent until it is stopped or sees an error. The
/// n-th holds the number n, so its suffix is n only if each was applied once and in order.
pub struct Writer {
    parent: String,
    progress: Arc<Progress>,
    task: JoinHandle<Result<(), Error>>,
}

#[derive(Default)]
struct Progress {
    acknowledged: AtomicUsize,
    stop: AtomicBool,
}

/// What a stopped [`Writer`] was told.
pub struct Written {
    parent: String,
    acknowledged: usize,
    /// Writes after those, which may or may not have been applied.
    in_doubt: usize,
}

impl Writer {
    pub async fn start(client: Client, parent: &str) -> Self {
        create(&client, parent, b"").await;
        let progress = Arc::new(Progress::default());
        let task = tokio::spawn(write(client, format!("{parent}/n"), progress.clone()));
        Self { parent: parent.to_owned(), progress, task }
    }

    /// Waits for `count` acknowledgements from now on, or for an error.
    pub async fn advance(&self, count: usize) {
        let acknowledged = || self.progress.acknowledged.load(Ordering::Relaxed);
        let goal = acknowledged() + count;
        let what = format!("writes under {}", self.parent);
        wait_until(&what, async || acknowledged() >= goal || self.task.is_finished()).await;
    }

    /// Waits for the writes in flight, and expects that none has failed.
    pub async fn finish(self) -> Written {
        self.progress.stop.store(true, Ordering::Relaxed);
        within_deadline("the last replies", self.task).await.unwrap().unwrap();
        let acknowledged = self.progress.acknowledged.load(Ordering::Relaxed);
        Written { parent: self.parent, acknowledged, in_doubt: 0 }
    }

    /// Waits for the error that tells the writer of its server's death.
    pub async fn fail(self) -> Written {
        within_deadline("a lost connection", self.task).await.unwrap().unwrap_err();
        let acknowledged = self.progress.acknowledged.load(Ordering::Relaxed);
        Written { parent: self.parent, acknowledged, in_doubt: PIPELINE_DEPTH }
    }
}

impl Written {
    /// Checks that the server holds every acknowledged write, each in its place.
    pub async fn verify(&self, client: &Client) {
        let Self { parent, acknowledged, in_doubt } = self;
        within_deadline("a sync", client.sync("/")).await.unwrap();
        let stored = client.list_children(parent).await.unwrap().len();
        assert!(*acknowledged > 0, "nothing was written under {parent}");
        assert!(
            (*acknowledged..=acknowledged + in_doubt).contains(&stored),
            "{parent} has {stored} children, and {acknowledged} were acknowledged"
        );
        let paths = Vec::from_iter((0..stored).map(|number| format!("{parent}/n{number:010}")));
        let nodes = join_all(paths.iter().map(|path| client.get_data(path))).await;
        for (number, node) in nodes.into_iter().enumerate() {
            assert!(node.unwrap().0 == value(number), "{} holds another write", paths[number]);
        }
    }
}

async fn write(client: Client, prefix: String, progress: Arc<Progress>) -> Result<(), Error> {
    let mut in_flight = VecDeque::new();
    let mut states = client.state_watcher();
    let mut number = 0;
    loop {
        while in_flight.len() < PIPELINE_DEPTH
            && !progress.stop.load(Ordering::Relaxed)
            && states.peek_state() == SessionState::SyncConnected
        {
            // The client sends the request now, not when the future is polled.
            in_flight.push_back(client.create(
                &prefix,
                &value(number + in_flight.len()),
                &SEQUENTIAL,
            ));
        }
        let Some(reply) = in_flight.pop_front() else { break };
        // The client would hide a reconnection from requests that it had not sent yet.
        let (_, suffix) = tokio::select! {
            biased;
            reply = reply => reply?,
            _ = states.changed() => return Err(Error::ConnectionLoss),
        };
        assert_eq!(suffix.into_i64(), number as i64, "a write was repeated, lost or reordered");
        number += 1;
        progress.acknowledged.store(number, Ordering::Relaxed);
    }
    states.changed().now_or_never().map_or(Ok(()), |_| Err(Error::ConnectionLoss))
}

fn value(number: usize) -> Vec<u8> {
    format!("{number:VALUE_BYTES$}").into_bytes()
}
