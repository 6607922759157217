//! The busiest clients and the biggest subtrees. Both take a search, so all pages share one.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::routing::get;
use axum::{Extension, Json, Router};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::admin::auth::Viewer;
use crate::admin::{App, Failure, background};
use crate::runtime;
use crate::shard::Client;
use crate::state::Measure;

const ROWS: usize = 8;
const PAUSE_MIN: Duration = Duration::from_secs(2);
/// The pause after a search is this many times its length, which caps its share of a CPU.
const PAUSE_FACTOR: u32 = 200;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/status/clients", get(clients).layer(Extension(Kept::<Tally>::default())))
        .route("/status/subtrees", get(subtrees).layer(Extension(Kept::<()>::default())))
}

type Kept<M> = Arc<Mutex<Ranking<M>>>;

/// The last search's result, and what the next one needs to remember.
#[derive(Default)]
struct Ranking<M> {
    rows: Value,
    memory: M,
    /// When it began and ended.
    searched: Option<(Instant, Instant)>,
}

impl<M: Default> Ranking<M> {
    async fn refresh<F>(&mut self, search: impl FnOnce(M) -> F) -> Result<Json<Value>, Failure>
    where
        F: Future<Output = Result<(Value, M), Failure>>,
    {
        let now = runtime::now();
        if self.searched.is_none_or(|(began, ended)| now >= next_search(began, ended)) {
            (self.rows, self.memory) = search(std::mem::take(&mut self.memory)).await?;
            self.searched = Some((now, runtime::now()));
        }
        let age_ms = self.searched.map(|(began, _)| now.duration_since(began).as_millis() as u64);
        Ok(Json(json!({ "rows": self.rows, "age_ms": age_ms })))
    }
}

fn next_search(began: Instant, ended: Instant) -> Instant {
    ended + PAUSE_MIN.max((ended - began) * PAUSE_FACTOR)
}

async fn subtrees(
    _: Viewer,
    State(app): State<App>,
    Extension(kept): Extension<Kept<()>>,
) -> Result<Json<Value>, Failure> {
    let search = async move |()| {
        let state = app.cluster.versions.latest(false).await?.state;
        let biggest = move |measure| state.biggest_subtrees(measure, ROWS);
        background::run(move || {
            (json!({ "nodes": biggest(Measure::Nodes), "data_bytes": biggest(Measure::DataBytes) }), ())
        })
        .await
    };
    kept.lock().await.refresh(search).await
}

/// How many requests each connection had sent at one moment.
#[derive(Default)]
struct Tally {
    at_ms: i64,
    received: HashMap<SocketAddr, u64>,
}

async fn clients(
    _: Viewer,
    State(app): State<App>,
    Extension(kept): Extension<Kept<Tally>>,
) -> Result<Json<Value>, Failure> {
    let search = async move |before: Tally| {
        let (clients, now_ms) = (app.shared.clients().await, runtime::unix_time_ms());
        background::run(move || busiest(&clients, &before, now_ms)).await
    };
    kept.lock().await.refresh(search).await
}

/// By requests a second since the last tally, or since a newer connection began.
fn busiest(clients: &[Client], before: &Tally, now_ms: i64) -> (Value, Tally) {
    let rate = |client: &Client| {
        let known = before.received.get(&client.remote_socket_address);
        let (since_ms, earlier) = match known {
            Some(&earlier) if client.established <= before.at_ms => (before.at_ms, earlier),
            _ => (client.established, 0),
        };
        let requests = client.packets_received.saturating_sub(earlier);
        requests as f64 * 1000.0 / (now_ms - since_ms).max(1000) as f64
    };
    let with_session = clients.iter().filter(|client| client.session_id != 0);
    let mut rated: Vec<_> = with_session.map(|client| (rate(client), client)).collect();
    rated.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    let rows = rated.iter().take(ROWS).map(|(rate, client)| {
        json!({
            "address": client.remote_socket_address,
            "session": format!("{:#x}", client.session_id),
            "requests_per_second": rate,
            "outstanding": client.outstanding_requests,
        })
    });
    let received = clients.iter().map(|it| (it.remote_socket_address, it.packets_received));
    (rows.collect(), Tally { at_ms: now_ms, received: received.collect() })
}
