//! Probes for orchestrators and load balancers: 200 for yes, 503 for no.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};

use super::App;
use crate::shard::link::Role;
use crate::shard::{Service, Shared};

pub fn routes() -> Router<App> {
    let leads = |service| matches!(service, Service::Full(Role::Leader | Role::Standalone));
    Router::new()
        .route("/health/live", probe(|_| true))
        .route("/health/ready", probe(|service| matches!(service, Service::Full(_))))
        .route("/health/leader", probe(leads))
}

fn probe(holds: fn(Service) -> bool) -> MethodRouter<App> {
    get(async move |State(shared): State<Arc<Shared>>| match holds(shared.service()) {
        true => (StatusCode::OK, "yes\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "no\n"),
    })
}
