//! Where a resolver is between its start and its end.

use std::time::Duration;
use tokio::time::Instant;

/// How long proxies may go on using an EndpointSlice after it has changed.
pub(crate) const PROXY_LAG: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Lifecycle {
    /// Every port that was recorded at start-up has had its listener opened.
    pub(crate) synced: bool,
    /// The resolver works, but holds back its readiness so that KubeElasti's resolvers are kept.
    pub(crate) taking_over: bool,
    /// The resolver is shutting down.
    pub(crate) draining: bool,
    /// While it is draining: since when no new caller has been sent to it.
    pub(crate) unlisted_at: Option<Instant>,
}
