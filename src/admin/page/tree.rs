//! One znode and a page of its children, at a cost that only the page's length decides.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::admin::auth::Level;
use crate::admin::failure::Parameters;
use crate::admin::{App, Failure};
use crate::state::{Identities, NodeView};
use crate::wire::perm;

const PAGE_CHILDREN: usize = 50;
/// A page of long paths ends sooner.
const PAGE_BYTES: usize = 256 << 10;
const PREVIEW_BYTES: usize = 4 << 10;

pub fn routes() -> Router<App> {
    Router::new().route("/status/znode", get(znode))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Place {
    path: String,
    /// The name of the last child on the page before.
    #[serde(default)]
    after: String,
}

async fn znode(
    State(app): State<App>,
    headers: HeaderMap,
    place: Result<Parameters<Place>, Failure>,
) -> Result<Json<Value>, Failure> {
    let level = app.tokens.require(Level::Viewer, &headers)?;
    let Parameters(Place { path, after }) = place?;
    let state = app.cluster.versions.latest(false).await?.state;
    let Some((NodeView { data, acl, stat }, rest)) =
        state.view(&path).zip(state.children_after(&path, &after))
    else {
        return Err(Failure::new(StatusCode::NOT_FOUND, format!("there is no znode {path:?}")));
    };

    let (mut rest, mut children, mut bytes) = (rest.peekable(), Vec::new(), 0);
    while let Some(child) = rest.next_if(|_| children.len() < PAGE_CHILDREN && bytes < PAGE_BYTES) {
        bytes += child.path.len();
        children.push(child);
    }
    // Lesser tokens see only the data that any client could.
    let may_read = level == Level::Admin || acl.permits(&Identities::default(), perm::READ);
    let data = data.unwrap_or_default();
    Ok(Json(json!({
        "path": path,
        "version": stat.version,
        "created_ms": stat.ctime,
        "modified_ms": stat.mtime,
        "owner": (stat.ephemeral_owner != 0).then(|| format!("{:#x}", stat.ephemeral_owner)),
        "data_bytes": stat.data_length,
        "data_hex": may_read.then(|| hex::encode(&data[..data.len().min(PREVIEW_BYTES)])),
        "child_count": stat.num_children,
        "children": children,
        "more": rest.peek().is_some(),
    })))
}
