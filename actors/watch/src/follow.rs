//! Keeps a feed in step with the API server.

use crate::{
    cache::CacheAccount,
    feed::{Fault, Feed, FeedWriter, Item, WHOLE_CLUSTER},
    intake::Intake,
    key::Key,
    partial::PartialObject,
    read::{Objects, Pruned, list_and_watch},
    support::{backoff::Backoff, metrics::WatchMetrics, task::Task, text::root_cause},
};
use futures_util::{Stream, StreamExt, TryStreamExt, future::join_all};
use kube::runtime::watcher::{self, Event};
use serde::de::DeserializeOwned;
use std::{pin::pin, rc::Rc, time::Duration};
use tokio::time::{Instant, sleep, timeout};

/// How long a listing may go without giving another object.
const PAGE_DEADLINE: Duration = Duration::from_secs(60);
/// A watch that has worked for this long starts again from the shortest back-off.
const HEALTHY: Duration = Duration::from_secs(60);
/// How often a namespace that has lost objects is listed again, to see whether they fit now.
const REFILL_INTERVAL: Duration = Duration::from_secs(30);

/// How often a kind that most clusters lack, such as HTTPRoute, is listed while it has no objects.
const RARE_INTERVAL: Duration = Duration::from_secs(10);

/// Makes an item of an object, or turns it down.
pub(crate) type Reduce<Spec, Status, V> = fn(PartialObject<Spec, Status>) -> Option<V>;

/// An object's key, and its item if it is to be kept.
pub(crate) struct Reduced<V> {
    pub(crate) key: Key,
    pub(crate) item: Option<V>,
}

/// A feed, and the supervised task that writes it. The watch ends when this is dropped.
pub(crate) struct Running<V: Item> {
    pub(crate) feed: Rc<Feed<V>>,
    pub(crate) task: Task,
}

/// Creates a feed, and gives its intake to a task that is restarted if it ever ends.
pub(crate) fn start<V: Item, F: Future<Output = ()> + 'static>(
    namespaces: &[String],
    account: CacheAccount,
    watch: impl Fn(Rc<Intake<V>>) -> F + 'static,
) -> Running<V> {
    let intake = Rc::new(Intake::new(FeedWriter::new(namespaces), account));
    let feed = intake.writer.feed().clone();
    let task = Task::supervised("watch", move |previous| {
        if previous.is_some() {
            intake
                .writer
                .fail_all(&Fault::Other("the watch had to be restarted".into()));
        }
        watch(intake.clone())
    });
    Running { feed, task }
}

/// Watches a kind in each of the feed's namespaces, for ever.
pub(crate) async fn follow<Spec: DeserializeOwned, Status: DeserializeOwned, V: Item>(
    objects: Objects,
    intake: Rc<Intake<V>>,
    reduce: Reduce<Spec, Status, V>,
) {
    let events = |namespace: &str| {
        list_and_watch(&objects, namespace).map_ok(move |event| reduce_event(event, reduce))
    };
    let follow_source = async |source: &String| {
        loop {
            if objects.are_rare {
                await_first(|| events(source), &intake.writer, source).await;
            }
            let metrics = WatchMetrics::start(&objects.kind.plural);
            let watch = async {
                loop {
                    apply(events(source), &intake, source, &metrics).await;
                }
            };
            tokio::select! {
                () = await_none(intake.writer.feed(), source), if objects.are_rare => {}
                () = watch => {}
            }
        }
    };
    let refill_all = async {
        loop {
            sleep(REFILL_INTERVAL).await;
            for namespace in intake.writer.partial_namespaces() {
                if intake.may_refill(&namespace) {
                    refill(Box::pin(events(&namespace)), &intake, &namespace).await;
                }
            }
        }
    };
    let sources = intake.writer.sources();
    tokio::join!(
        intake.shed_when_asked(),
        refill_all,
        join_all(sources.iter().map(follow_source))
    );
}

/// Lists a rare kind again and again, until it has an object.
async fn await_first<V: Item, Events: Stream<Item = watcher::Result<Event<Reduced<V>>>>>(
    events: impl Fn() -> Events,
    writer: &FeedWriter<V>,
    source: &str,
) {
    loop {
        // The first event is always the start of the listing.
        let first = timeout(PAGE_DEADLINE, Box::pin(events().skip(1)).next()).await;
        match first.ok().flatten() {
            Some(Ok(Event::InitDone)) => {
                let health = writer.feed().health(source);
                if !health.synced || health.fault.is_some() {
                    writer.end_listing(source, writer.begin_listing());
                }
            }
            Some(Ok(_)) => return,
            Some(Err(error)) => drop(writer.fail(source, fault(&error))),
            None => drop(writer.fail(source, Fault::no_answer())),
        }
        sleep(RARE_INTERVAL).await;
    }
}

/// Completes when a rare kind's last object has gone.
async fn await_none<V: Item>(feed: &Feed<V>, source: &str) {
    loop {
        sleep(PAGE_DEADLINE).await;
        let mut all = feed.all().into_iter();
        if !all.any(|(key, _)| source == WHOLE_CLUSTER || source == key.namespace()) {
            return;
        }
    }
}

fn reduce_event<Spec: DeserializeOwned, Status: DeserializeOwned, V>(
    event: Event<Pruned>,
    reduce: Reduce<Spec, Status, V>,
) -> Event<Reduced<V>> {
    let key_of = |pruned: &Pruned| {
        let bare = pruned.decode::<PartialObject>();
        Key::of(&bare.map(|object| object.metadata).unwrap_or_default())
    };
    match event {
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
        Event::Delete(pruned) => Event::Apply(Reduced {
            key: key_of(&pruned),
            item: None,
        }),
        // An object that cannot be decoded counts as missing, and spoils nothing else.
        Event::InitApply(pruned) | Event::Apply(pruned) => {
            Event::Apply(match PartialObject::try_from(&pruned) {
                Ok(object) => Reduced {
                    key: Key::of(&object.metadata),
                    item: reduce(object),
                },
                Err(error) => {
                    let key = key_of(&pruned);
                    tracing::debug!(%key, %error, "cannot decode an object");
                    Reduced { key, item: None }
                }
            })
        }
    }
}

/// Offers a namespace's objects to the feed again. It takes only the listing from `events`.
async fn refill<V: Item>(
    mut events: impl Stream<Item = watcher::Result<Event<Reduced<V>>>> + Unpin,
    intake: &Intake<V>,
    namespace: &str,
) {
    intake.begin_refill(namespace);
    loop {
        match timeout(PAGE_DEADLINE, events.next()).await {
            Ok(Some(Ok(Event::Init))) => {}
            Ok(Some(Ok(Event::Apply(Reduced { key, item })))) => intake.refill(key, item),
            end => return intake.end_refill(matches!(end, Ok(Some(Ok(Event::InitDone))))),
        }
    }
}

/// Writes one source's events into the feed, and backs off after each error. It returns only if
/// the stream ends or a listing hangs.
pub(crate) async fn apply<V: Item>(
    events: impl Stream<Item = watcher::Result<Event<Reduced<V>>>>,
    intake: &Intake<V>,
    source: &str,
    metrics: &WatchMetrics,
) {
    let writer = &intake.writer;
    let mut events = pin!(events);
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
            Some(Ok(Event::InitApply(object) | Event::Apply(object) | Event::Delete(object))) => {
                metrics.events.inc();
                intake.report(object.key, object.item);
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
