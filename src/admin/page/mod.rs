//! The status page: its files, which anyone may fetch, and its data, which takes a token.

mod rankings;
mod tree;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::auth::Level;
use super::{App, Failure, commands};

/// Only our own files load, and Trusted Types make it an error to parse any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! asset {
    ($name:literal, $kind:literal) => {
        (concat!("/status/", $name), $kind, include_str!(concat!("assets/", $name)))
    };
}

/// Path, media type and content.
const ASSETS: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    asset!("style.css", "text/css"),
    asset!("icon.svg", "image/svg+xml"),
    asset!("api.js", "text/javascript"),
    asset!("main.js", "text/javascript"),
    asset!("text.js", "text/javascript"),
    asset!("topology.js", "text/javascript"),
    asset!("traffic.js", "text/javascript"),
    asset!("tree.js", "text/javascript"),
];

pub fn routes() -> Router<App> {
    let mut routes = rankings::routes().merge(tree::routes()).route("/status/node", get(node));
    for &(path, kind, content) in ASSETS {
        routes = routes.route(path, get(([(CONTENT_TYPE, kind)], content)));
    }
    routes.layer(map_response(async |response: Response| {
        let headers = [
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "no-referrer"),
            (CACHE_CONTROL, "no-store"),
        ];
        (headers, response)
    }))
}

/// Totals since the start. The page makes rates and percentiles of their differences.
async fn node(State(app): State<App>, headers: HeaderMap) -> Result<Json<Value>, Failure> {
    let level = app.tokens.require(Level::Viewer, &headers)?;
    let [reads, writes] = app.shared.latencies_us().map(|values| Vec::from_iter(values.buckets()));
    Ok(Json(json!({
        "id": app.config.id,
        "version": env!("CARGO_PKG_VERSION"),
        "level": level.name(),
        "figures": commands::figures(&app.shared),
        "reads_us": reads,
        "writes_us": writes,
    })))
}
