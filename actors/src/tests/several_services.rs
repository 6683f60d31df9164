//! Workloads with several Services, or none.

use super::rig::{Rig, throughout, trigger, until};
use elasti_fake_api::seconds;
use serde_json::json;

#[tokio::test(start_paused = true)]
async fn a_service_that_is_not_listed_is_named_and_adding_it_needs_no_wake() {
    Rig::run(async |rig| {
        let labels = json!({"template": {"metadata": {"labels": {"app": "web", "tier": "front"}}}});
        let web = rig.app("web").idle().workload(labels).asleep().await;
        let selecting = |name: &str, selector| rig.app(name).service(json!({"selector": selector}));
        selecting("another", json!({"app": "web", "tier": "back"})).create_service();
        let public = selecting("public", json!({"app": null, "tier": "front"}));
        public.create_service();
        web.says(
            "Ready",
            "UnlistedService",
            "Service public selects the same pods",
        )
        .await;

        web.edit(json!({"otherServices": ["public", " public", "web"]}));
        until("its slice", || !public.slices().is_empty()).await;
        throughout(seconds(100), "it sleeps on", || web.replicas() == 0).await;
        let status = web.status();
        assert_eq!(status["conditions"].as_array().unwrap().len(), 2);
        assert_eq!(status["ports"][1]["service"], "public");
        assert_ne!(
            status["ports"][0]["resolverPort"],
            status["ports"][1]["resolverPort"]
        );

        rig.restart().await;
        assert_eq!(web.status()["ports"], status["ports"]);
        web.call().await;
        until("its slice to go", || public.slices().is_empty()).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_worker_sleeps_and_wakes_on_its_trigger_with_no_resolver() {
    Rig::run(async |rig| {
        rig.network.set_resolvers(&[]);
        let worker = rig.app("worker").without_service().idle().awake().await;
        worker.reaches("Asleep").await;
        throughout(seconds(200), "it sleeps on", || worker.replicas() == 0).await;
        worker.says("Ready", "Managed", "").await;

        worker.edit(trigger("vector(1)"));
        worker.reaches("Awake").await;
        assert!(worker.has_ready_pod());
        rig.restart().await;
        throughout(seconds(20), "it is no outage", || worker.is("Awake")).await;

        let unfindable = rig
            .app("unfindable")
            .without_service()
            .workload(json!({"selector": null}));
        unfindable
            .create(1)
            .says("Ready", "PodsUnknown", "no spec.selector")
            .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_missing_service_does_not_take_the_resolvers_from_the_others() {
    Rig::run(async |rig| {
        let web = rig.app("web").idle().asleep().await;
        web.edit(json!({"otherServices": ["misspelt"]}));
        web.says("Ready", "ServiceNotFound", "misspelt").await;
        throughout(seconds(100), "its callers are held", || {
            web.published().len() == 2
        })
        .await;

        rig.network.set_resolvers(&[]);
        web.has_replicas(1).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_workload_stays_up_while_a_sleep_would_refuse_another_services_callers() {
    Rig::run(async |rig| {
        let labels = json!({"template": {"metadata": {"labels": {"app": "web"}}}});
        let selecting = |name: &str, port: &str| {
            let spec = json!({"selector": {"app": "web"}, "ports": [{"name": port, "port": 81}]});
            rig.app(name).service(spec).create_service();
        };
        selecting("admin", "admin");
        selecting("scraped", "metrics");
        let web = rig.app("web").idle().workload(labels).awake().await;
        web.says("Ready", "UnlistedService", "Service admin").await;
        throughout(seconds(200), "it stays up", || web.replicas() == 1).await;

        // Another workload's pod now answers them.
        let endpoint =
            json!({"addresses": ["10.2.9.9"], "targetRef": {"name": "other", "uid": "other"}});
        rig.api.put(
            "endpointslices",
            "admin",
            super::rig::kubernetes_slice("admin", vec![endpoint]),
        );
        web.sleeps().await;
    })
    .await;
}
