//! Waits until KubeElasti's resolvers are no longer needed.
//!
//! In an upgrade from KubeElasti, the rolling update removes its resolvers as soon as ours are
//! ready. So ours are not ready until the operator has replaced the slices that list theirs.

use crate::lifecycle::PROXY_LAG;
use elasti_watch::{SliceAuthor, Watches};
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// After this long the upgrade goes on anyway.
const LONGEST_WAIT: Duration = Duration::from_secs(180);

pub(crate) async fn await_takeover(watches: &Watches) {
    if !has_their_slices(watches) {
        return;
    }
    let deadline = Instant::now() + LONGEST_WAIT;
    while Instant::now() < deadline && has_their_slices(watches) {
        sleep(Duration::from_millis(250)).await;
    }
    sleep(PROXY_LAG).await;
}

fn has_their_slices(watches: &Watches) -> bool {
    watches.elasti_services.all().iter().any(|(key, object)| {
        let Ok(spec) = &object.spec else { return false };
        let slices = watches.slices.members(&key.sibling(&spec.service));
        slices
            .iter()
            .any(|slice| slice.author == SliceAuthor::KubeElasti)
    })
}
