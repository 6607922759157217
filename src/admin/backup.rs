//! Streams a consistent copy of the state, while the node goes on serving.

use std::thread;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use serde::Deserialize;
use tokio::sync::mpsc;

use super::App;
use super::auth::Admin;
use super::failure::{Failure, Parameters};
use crate::cluster::offline::Backup;
use crate::runtime;

const PIECES_QUEUED: usize = 4;
/// Each piece is followed by a pause this many times as long. The thread thus takes a small share
/// of one CPU, in short turns, and still less when it has to compete for it.
const PAUSE_FACTOR: u32 = 7;
const PAUSE_MAX: Duration = Duration::from_millis(100);

pub fn routes() -> Router<App> {
    Router::new().route("/admin/backup", get(stream))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    /// Take what this node has, without asking the leader whether that is all.
    #[serde(default)]
    stale: bool,
}

async fn stream(
    _: Admin,
    State(app): State<App>,
    Parameters(Options { stale }): Parameters<Options>,
) -> Result<impl IntoResponse, Failure> {
    let unavailable = |cause: String| Failure::new(StatusCode::SERVICE_UNAVAILABLE, cause);
    let image = app.cluster.versions.latest(!stale).await.map_err(|refusal| {
        unavailable(format!("{refusal}; ask another node, or accept a stale copy with --stale"))
    })?;
    if image.applied.is_none() {
        return Err(unavailable("this node has applied nothing yet; ask another".into()));
    }
    let backup = Backup::new(image, runtime::unix_time_ms());
    tracing::info!(zxid = backup.label.zxid, "sending a backup");

    let (sender, mut pieces) = mpsc::channel(PIECES_QUEUED);
    let encoder = thread::Builder::new().name("backup".into());
    let started = encoder.spawn(move || encode_gently(backup, &sender));
    started.map_err(|cause| unavailable(format!("cannot start a thread: {cause}")))?;
    let body = Body::from_stream(futures_util::stream::poll_fn(move |cx| pieces.poll_recv(cx)));
    Ok(([(CONTENT_TYPE, "application/octet-stream")], body))
}

/// Ends early if the receiver has gone.
fn encode_gently(backup: Backup, sender: &mpsc::Sender<Result<Vec<u8>, !>>) {
    let mut resumed = Instant::now();
    for piece in backup.into_pieces() {
        let worked = resumed.elapsed();
        if sender.blocking_send(Ok(piece)).is_err() {
            return;
        }
        thread::sleep(PAUSE_MAX.min(worked * PAUSE_FACTOR));
        resumed = Instant::now();
    }
}
