//! The request to stop.

use tokio::signal::unix::{SignalKind, signal};

/// Completes on SIGTERM or SIGINT. The handlers are in place as soon as this is called.
pub fn stop_requested() -> impl Future<Output = ()> {
    let handle = |kind| signal(kind).expect("these signals can be handled");
    let mut terminate = handle(SignalKind::terminate());
    let mut interrupt = handle(SignalKind::interrupt());
    async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
