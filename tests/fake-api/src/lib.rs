//! An API server inside the test's own process: a tower service that keeps objects, versions and
//! watches. It opens no socket unless it is asked to, so it works on a paused clock.
//!
//! It has what Elasti relies on: preconditions on `resourceVersion`, generations, finalizers, the
//! `status` and `scale` subresources, and watches that expire. It has no schemas, defaults, RBAC,
//! paging or controllers. Kinds are known by their plural alone.
#![expect(
    clippy::unwrap_used,
    reason = "test support, in which a panic is the report"
)]

mod call;
mod handle;
mod server;
mod store;

pub use call::{Call, Verb};
pub use handle::{FakeApi, Interception};
pub use server::Outcome;

use std::time::Duration;

/// Runs a test inside a `LocalSet`, as the program runs.
pub async fn local<T>(test: impl Future<Output = T>) -> T {
    tokio::task::LocalSet::new().run_until(test).await
}

/// A number of seconds.
pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A number of milliseconds.
pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}
