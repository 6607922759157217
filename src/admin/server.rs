//! Accepts HTTP connections, and bounds what each can take of the node.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::limits::{
    HTTP_CONNECTIONS_MAX, HTTP_HEAD_TIMEOUT_MS, HTTP_REQUEST_BYTES_MAX, HTTP_STALL_TIMEOUT_MS,
};

pub fn start(listener: std::net::TcpListener, routes: Router) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let routes = routes.layer(DefaultBodyLimit::max(HTTP_REQUEST_BYTES_MAX));
    tokio::spawn(accept(TcpListener::from_std(listener)?, routes));
    Ok(())
}

async fn accept(mut listener: TcpListener, routes: Router) {
    let places = Arc::new(Semaphore::new(HTTP_CONNECTIONS_MAX));
    while let Ok(place) = places.clone().acquire_owned().await {
        // Unlike tokio's own, this waits out errors such as a full table of files.
        let (stream, _) = Listener::accept(&mut listener).await;
        let routes = routes.clone();
        tokio::spawn(async move {
            if let Err(error) = converse(stream, routes).await {
                tracing::debug!("an HTTP connection ended: {error}");
            }
            drop(place);
        });
    }
}

async fn converse(stream: TcpStream, routes: Router) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let stall = Duration::from_millis(HTTP_STALL_TIMEOUT_MS);
    SockRef::from(&stream).set_tcp_user_timeout(Some(stall))?;
    http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(Duration::from_millis(HTTP_HEAD_TIMEOUT_MS))
        .max_buf_size(HTTP_REQUEST_BYTES_MAX)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes))
        .await
        .map_err(io::Error::other)
}
