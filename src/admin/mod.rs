//! The HTTP ports. They run on the housekeeping thread, off the data cores.

mod auth;
mod background;
mod backup;
mod commands;
mod failure;
mod health;
mod metrics;
mod page;
mod server;
mod topology;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use axum::Router;
use axum::extract::FromRef;
use axum::http::{Method, StatusCode, Uri};

pub use self::auth::Tokens;
use self::failure::Failure;
use crate::cluster::Handle;
use crate::config::Config;
use crate::shard::Shared;

/// What every handler may use, as `State<App>`.
#[derive(Clone)]
pub struct App {
    pub shared: Arc<Shared>,
    pub cluster: Handle,
    pub config: Arc<Config>,
    pub tokens: Arc<Tokens>,
}

impl FromRef<App> for Arc<Shared> {
    fn from_ref(app: &App) -> Self {
        app.shared.clone()
    }
}

/// Must be called inside a tokio runtime.
pub fn start(app: App, admin: Option<TcpListener>, metrics: Option<TcpListener>) -> io::Result<()> {
    for (listener, routes) in [(admin, admin_routes()), (metrics, open_routes())] {
        let routes = routes.fallback(no_such_path).method_not_allowed_fallback(wrong_method);
        if let Some(listener) = listener {
            server::start(listener, routes.with_state(app.clone()))?;
        }
    }
    Ok(())
}

/// All that the metrics port serves. None of it takes a token.
fn open_routes() -> Router<App> {
    Router::new().merge(health::routes()).merge(metrics::routes())
}

/// A handler asks for a token by taking one of the extractors in [`auth`] as its first argument.
fn admin_routes() -> Router<App> {
    let mut routes = open_routes();
    routes = routes.merge(backup::routes());
    routes = routes.merge(commands::routes());
    routes = routes.merge(page::routes());
    routes = routes.merge(topology::routes());
    routes
}

async fn no_such_path(uri: Uri) -> Failure {
    Failure::new(StatusCode::NOT_FOUND, format!("this port serves nothing at {}", uri.path()))
}

async fn wrong_method(method: Method, uri: Uri) -> Failure {
    let message = format!("{} does not take {method}; see the Allow header", uri.path());
    Failure::new(StatusCode::METHOD_NOT_ALLOWED, message)
}
