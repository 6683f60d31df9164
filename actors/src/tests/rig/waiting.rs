//! Waits on the paused clock, where an hour passes in a moment.

use elasti_fake_api::{millis, seconds};
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// Waits until `check` holds, for at most ten minutes, and returns how long that took.
pub async fn until(what: &str, mut check: impl FnMut() -> bool) -> Duration {
    let began = Instant::now();
    while !check() {
        assert!(began.elapsed() < seconds(600), "gave up waiting for {what}");
        sleep(millis(100)).await;
    }
    began.elapsed()
}

/// Asserts that `check` holds all through `time`.
pub async fn throughout(time: Duration, what: &str, mut check: impl FnMut() -> bool) {
    let end = Instant::now() + time;
    while Instant::now() < end {
        assert!(check(), "it stopped being true that {what}");
        sleep(millis(500)).await;
    }
}
