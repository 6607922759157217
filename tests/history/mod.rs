//! Clients that record all they see of a cluster, and a checker of that record.
//!
//! [`record`] runs on `ringkeeper::runtime`, so it serves the simulator and, inside
//! `runtime::block_on`, real processes. It shares no other code with the server.
//!
//! Each write also creates a sequential node in a journal, and each session keeps an ephemeral
//! badge. So the final tree tells which writes took effect and when each session ended, whatever
//! their clients heard, and [`check`] replays that one order instead of searching for it.

mod audit;
mod check;
mod client;
mod link;
mod protocol;
mod types;
mod workload;

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use ringkeeper::runtime;
use tokio::sync::oneshot;

pub use self::audit::await_agreement;
pub use self::check::check;
use self::client::Client;
pub use self::types::History;

pub struct Plan {
    /// The client port of each node of a cluster that has not been recorded before.
    pub addresses: Vec<String>,
    pub clients: usize,
    /// The mean time between one client's bursts of requests.
    pub pace: Duration,
    /// What sessions ask for. A short one lets more of them expire.
    pub session_timeout: Duration,
    /// How long the cluster may take to serve everyone again once the faults are over.
    pub patience: Duration,
    pub seed: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// Replies are well formed, and come in the order of their requests.
    Protocol,
    /// An acknowledged write stays.
    Durable,
    /// A write takes effect once at most, and not at all if it was refused.
    Once,
    /// A session's requests take effect in the order sent, and it never sees the past.
    SessionOrder,
    /// A write or a sync comes after all that anyone had seen when it was sent.
    Linearizable,
    /// A reply shows the tree, ephemerals included, exactly as it was at the reply's zxid.
    Content,
    /// No event is missed, doubled or out of order.
    Watches,
    /// A session does not end while its client may trust it, and does nothing after its end.
    SessionLife,
    /// Replicas reach the same digest.
    Agreement,
    /// Service returns once the faults stop.
    Recovery,
}

#[derive(Debug)]
pub struct Violation {
    pub rule: Rule,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is violated: {}", self.rule, self.detail)
    }
}

/// What the clients of one run share.
struct Run {
    plan: Plan,
    faults_are_over: Cell<bool>,
    writes: Cell<u64>,
    sessions: RefCell<Vec<types::Session>>,
}

/// Keeps clients busy until `faults` is done. Then each must have a write acknowledged, and all
/// their sessions must end.
pub async fn record(plan: Plan, faults: impl Future<Output = ()>) -> Result<History, Violation> {
    let mut rng = SmallRng::seed_from_u64(plan.seed);
    let (faults_are_over, writes, sessions) = Default::default();
    let run = Rc::new(Run { plan, faults_are_over, writes, sessions });
    let awaited = Cell::new("the first write");
    let work = async {
        audit::prepare(&run.plan).await;
        awaited.set("a write of each client");
        let start = |_| {
            let (client, (done, finished)) = (Client::new(&run, rng.random()), oneshot::channel());
            runtime::spawn(client.run().map(|()| done.send(()).unwrap_or_default()));
            finished
        };
        join_all((0..run.plan.clients).map(start)).await;
        awaited.set("the end of every session");
        audit::read_ledger(&run.plan).await
    };
    let deadline = async {
        faults.await;
        run.faults_are_over.set(true);
        runtime::sleep(run.plan.patience).await;
    };
    tokio::select! {
        biased;
        () = deadline => {
            let detail = format!("{} took over {:?}", awaited.get(), run.plan.patience);
            Err(Violation { rule: Rule::Recovery, detail })
        }
        ledger = work => Ok(History { sessions: run.sessions.take(), ledger }),
    }
}
