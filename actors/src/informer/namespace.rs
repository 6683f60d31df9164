//! Whether a namespace is being deleted.
//!
//! Deleting a namespace takes our Role in it, and with that the right to remove our finalizers. Kubernetes waits five
//! seconds before it deletes a namespace's contents, which is the time in which to let go.

use super::{Backoff, Item, Lean, watch::WATCH_SECONDS};
use crate::metrics;
use futures_util::TryStreamExt;
use kube::{
    Client,
    api::{WatchEvent, WatchParams},
    core::Request,
};
use serde::de::IgnoredAny;
use std::{pin::pin, time::Duration};
use tokio::time::{sleep, timeout};

/// A namespace that is being deleted.
#[derive(PartialEq)]
pub(crate) struct Terminating;

impl Item for Terminating {}

/// Tells `note` whenever the namespace's state changes, for ever.
pub(crate) async fn follow_namespace(
    client: Client,
    name: &str,
    note: impl Fn(Option<Terminating>),
) {
    // Of the ways to watch a namespace, a Role can allow only this one.
    let path = Request::new(format!("/api/v1/watch/namespaces/{name}"));
    let (mut backoff, mut terminating) = (
        Backoff::new(Duration::from_millis(250), Duration::from_secs(8)),
        false,
    );
    let meter = metrics::Watch::start("namespaces");
    loop {
        let watch = async {
            // With bookmarks it would be taken for a streamed list, which not every cluster can serve.
            let request = path.watch(
                &WatchParams::default()
                    .timeout(WATCH_SECONDS)
                    .disable_bookmarks(),
                "0",
            );
            let request = request.map_err(kube::Error::BuildRequest)?;
            let mut events = pin!(
                client
                    .request_events::<Lean<IgnoredAny, IgnoredAny>>(request)
                    .await?
            );
            while let Some(event) = events.try_next().await? {
                let namespace = match event {
                    WatchEvent::Added(namespace) | WatchEvent::Modified(namespace) => namespace,
                    WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
                    _ => continue,
                };
                meter.event();
                backoff.failures = 0;
                if terminating != namespace.metadata.deletion_timestamp.is_some() {
                    terminating = !terminating;
                    note(terminating.then_some(Terminating));
                }
            }
            Ok(())
        };
        if let Ok(Err(error)) =
            timeout(Duration::from_secs((WATCH_SECONDS + 5).into()), watch).await
        {
            meter.error();
            if backoff.failures <= 1 {
                tracing::warn!(kind = meter.kind(), namespace = name, %error, "cannot watch; trying again");
            }
        }
        sleep(backoff.next()).await;
    }
}
