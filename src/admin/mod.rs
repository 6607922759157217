//! The HTTP ports. They run on the housekeeping thread, off the data cores.

mod health;
mod metrics;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use axum::Router;

use crate::shard::Shared;

/// Must be called inside a tokio runtime.
pub fn start(
    shared: &Arc<Shared>,
    admin: Option<TcpListener>,
    metrics: Option<TcpListener>,
) -> io::Result<()> {
    let open = Router::new().merge(health::routes()).merge(metrics::routes());
    for listener in [admin, metrics].into_iter().flatten() {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        tokio::spawn(axum::serve(listener, open.clone().with_state(shared.clone())).into_future());
    }
    Ok(())
}
