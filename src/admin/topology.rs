//! The cluster's shape over HTTP. Each change answers with the topology that it led to.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};

use super::App;
use super::auth::{Admin, Operator, Viewer};
use super::failure::{Failure, Parameters};
use crate::topology::{Action, QuorumSizes, Refusal, Topology, Traits};

type Reply = Result<Json<Topology>, Failure>;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/cluster/topology", get(show))
        .route("/admin/cluster/node", put(add).patch(set).delete(remove))
        .route("/admin/cluster/promote", post(promote))
        .route("/admin/cluster/demote", post(demote))
        .route("/admin/cluster/reelect", post(reelect))
        .route("/admin/cluster/preferred-zone", put(prefer_zone).delete(prefer_no_zone))
        .route("/admin/cluster/quorums", put(set_quorums).delete(use_majorities))
        .route("/admin/snapshot", post(snapshot))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

/// `id` is an id or a tag.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Which<Id = String> {
    id: Id,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Zone {
    zone: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Quorums {
    election: usize,
    commit: usize,
}

/// For adding and for changing, since serde cannot refuse unknown fields in a flattened struct.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Node {
    url: Option<String>,
    id: Option<String>,
    watcher: Option<String>,
    tag: Option<String>,
    zone: Option<String>,
    priority: Option<u32>,
    #[serde(rename = "maxUtilizedCores")]
    cores_max: Option<u32>,
    client: Option<String>,
}

impl Node {
    fn traits(self) -> Traits {
        let Self { tag, zone, priority, cores_max, client, .. } = self;
        Traits { tag, zone, priority, cores_max, client }
    }
}

fn invalid(message: &str) -> Refusal {
    Refusal::Invalid(message.to_owned())
}

async fn act(app: App, action: Action) -> Reply {
    Ok(Json(app.cluster.control.act(action).await?))
}

async fn show(_: Viewer, State(app): State<App>, _: Parameters<Nothing>) -> Reply {
    act(app, Action::Show).await
}

async fn add(_: Admin, State(app): State<App>, Parameters(node): Parameters<Node>) -> Reply {
    let url =
        node.url.as_deref().ok_or_else(|| invalid("give the node's peer address as `url`"))?;
    let peer = url.split_once("://").map_or(url, |(_, rest)| rest.trim_end_matches('/')).to_owned();
    let id = node.id.as_deref().map(str::parse).transpose();
    let id = id.map_err(|_| invalid("`id` must be the number in the new node's config"))?;
    let watcher = match node.watcher.as_deref().map(str::to_ascii_lowercase).as_deref() {
        None | Some("false") => false,
        Some("" | "true") => true,
        Some(_) => return Err(invalid("`watcher` must be true or false").into()),
    };
    act(app, Action::Add { peer, id, watcher, traits: node.traits() }).await
}

async fn set(_: Admin, State(app): State<App>, Parameters(node): Parameters<Node>) -> Reply {
    if node.url.is_some() || node.watcher.is_some() {
        let cure =
            "`url` and `watcher` are for adding a node; to change its type, promote or demote it";
        return Err(invalid(cure).into());
    }
    let name = node.id.as_deref().ok_or_else(|| invalid("give the node's id or tag as `id`"))?;
    act(app, Action::Set(name.parse()?, node.traits())).await
}

async fn remove(_: Admin, State(app): State<App>, Parameters(node): Parameters<Which>) -> Reply {
    act(app, Action::Remove(node.id.parse()?)).await
}

async fn promote(_: Admin, State(app): State<App>, Parameters(node): Parameters<Which>) -> Reply {
    act(app, Action::Promote(node.id.parse()?)).await
}

async fn demote(_: Admin, State(app): State<App>, Parameters(node): Parameters<Which>) -> Reply {
    act(app, Action::Demote(node.id.parse()?)).await
}

async fn reelect(
    _: Operator,
    State(app): State<App>,
    Parameters(node): Parameters<Which<Option<String>>>,
) -> Reply {
    act(app, Action::Reelect(node.id.as_deref().map(str::parse).transpose()?)).await
}

async fn prefer_zone(
    _: Admin,
    State(app): State<App>,
    Parameters(Zone { zone }): Parameters<Zone>,
) -> Reply {
    act(app, Action::PreferZone(Some(zone).filter(|zone| !zone.is_empty()))).await
}

async fn prefer_no_zone(_: Admin, State(app): State<App>, _: Parameters<Nothing>) -> Reply {
    act(app, Action::PreferZone(None)).await
}

async fn set_quorums(
    _: Admin,
    State(app): State<App>,
    Parameters(Quorums { election, commit }): Parameters<Quorums>,
) -> Reply {
    act(app, Action::SetQuorums(Some(QuorumSizes { election, commit }))).await
}

async fn use_majorities(_: Admin, State(app): State<App>, _: Parameters<Nothing>) -> Reply {
    act(app, Action::SetQuorums(None)).await
}

/// The snapshot will hold the log up to `index` at least.
#[derive(Serialize)]
struct Scheduled {
    index: u64,
}

async fn snapshot(
    _: Operator,
    State(app): State<App>,
    _: Parameters<Nothing>,
) -> (StatusCode, Json<Scheduled>) {
    let index = app.cluster.status.borrow().applied_index;
    app.cluster.snapshot_requests.try_send(()).ok();
    (StatusCode::ACCEPTED, Json(Scheduled { index }))
}
