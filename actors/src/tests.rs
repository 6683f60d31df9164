//! Supervision, on a paused clock, with watch events written by hand and an API server that never answers.

use crate::{
    Config,
    informer::{Es, Feed, Key, Lean, Scope, apply},
    metrics::Watch,
    operator::Shared,
    registry::Registry,
};
use kube::{client::Body, runtime::watcher::Event};
use serde_json::{Value, json};
use std::{cell::RefCell, convert::Infallible, rc::Rc, time::Duration};
use tokio::{
    task::{LocalSet, spawn_local},
    time::{Instant, sleep},
};

thread_local! {
    /// The UID of the object behind each life of an actor, and when that began.
    static LIVES: RefCell<Vec<(String, Instant)>> = RefCell::default();
}

/// Every actor calls this when it is made.
pub(crate) fn made(uid: &str) {
    LIVES.with_borrow_mut(|lives| lives.push((uid.into(), Instant::now())));
}

/// And this when it looks. That of an object whose UID begins with "bad" then panics.
pub(crate) fn looked(uid: &str) {
    if uid.starts_with("bad") {
        std::panic::resume_unwind(Box::new(()));
    }
}

fn lives(uid: &str) -> Vec<Instant> {
    LIVES.with_borrow(|lives| {
        lives
            .iter()
            .filter(|life| life.0 == uid)
            .map(|life| life.1)
            .collect()
    })
}

pub(crate) fn install_tls() {
    #[expect(deprecated, reason = "it is the provider that the program uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

type Object = Lean<Value, Value>;

fn object(name: &str, uid: &str) -> Object {
    let spec = json!({"service": name, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}});
    serde_json::from_value(
        json!({"metadata": {"namespace": "shop", "name": name, "uid": uid}, "spec": spec}),
    )
    .unwrap()
}

struct Rig(Rc<Shared>);

impl Rig {
    /// Runs `test` beside a registry that has listed these objects.
    async fn run(objects: &[(&str, &str)], test: impl AsyncFnOnce(Self)) {
        install_tls();
        let silent = tower::service_fn(|_: hyper::Request<Body>| {
            std::future::pending::<Result<hyper::Response<Body>, Infallible>>()
        });
        let scope = Scope {
            client: kube::Client::new(silent, "shop"),
            namespaces: Vec::new(),
        };
        let config = Config::new("elasti");
        let work = async {
            let rig = Self(
                Shared::new(
                    &scope,
                    scope.client.clone(),
                    config,
                    (Feed::new(&[]), Feed::new(&[]), Feed::new(&[])),
                )
                .unwrap(),
            );
            spawn_local(Registry::run(rig.0.clone()));
            let listed = objects
                .iter()
                .map(|(name, uid)| Event::InitApply(object(name, uid)));
            rig.watch(
                [Event::Init]
                    .into_iter()
                    .chain(listed)
                    .chain([Event::InitDone]),
            )
            .await;
            test(rig).await;
        };
        LocalSet::new().run_until(work).await;
    }

    async fn watch(&self, events: impl IntoIterator<Item = Event<Object>>) {
        let events = futures_util::stream::iter(events.into_iter().map(Ok));
        apply(
            events,
            &self.0.elasti_services,
            "",
            &Watch::start("test"),
            |object| Some(Es::reduce(object)),
        )
        .await;
        sleep(Duration::from_millis(1)).await;
    }

    /// How many actors there are for a name.
    fn actors(&self, name: &str) -> usize {
        self.0.assignments.subscribers(&Key::new("shop", name))
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_restarts_that_actor_alone_with_a_growing_pause() {
    Rig::run(&[("web", "bad"), ("other", "good")], async |rig| {
        sleep(Duration::from_secs(200)).await;
        let pauses: Vec<_> = lives("bad")
            .windows(2)
            .map(|pair| (pair[1] - pair[0]).as_millis())
            .collect();
        assert!(pauses.len() > 12);
        for (restart, pause) in pauses.iter().enumerate() {
            let full = (100 << restart).min(30_000);
            assert!((full * 4 / 5..=full + 1).contains(pause), "{pauses:?}");
        }
        assert_eq!((rig.actors("other"), lives("good").len()), (1, 1));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_object_deleted_during_the_pause_gets_no_new_actor() {
    Rig::run(&[("web", "bad")], async |rig| {
        rig.watch([Event::Delete(object("web", "bad"))]).await;
        sleep(Duration::from_secs(60)).await;
        assert_eq!((rig.actors("web"), lives("bad").len()), (0, 1));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_recreated_object_gets_one_fresh_actor_at_once() {
    Rig::run(&[("running", "old"), ("pausing", "bad")], async |rig| {
        // A deletion and a creation may arrive as a single update.
        rig.watch([
            Event::Apply(object("running", "new")),
            Event::Delete(object("pausing", "bad")),
            Event::Apply(object("pausing", "fixed")),
        ])
        .await;
        assert!(!lives("new").is_empty() && !lives("fixed").is_empty());
        sleep(Duration::from_secs(60)).await;
        assert_eq!(
            (
                rig.actors("running"),
                rig.actors("pausing"),
                lives("bad").len()
            ),
            (1, 1, 1)
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_deletion_missed_in_a_gap_retires_the_actor_once_a_listing_ends() {
    Rig::run(&[("gone", "one"), ("kept", "two")], async |rig| {
        rig.watch([
            Event::Init,
            Event::InitApply(object("gone", "one")),
            Event::Init,
        ])
        .await;
        assert_eq!(
            (rig.actors("gone"), rig.actors("kept")),
            (1, 1),
            "a listing that fails removes nothing"
        );
        rig.watch([
            Event::Init,
            Event::InitApply(object("kept", "two")),
            Event::InitDone,
        ])
        .await;
        assert_eq!((rig.actors("gone"), rig.actors("kept")), (0, 1));
    })
    .await;
}
