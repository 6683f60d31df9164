//! The watches, against the fake API server, on a paused clock.

use crate::{
    Fault, Feed, Key, PartialObject, Scope, Service, TerminatingNamespaces, Watches, watches::watch,
};
use elasti_fake_api::{FakeApi, Outcome, Verb, local, seconds};
use serde_json::json;
use std::sync::atomic::{AtomicBool, Ordering};
use tokio::time::sleep;

fn scope(api: &FakeApi, namespaces: &[&str]) -> Scope {
    Scope {
        client: api.client(),
        namespaces: namespaces.iter().map(|name| name.to_string()).collect(),
    }
}

fn names(services: &Feed<Service>) -> Vec<String> {
    let mut names: Vec<_> = services
        .all()
        .iter()
        .map(|(key, _)| key.name().to_owned())
        .collect();
    names.sort();
    names
}

#[tokio::test(start_paused = true)]
async fn a_deletion_missed_in_a_gap_is_found_by_the_next_whole_listing() {
    local(async {
        let api = FakeApi::new("shop");
        api.put("services", "gone", json!({}));
        api.put("services", "kept", json!({}));
        let services = Watches::start(&scope(&api, &[]));
        sleep(seconds(1)).await;

        let outage = api.intercept(Verb::List, "services", Outcome::Refuse(500));
        api.expire_watches_during(|| api.delete("services", "gone"));
        sleep(seconds(30)).await;
        assert_eq!(
            names(&services.services),
            ["gone", "kept"],
            "a failed listing removes nothing"
        );
        assert!(!services.services.health("shop").is_current());

        drop(outage);
        sleep(seconds(10)).await;
        assert_eq!(names(&services.services), ["kept"]);
        assert!(services.services.health("shop").is_current());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_hangs_is_given_up_and_one_that_fails_is_backed_off_from() {
    local(async {
        let api = FakeApi::new("shop");
        let hang = api.intercept(Verb::List, "services", Outcome::Hang);
        let _refusal = api.intercept(Verb::List, "elastiservices", Outcome::Refuse(404));
        let watches = Watches::start(&scope(&api, &[]));
        sleep(seconds(1)).await;
        drop(hang);
        sleep(seconds(58)).await;
        assert!(!watches.services.is_synced());
        sleep(seconds(2)).await;
        assert!(watches.services.is_synced());

        assert!(watches.elasti_services.kind_is_unknown());
        assert!((10..=15).contains(&api.count(Verb::List, "elastiservices")));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_panics_is_restarted() {
    static PANICKED: AtomicBool = AtomicBool::new(false);
    fn fragile(object: PartialObject<k8s_openapi::api::core::v1::ServiceSpec>) -> Option<Service> {
        assert!(PANICKED.swap(true, Ordering::Relaxed), "a deliberate panic");
        Some(Service::reduce(object))
    }

    local(async {
        let api = FakeApi::new("shop");
        let services = watch(&scope(&api, &[]), Service::resource(), fragile);
        sleep(seconds(1)).await;
        let outage = api.intercept(Verb::List, "services", Outcome::Hang);
        api.put("services", "web", json!({}));
        sleep(seconds(1)).await;
        assert!(matches!(
            services.feed.health("shop").fault,
            Some(Fault::Other(_))
        ));

        drop(outage);
        sleep(seconds(60)).await;
        assert!(services.feed.get(&Key::new("shop", "web")).is_some());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_namespace_is_seen_to_terminate_across_refusals_and_reconnections() {
    local(async {
        let api = FakeApi::new("");
        api.put(
            "namespaces",
            "shop",
            json!({"metadata": {"finalizers": ["kubernetes"]}}),
        );
        api.put("namespaces", "other", json!({}));
        let refusal = api.intercept(Verb::Watch, "namespaces", Outcome::Refuse(403));
        let terminating = TerminatingNamespaces::start(&scope(&api, &["shop", "other"]));
        sleep(seconds(60)).await;
        assert!(
            (20..=30).contains(&api.count(Verb::Watch, "namespaces")),
            "it backs off"
        );

        drop(refusal);
        sleep(seconds(200)).await;
        assert!(!terminating.contains("shop"));
        api.delete("namespaces", "shop");
        sleep(seconds(1)).await;
        assert!(terminating.contains("shop") && !terminating.contains("other"));
    })
    .await;
}
