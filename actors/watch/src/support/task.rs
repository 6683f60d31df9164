//! Tasks on this thread: owned, so that they end with their owner, and restarted if they fail.

use super::backoff::Backoff;
use futures_util::FutureExt;
use std::{panic::AssertUnwindSafe, time::Duration};
use tokio::{
    task::{AbortHandle, spawn_local},
    time::{Instant, sleep},
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// The usual limit of the pause before a restart. A feed counts as current 15 seconds after a
/// failure, so its watch must be back sooner.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A run of this length shows that a task is healthy, and resets the pause.
const HEALTHY_RUN: Duration = Duration::from_secs(60);

/// A task that is cancelled when this is dropped.
pub struct Task(AbortHandle);

impl Task {
    /// Starts it.
    pub fn spawn(future: impl Future<Output = ()> + 'static) -> Self {
        Self(spawn_local(future).abort_handle())
    }

    /// Starts a task that is meant to run for ever, and starts another whenever it ends or panics.
    /// `start` is told how the previous one ended.
    pub fn supervised<F: Future<Output = ()> + 'static>(
        name: &str,
        start: impl FnMut(Option<Exit>) -> F + 'static,
    ) -> Self {
        Self::restarting(name.into(), LONGEST_PAUSE, start)
    }

    /// The same, with pauses before the restarts that double up to `longest_pause`.
    pub fn restarting<F: Future<Output = ()> + 'static>(
        name: String,
        longest_pause: Duration,
        mut start: impl FnMut(Option<Exit>) -> F + 'static,
    ) -> Self {
        Self::spawn(async move {
            let mut pauses = Backoff::new(FIRST_PAUSE, longest_pause);
            let mut previous = None;
            loop {
                let started = Instant::now();
                let exit = run_isolated(start(previous)).await;
                if started.elapsed() >= HEALTHY_RUN {
                    pauses.reset();
                }
                let delay = pauses.next_delay();
                tracing::error!(
                    task = name,
                    cause = exit.name(),
                    ?delay,
                    "a task ended unasked; restarting it"
                );
                previous = Some(exit);
                sleep(delay).await;
            }
        })
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The task returned.
    Stopped,
    /// The task panicked.
    Panicked,
}

impl Exit {
    /// The exit's name in logs and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Stopped => "stopped",
            Self::Panicked => "panic",
        }
    }
}

/// Starts a future as a task of its own, and tells how that ends. Dropping the result cancels it.
pub fn run_isolated(future: impl Future<Output = ()> + 'static) -> impl Future<Output = Exit> {
    // An actix actor runs once more when it is dropped. Catching the panic here puts that after
    // the unwinding, when a second panic no longer aborts the process.
    let handle = spawn_local(AssertUnwindSafe(future).catch_unwind());
    let task = Task(handle.abort_handle());
    async move {
        let _cancelled_on_drop = task;
        match handle.await {
            Ok(Ok(())) => Exit::Stopped,
            _ => Exit::Panicked,
        }
    }
}
