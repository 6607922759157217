//! Work that grows with the data. It may hold up neither a core nor a health probe.

use std::thread;

use axum::http::StatusCode;
use tokio::sync::oneshot;

use super::Failure;

const NICEST: i32 = 19;

/// Runs `work` on a thread that gets a CPU only as far as the cores leave one.
pub async fn run<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    let (done, output) = oneshot::channel();
    let started = thread::Builder::new().name("background".into()).spawn(move || {
        // On Linux a priority belongs to one thread.
        rustix::process::setpriority_process(None, NICEST).ok();
        done.send(work()).ok();
    });
    started.map_err(|error| {
        Failure::new(StatusCode::SERVICE_UNAVAILABLE, format!("cannot start a thread: {error}"))
    })?;
    Ok(output.await.expect("a panic ends the process"))
}
