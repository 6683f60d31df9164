//! Which of the served namespaces are being deleted.
//!
//! Nothing in such a namespace is worth waking or waiting for, so our finalizers there go at once. With a Role in
//! each namespace they must: the Role is among the contents, which Kubernetes deletes after five seconds.

use crate::{
    cache::CacheAccount,
    feed::{ChangedKeys, Item},
    follow::{self, Reduced, Running},
    intake::Intake,
    key::Key,
    partial::{METADATA, PartialObject},
    read::{Objects, WATCH_DEADLINE, WATCH_SECONDS},
    scope::Scope,
    support::metrics::WatchMetrics,
};
use futures_util::{Stream, StreamExt, TryFutureExt, future::join_all, stream};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Client,
    api::{WatchEvent, WatchParams},
    core::{ApiResource, Request},
    runtime::watcher::{self, Event},
};
use std::{rc::Rc, time::Duration};
use tokio::time::sleep;

/// Keeps a server that ends every watch at once from being called in a tight loop.
const PAUSE: Duration = Duration::from_millis(250);

#[derive(PartialEq)]
struct Terminating;

impl Item for Terminating {}

impl Terminating {
    fn of(namespace: PartialObject) -> Option<Self> {
        namespace.metadata.deletion_timestamp.map(|_| Self)
    }
}

/// The watch on the served namespaces.
pub struct TerminatingNamespaces(Running<Terminating>);

impl TerminatingNamespaces {
    /// Starts watching the scope's namespaces.
    pub fn start(scope: &Scope) -> Self {
        if scope.namespaces.is_empty() {
            let objects = Objects {
                field_selector: Some("status.phase=Terminating".into()),
                ..scope.objects(ApiResource::erase::<Namespace>(&()), &[METADATA])
            };
            return Self(scope.watch(objects, Terminating::of));
        }
        let watched = scope.clone();
        Self(follow::start(
            &scope.namespaces,
            CacheAccount::open(&scope.cache),
            move |intake| follow_each(watched.clone(), intake),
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

async fn follow_each(scope: Scope, intake: Rc<Intake<Terminating>>) {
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
                item: Terminating::of(namespace),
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
