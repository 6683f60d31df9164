//! Waits until a stopping resolver can end without losing a caller. The pod's grace period is the
//! bound.

use crate::{admission::Budget, lifecycle::PROXY_LAG};
use elasti_watch::{Feed, Slice, SliceAuthor};
use std::{net::IpAddr, time::Duration};
use tokio::time::{Instant, sleep, sleep_until};

/// How long to wait for the operator to take us out of one more slice. Without one, that never
/// happens.
const UNLISTING_TIME: Duration = Duration::from_secs(90);

/// Waits until no slice sends anyone new to `own_addresses`, and then until the last caller has gone.
pub(crate) async fn drain(
    slices: &Feed<Slice>,
    own_addresses: &[IpAddr],
    budget: &Budget,
    on_unlisted: impl FnOnce(),
) {
    let lists_us = |slice: &Slice| {
        matches!(slice.author, SliceAuthor::Elasti { .. })
            && slice
                .endpoints
                .iter()
                .any(|endpoint| endpoint.ready && own_addresses.contains(&endpoint.address))
    };

    let mut fewest_listings = usize::MAX;
    let mut deadline = Instant::now() + UNLISTING_TIME;
    while fewest_listings > 0 && Instant::now() < deadline {
        let listings = slices
            .all()
            .iter()
            .filter(|(_, slice)| lists_us(slice))
            .count();
        if listings < fewest_listings {
            fewest_listings = listings;
            deadline = Instant::now() + UNLISTING_TIME;
        }
        sleep(Duration::from_millis(250)).await;
    }

    // After an outage of the API server, a proxy may not have seen us go from the slices yet.
    while let Some(until) = slices.others_lag_until() {
        sleep_until(until).await;
    }
    sleep(PROXY_LAG).await;
    on_unlisted();
    while budget.used().callers() > 0 {
        sleep(Duration::from_millis(100)).await;
    }
}
