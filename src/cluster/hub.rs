//! The channels into and out of the Raft core.

use tokio::sync::{mpsc, oneshot, watch};

use super::Image;
use crate::shard::link::{Link, Proposal, RaftStatus, Report, ToShard};
use crate::topology::{Action, Answer, Control, Refusal};

const PROPOSALS_PER_SHARD: usize = 16;
const INBOX_MESSAGES: usize = 64;

/// The Raft core's ends.
pub struct Hub {
    pub(super) proposals: mpsc::Receiver<Proposal>,
    pub(super) reports: mpsc::Receiver<Report>,
    pub(super) shards: Vec<mpsc::Sender<ToShard>>,
    pub(super) status: watch::Sender<RaftStatus>,
    pub(super) snapshot_requests: mpsc::Receiver<()>,
    pub(super) errands: mpsc::Receiver<(Action, oneshot::Sender<Answer>)>,
    pub(super) version_requests: mpsc::Receiver<VersionRequest>,
    handle: Handle,
}

/// The ends for threads that serve no clients.
#[derive(Clone)]
pub struct Handle {
    pub control: Control,
    pub versions: Versions,
    pub status: watch::Receiver<RaftStatus>,
    /// When it is full, a snapshot has been asked for already.
    pub snapshot_requests: mpsc::Sender<()>,
}

pub(super) struct VersionRequest {
    pub barrier: bool,
    pub reply: oneshot::Sender<Image>,
}

#[derive(Clone)]
pub struct Versions(mpsc::Sender<VersionRequest>);

impl Versions {
    /// This node's present image. After a `barrier` it holds every write acknowledged so far.
    pub async fn latest(&self, barrier: bool) -> Result<Image, Refusal> {
        let (reply, image) = oneshot::channel();
        self.0.send(VersionRequest { barrier, reply }).await.ok();
        let lagging = "this node reaches no leader, or has not caught up with it";
        image.await.map_err(|_| Refusal::Unavailable(lagging.into()))
    }
}

impl Hub {
    pub fn new(shard_count: usize) -> (Self, Vec<Link>) {
        let (proposal_sender, proposals) = mpsc::channel(shard_count * PROPOSALS_PER_SHARD);
        let (report_sender, reports) = mpsc::channel(shard_count);
        let (snapshot_sender, snapshot_requests) = mpsc::channel(1);
        let (version_sender, version_requests) = mpsc::channel(16);
        let (control, errands) = Control::new();
        let status = watch::Sender::default();
        let handle = Handle {
            control,
            versions: Versions(version_sender),
            status: status.subscribe(),
            snapshot_requests: snapshot_sender,
        };
        let link = |_| {
            let (sender, inbox) = mpsc::channel(INBOX_MESSAGES);
            let link = Link {
                proposals: proposal_sender.clone(),
                reports: report_sender.clone(),
                inbox,
                status: handle.status.clone(),
                snapshot_requests: handle.snapshot_requests.clone(),
                control: handle.control.clone(),
            };
            (sender, link)
        };
        let (shards, links) = (0..shard_count).map(link).unzip();
        let hub = Self {
            proposals,
            reports,
            shards,
            status,
            snapshot_requests,
            errands,
            version_requests,
            handle,
        };
        (hub, links)
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }
}
