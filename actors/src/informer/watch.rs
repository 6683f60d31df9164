//! Keeps a feed in step with the API server.

use super::{Fault, Feed, Item, Key};
use crate::{http::root_cause, metrics};
use futures_util::{Stream, StreamExt, future::join_all};
use kube::{
    Api, Client, Resource,
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use std::{fmt::Debug, pin::pin, rc::Rc, time::Duration};
use tokio::time::{Instant, sleep, timeout};

/// The watcher puts no deadline on a LIST.
const PAGE_DEADLINE: Duration = Duration::from_secs(60);
/// A page is held in memory twice over while it is decoded.
const PAGE_SIZE: u32 = 200;
/// A connection that has died silently is noticed five seconds after this.
pub(super) const WATCH_SECONDS: u32 = 60;

/// A task on this thread, which ends when this is dropped.
pub struct Task(tokio::task::AbortHandle);

impl Task {
    /// Starts it.
    pub fn spawn(future: impl Future<Output = ()> + 'static) -> Self {
        Self(tokio::task::spawn_local(future).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// A delay that doubles, with jitter so that many failures do not return together.
#[derive(Clone, Debug)]
pub(crate) struct Backoff {
    first: Duration,
    limit: Duration,
    pub(crate) failures: u32,
}

impl Backoff {
    pub(crate) const fn new(first: Duration, limit: Duration) -> Self {
        Self {
            first,
            limit,
            failures: 0,
        }
    }

    pub(crate) fn next(&mut self) -> Duration {
        let delay = self
            .first
            .saturating_mul(1 << self.failures.min(20))
            .min(self.limit);
        self.failures = self.failures.saturating_add(1);
        delay.mul_f64(1.0 - fastrand::f64() / 5.0)
    }
}

/// Watches a kind in each of the feed's namespaces, for ever. Objects that `reduce` turns down are not kept.
pub(crate) async fn follow<K, V>(
    client: Client,
    kind: K::DynamicType,
    feed: Rc<Feed<V>>,
    reduce: fn(K) -> Option<V>,
) where
    K: Resource<Scope = DynamicResourceScope> + Clone + Debug + DeserializeOwned + Send + 'static,
    V: Item,
{
    let plural = K::plural(&kind);
    let config = watcher::Config::default()
        .timeout(WATCH_SECONDS)
        .page_size(PAGE_SIZE);
    join_all(feed.sources().iter().map(async |source| {
        let api: Api<K> = match source.as_str() {
            "" => Api::all_with(client.clone(), &kind),
            namespace => Api::namespaced_with(client.clone(), namespace, &kind),
        };
        let meter = metrics::Watch::start(&plural);
        loop {
            apply(
                watcher::watcher(api.clone(), config.clone()),
                &feed,
                source,
                &meter,
                reduce,
            )
            .await;
        }
    }))
    .await;
}

/// Applies events until a listing hangs.
pub(crate) async fn apply<K: Resource, V: Item>(
    events: impl Stream<Item = watcher::Result<Event<K>>>,
    feed: &Feed<V>,
    source: &str,
    meter: &metrics::Watch,
    reduce: fn(K) -> Option<V>,
) {
    let mut events = pin!(events);
    let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(8));
    let (mut listing, mut failed_at) = (None, Instant::now());
    loop {
        let event = match listing {
            Some(_) => timeout(PAGE_DEADLINE, events.next()).await.ok().flatten(),
            None => events.next().await,
        };
        match event {
            Some(Ok(Event::Init)) => listing = Some(feed.begin_listing()),
            Some(Ok(Event::InitApply(object) | Event::Apply(object))) => {
                meter.event();
                feed.set(Key::of(object.meta()), reduce(object));
            }
            Some(Ok(Event::Delete(object))) => {
                meter.event();
                feed.set(Key::of(object.meta()), None);
            }
            Some(Ok(Event::InitDone)) => {
                feed.end_listing(source, listing.take().unwrap_or_default())
            }
            Some(Err(error)) => {
                meter.error();
                let fault = fault(&error);
                if feed.fail(source, fault) {
                    tracing::warn!(kind = meter.kind(), namespace = source, %error, "cannot watch; trying again");
                }
                // A listing that succeeds does not reset it, since it may be the watch that is refused.
                if failed_at.elapsed() > PAGE_DEADLINE {
                    backoff.failures = 0;
                }
                sleep(backoff.next()).await;
                failed_at = Instant::now();
            }
            None => {
                feed.fail(source, Fault::Other("the API server did not answer".into()));
                return;
            }
        }
    }
}

fn fault(error: &watcher::Error) -> Fault {
    match error {
        watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error) => {
            Fault::of(error)
        }
        other => Fault::Other(root_cause(other).into()),
    }
}

impl Fault {
    pub(crate) fn of(error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 404 => Self::Absent,
            kube::Error::Api(status) if status.code == 403 => Self::Forbidden,
            other => Self::Other(root_cause(other).into()),
        }
    }
}
