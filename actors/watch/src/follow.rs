//! Keeps a feed in step with the API server.

use crate::{
    backoff::Backoff,
    feed::{Fault, Feed, FeedWriter, Item, WHOLE_CLUSTER},
    key::Key,
    metrics::WatchMetrics,
    task::Task,
    text::root_cause,
};
use futures_util::{Stream, StreamExt, future::join_all};
use kube::{
    Api, Client, Resource,
    core::{ApiResource, DynamicResourceScope},
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use std::{fmt::Debug, pin::pin, rc::Rc, time::Duration};
use tokio::time::{Instant, sleep, timeout};

/// kube's watcher puts no deadline on a LIST.
const PAGE_DEADLINE: Duration = Duration::from_secs(60);
/// A page is held in memory twice over while it is decoded.
const PAGE_SIZE: u32 = 200;
/// How long one watch request lasts. A connection that dies silently is noticed five seconds later.
pub(crate) const WATCH_SECONDS: u32 = 60;
/// A watch that has worked for this long starts again from the shortest back-off.
const HEALTHY: Duration = Duration::from_secs(60);

/// An object as it is decoded from the API server's answer.
pub(crate) trait Decoded:
    Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + 'static
{
}

impl<K> Decoded for K where
    K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + 'static
{
}

/// A feed, and the supervised task that writes it. The watch ends when this is dropped.
pub(crate) struct Running<V> {
    pub(crate) feed: Rc<Feed<V>>,
    pub(crate) task: Task,
}

/// Creates a feed, and gives its writer to a task that is restarted if it ever ends.
pub(crate) fn start<V: Item, F: Future<Output = ()> + 'static>(
    namespaces: &[String],
    watch: impl Fn(Rc<FeedWriter<V>>) -> F + 'static,
) -> Running<V> {
    let writer = Rc::new(FeedWriter::new(namespaces));
    let feed = writer.feed().clone();
    let task = Task::supervised("watch", move |previous| {
        if previous.is_some() {
            writer.fail_all(&Fault::Other("the watch had to be restarted".into()));
        }
        watch(writer.clone())
    });
    Running { feed, task }
}

/// Watches a kind in each of the feed's namespaces, for ever. An object that `reduce` turns down
/// is not kept.
pub(crate) async fn follow<K: Decoded, V: Item>(
    client: Client,
    kind: ApiResource,
    writer: Rc<FeedWriter<V>>,
    reduce: fn(K) -> Option<V>,
) {
    let config = watcher::Config::default()
        .timeout(WATCH_SECONDS)
        .page_size(PAGE_SIZE);
    let follow_source = async |source: &String| {
        let api: Api<K> = match source.as_str() {
            WHOLE_CLUSTER => Api::all_with(client.clone(), &kind),
            namespace => Api::namespaced_with(client.clone(), namespace, &kind),
        };
        let metrics = WatchMetrics::start(&kind.plural);
        loop {
            let events = watcher::watcher(api.clone(), config.clone());
            apply(events, &writer, source, &metrics, reduce).await;
        }
    };
    join_all(writer.sources().iter().map(follow_source)).await;
}

/// Writes one source's events into the feed, and backs off after each error. It returns only if
/// the stream ends or a listing hangs.
pub(crate) async fn apply<K: Resource, V: Item>(
    events: impl Stream<Item = watcher::Result<Event<K>>>,
    writer: &FeedWriter<V>,
    source: &str,
    metrics: &WatchMetrics,
    reduce: fn(K) -> Option<V>,
) {
    let mut events = pin!(events);
    // kube's own back-off does not grow while a LIST keeps failing.
    let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(8));
    let mut retried_at = Instant::now();
    let mut listing = None;

    loop {
        let event = match listing {
            Some(_) => timeout(PAGE_DEADLINE, events.next()).await.ok().flatten(),
            None => events.next().await,
        };
        match event {
            Some(Ok(Event::Init)) => listing = Some(writer.begin_listing()),
            Some(Ok(Event::InitApply(object) | Event::Apply(object))) => {
                metrics.events.inc();
                writer.set(Key::of(object.meta()), reduce(object));
            }
            Some(Ok(Event::Delete(object))) => {
                metrics.events.inc();
                writer.set(Key::of(object.meta()), None);
            }
            Some(Ok(Event::InitDone)) => {
                writer.end_listing(source, listing.take().unwrap_or_default())
            }
            Some(Err(error)) => {
                metrics.failures.inc();
                if writer.fail(source, fault(&error)) {
                    tracing::warn!(kind = metrics.kind, namespace = source, %error, "cannot watch; trying again");
                }
                // A listing that succeeds does not reset it, since RBAC may allow LIST but not
                // WATCH.
                if retried_at.elapsed() > HEALTHY {
                    backoff.reset();
                }
                sleep(backoff.next_delay()).await;
                retried_at = Instant::now();
            }
            None => {
                writer.fail(source, Fault::no_answer());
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
