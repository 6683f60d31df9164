//! The watches, against the fake API server, on a paused clock.

use crate::{
    CacheBudget, Fault, Feed, Key, Overhead, PartialObject, Scope, Service, TerminatingNamespaces,
    Watches,
};
use elasti_fake_api::{FakeApi, Outcome, Verb, local, seconds};
use serde_json::json;
use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
};
use tokio::time::sleep;

fn scope(api: &FakeApi, namespaces: &[&str]) -> Scope {
    Scope {
        client: api.client(),
        namespaces: namespaces.iter().map(|name| name.to_string()).collect(),
        cache: CacheBudget::unlimited(),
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

        // Kubernetes' own programs take longer to come back.
        sleep(seconds(60)).await;
        assert!(services.services.others_lag_until().is_some());
        sleep(seconds(60)).await;
        assert_eq!(services.services.others_lag_until(), None);

        // As long after a short outage, since their pauses may still be long.
        let outage = api.intercept(Verb::List, "services", Outcome::Refuse(500));
        api.expire_watches_during(|| api.delete("services", "kept"));
        sleep(seconds(3)).await;
        drop(outage);
        sleep(seconds(110)).await;
        assert!(services.services.others_lag_until().is_some());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_hangs_is_given_up_and_one_that_fails_is_backed_off_from() {
    local(async {
        let api = FakeApi::new("shop");
        let hang = api.intercept(Verb::List, "services", Outcome::Hang);
        let refusal = api.intercept(Verb::List, "elastiservices", Outcome::Refuse(404));
        let watches = Watches::start(&scope(&api, &[]));
        sleep(seconds(1)).await;
        drop(hang);
        sleep(seconds(58)).await;
        assert!(!watches.services.is_synced());
        sleep(seconds(2)).await;
        assert!(watches.services.is_synced());

        assert!(watches.elasti_services.kind_is_unknown());
        assert!((10..=15).contains(&api.count(Verb::List, "elastiservices")));

        // The CRD arrives late.
        drop(refusal);
        sleep(seconds(30)).await;
        assert!(watches.elasti_services.health("shop").is_current());
        assert!(!watches.elasti_services.kind_is_unknown());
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
        let scope = scope(&api, &[]);
        let services = scope.watch(scope.objects(Service::resource(), Service::SHAPE), fragile);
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

#[tokio::test(start_paused = true)]
async fn a_namespace_that_fills_the_cache_loses_its_own_objects_until_they_fit_again() {
    local(async {
        let (flood, shop) = (FakeApi::new("flood"), "shop");
        let cache = CacheBudget::new(100_000, Overhead::default());
        let watches = Watches::start(&Scope {
            cache: cache.clone(),
            ..scope(&flood, &[])
        });
        let listener = std::rc::Rc::new(tokio::sync::Notify::new());
        let wanted = watches
            .services
            .subscribe(Key::new("flood", "s0"), listener);
        for number in 0..1000 {
            flood.put("services", &format!("s{number}"), json!({}));
        }
        sleep(seconds(1)).await;

        // These are of another kind, so it is another watch that has to make room.
        for number in 0..20 {
            flood
                .within(shop)
                .put("elastiservices", &format!("e{number}"), json!({}));
        }
        sleep(seconds(100)).await;
        assert!(
            (80_000..=100_000).contains(&cache.used()),
            "{}",
            cache.used()
        );
        assert_eq!(watches.elasti_services.all().len(), 20);
        assert!(wanted.get().is_some() && wanted.health().is_partial);
        assert!(!watches.services.health(shop).is_partial);

        for number in 0..950 {
            flood.delete("services", &format!("s{number}"));
        }
        sleep(seconds(31)).await;
        assert_eq!(watches.services.all().len(), 50);
        assert!(!wanted.health().is_partial);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn equal_namespaces_that_overfill_the_cache_do_not_take_turns_in_it() {
    local(async {
        let api = FakeApi::new("shop");
        let watches = Watches::start(&Scope {
            cache: CacheBudget::new(200_000, Overhead::default()),
            ..scope(&api, &[])
        });
        let previews: Vec<_> = (0..100).map(|it| api.within(&format!("pr-{it}"))).collect();
        for preview in &previews {
            for name in ["web", "api", "db"] {
                preview.put(
                    "elastiservices",
                    name,
                    json!({"status": {"phase": "Asleep"}}),
                );
            }
        }
        sleep(seconds(1)).await;
        let kept = || {
            let all = watches.elasti_services.all().into_iter();
            all.map(|(key, _)| key).collect::<BTreeSet<_>>()
        };
        let at_first = kept();
        assert!((100..290).contains(&at_first.len()), "{}", at_first.len());

        for _ in 0..5 {
            sleep(seconds(31)).await;
            assert_eq!(at_first.difference(&kept()).count(), 0);
        }

        for preview in &previews[20..] {
            for name in ["web", "api", "db"] {
                preview.delete("elastiservices", name);
            }
        }
        sleep(seconds(31)).await;
        assert_eq!(kept().len(), 60);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_member_of_an_application_costs_what_the_process_keeps_for_one() {
    local(async {
        let api = FakeApi::new("shop");
        api.put("elastiservices", "alone", json!({}));
        api.put(
            "elastiservices",
            "member",
            json!({"status": {"inApplication": true}}),
        );
        let used = async |overhead| {
            let cache = CacheBudget::new(100_000, overhead);
            let _watches = Watches::start(&Scope {
                cache: cache.clone(),
                ..scope(&api, &[])
            });
            sleep(seconds(1)).await;
            cache.used()
        };
        let overhead = Overhead {
            per_elasti_service: 1000,
            per_member: 300,
        };
        assert_eq!(used(overhead).await - used(Overhead::default()).await, 2300);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_huge_or_odd_object_of_any_kind_costs_little_and_spoils_no_list() {
    local(async {
        let api = FakeApi::new("shop");
        let scope = scope(&api, &[]);
        let maps = json!(vec![json!({"a": 1}); 20_000]);
        let labels = json!({"kubernetes.io/service-name": "web", "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io"});
        let metadata = json!({"labels": labels, "annotations": {"note": "<".repeat(200_000)}, "managedFields": maps});
        let spec = json!({"replicas": 3, "ports": maps, "triggers": maps, "template": {"spec": {"containers": maps}}});
        let huge = json!({"metadata": metadata, "spec": spec, "status": {"conditions": maps}, "endpoints": maps});
        for plural in ["elastiservices", "services", "endpointslices", "deployments"] {
            api.put(plural, "huge", huge.clone());
            api.put(plural, "odd", json!({"spec": ["a list"], "ports": 1}));
            api.put(plural, "plain", json!({"metadata": {"labels": labels}}));
        }
        let deployments = kube::core::ApiResource::erase::<k8s_openapi::api::apps::v1::Deployment>(&());
        let workloads = crate::KindWatch::workloads(&scope, deployments);
        let watches = Watches::start(&scope);
        sleep(seconds(1)).await;

        let (huge, plain) = (Key::new("shop", "huge"), Key::new("shop", "plain"));
        assert!(watches.is_synced() && workloads.feed().get(&plain).is_some());
        assert!(scope.cache.used() < 10_000, "{}", scope.cache.used());
        let limit = watches.elasti_services.get(&huge).unwrap().over_limit.clone();
        assert!(limit.unwrap().contains("256 KiB, 8192 fields"));
        let service = watches.services.get(&huge).unwrap();
        let why = service.routing.why_unsupported(elasti_core::interception::ResolverPlacement::SomeNodes);
        assert!(why.unwrap().contains("128 KiB"));
        assert_eq!(workloads.feed().get(&huge).unwrap().replicas, 3);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_resolver_keeps_the_ports_of_an_elasti_service_and_not_its_triggers() {
    local(async {
        let api = FakeApi::new("shop");
        let spec = json!({
            "service": "web",
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
            "triggers": [{"type": "traffic"}],
        });
        let status = json!({"pods": ["web-1"], "ports": [{"port": 80, "resolverPort": 20000}]});
        api.put(
            "elastiservices",
            "web",
            json!({"spec": spec, "status": status}),
        );
        let operator = Watches::start(&scope(&api, &[]));
        let resolver = Watches::start_for_routing(&scope(&api, &[]));
        sleep(seconds(1)).await;

        let ports_triggers_and_pods = |watches: &Watches| {
            let kept = watches
                .elasti_services
                .get(&Key::new("shop", "web"))
                .unwrap();
            let triggers = kept.spec.as_ref().unwrap().triggers.len();
            [kept.status.ports.len(), triggers, kept.status.pods.len()]
        };
        assert_eq!(ports_triggers_and_pods(&operator), [1, 1, 1]);
        assert_eq!(ports_triggers_and_pods(&resolver), [1, 0, 0]);
    })
    .await;
}
