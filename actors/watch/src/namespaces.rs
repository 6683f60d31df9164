//! Which of the served namespaces are being deleted.
//!
//! With a Role in each namespace, deleting one takes away the right to remove our finalizers there.
//! Kubernetes waits five seconds before it deletes a namespace's contents, which is our time to let
//! go. With a ClusterRole there is no such hurry, and nothing is watched.

use crate::{
    cache::CacheAccount,
    feed::{ChangedKeys, Item},
    follow::{self, Reduced, Running},
    intake::Intake,
    key::Key,
    partial::PartialObject,
    read::{WATCH_DEADLINE, WATCH_SECONDS},
    scope::Scope,
    support::metrics::WatchMetrics,
};
use futures_util::{
    Stream, StreamExt, TryFutureExt,
    future::{join_all, pending},
    stream,
};
use kube::{
    Client,
    api::{WatchEvent, WatchParams},
    core::Request,
    runtime::watcher::{self, Event},
};
use std::{rc::Rc, time::Duration};
use tokio::time::sleep;

/// Keeps a server that ends every watch at once from being called in a tight loop.
const PAUSE: Duration = Duration::from_millis(250);

#[derive(PartialEq)]
struct Terminating;

impl Item for Terminating {}

/// The watch on each served namespace.
pub struct TerminatingNamespaces(Running<Terminating>);

impl TerminatingNamespaces {
    /// Starts watching the scope's namespaces, if it lists any.
    pub fn start(scope: &Scope) -> Self {
        let watched = scope.clone();
        Self(follow::start(
            &scope.namespaces,
            CacheAccount::open(&scope.cache),
            move |intake| follow_all(watched.clone(), intake),
        ))
    }

    /// Whether a namespace is being deleted.
    pub fn contains(&self, namespace: &str) -> bool {
        self.0.feed.get(&Key::new("", namespace)).is_some()
    }

    /// Tells `mailbox` of any change. Its keys have the namespace as their name.
    pub fn subscribe(&self, mailbox: &Rc<ChangedKeys>) {
        self.0.feed.subscribe_to_all(mailbox);
    }
}

async fn follow_all(scope: Scope, intake: Rc<Intake<Terminating>>) {
    if scope.namespaces.is_empty() {
        return pending().await;
    }
    let follow_one = async |name: &String| {
        let requests = stream::repeat_with(|| watch_once(&scope.client, name));
        follow::apply(
            requests.flatten(),
            &intake,
            name,
            &WatchMetrics::start("namespaces"),
        )
        .await;
    };
    join_all(intake.writer.sources().iter().map(follow_one)).await;
}

/// One watch request, as the events that kube's own watcher would give.
///
/// That watcher cannot be used. Of the ways to watch a namespace, a Role can allow only the old
/// `/watch/` path.
fn watch_once<'a>(
    client: &'a Client,
    name: &'a str,
) -> impl Stream<Item = watcher::Result<Event<Reduced<Terminating>>>> {
    let connect = async move {
        // With bookmarks it would be taken for a streamed list, which not every cluster can serve.
        let params = WatchParams::default()
            .timeout(WATCH_SECONDS)
            .disable_bookmarks();
        let request = Request::new(format!("/api/v1/watch/namespaces/{name}")).watch(&params, "0");
        let events = client
            .request_events(request.map_err(kube::Error::BuildRequest)?)
            .await?;
        Ok(events.boxed_local())
    };
    let translate = async |event: kube::Result<WatchEvent<PartialObject>>| match event {
        Ok(WatchEvent::Added(namespace) | WatchEvent::Modified(namespace)) => {
            Some(Ok(Event::Apply(Reduced {
                key: Key::of(&namespace.metadata),
                item: namespace.metadata.deletion_timestamp.map(|_| Terminating),
            })))
        }
        // It stays terminating until a new namespace of that name is seen.
        Ok(WatchEvent::Deleted(_) | WatchEvent::Bookmark(_)) => None,
        Ok(WatchEvent::Error(status)) => Some(Err(watcher::Error::WatchError(status))),
        Err(error) => Some(Err(watcher::Error::WatchStartFailed(error))),
    };
    let pause = stream::once(async { sleep(PAUSE).await }).filter_map(async |()| None);
    connect
        .try_flatten_stream()
        .take_until(sleep(WATCH_DEADLINE))
        .filter_map(translate)
        .chain(pause)
}
