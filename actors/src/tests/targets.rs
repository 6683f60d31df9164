//! The kinds of workload, KEDA, and what KubeElasti leaves behind.

use super::rig::{App, Rig, throughout, until};
use elasti_crds::{FINALIZER, names::private_service};
use elasti_fake_api::{Outcome, Verb, seconds};
use elasti_watch::ScaledObject;
use serde_json::{Value, json};

const PAUSED: &str = ScaledObject::PAUSED;
const PINNED: &str = ScaledObject::PAUSED_REPLICAS;
const OURS: &str = ScaledObject::PAUSED_BY_US;

#[tokio::test(start_paused = true)]
async fn each_built_in_kind_sleeps_and_wakes_however_it_is_spelled() {
    Rig::run(async |rig| {
        for (plural, reference) in [
            ("statefulsets", json!({"kind": "StatefulSet"})),
            ("deployments", json!({"kind": " DEPLOYMENTS"})),
            (
                "rollouts",
                json!({"apiVersion": "apps/v1", "kind": "rollouts"}),
            ),
        ] {
            let app = rig.app(plural).kind(plural, reference).idle().awake().await;
            app.sleeps().await;
            app.call().await;
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_custom_kind_works_through_its_scale_subresource_once_it_is_installed() {
    Rig::run(async |rig| {
        let reference = json!({"apiVersion": "example.com/v1", "kind": "Widget"});
        let app = rig.app("web").kind("widgets", reference).idle().create(3);
        app.says("Ready", "TargetNotFound", "install its CRD").await;
        rig.api.define_kind("Widget", "widgets", "size");
        app.sleeps().await;
        app.call().await;
        assert_eq!(
            app.events("SuccessToScale")[0],
            "scaled Widget web from 3 to 0 (Idle)"
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_kind_is_watched_once_and_only_while_it_is_needed() {
    Rig::run(async |rig| {
        let refusal = rig
            .api
            .intercept(Verb::List, "deployments", Outcome::Refuse(403));
        let first = rig.app("first").create(0);
        first
            .says("Ready", "TargetForbidden", "extraScaleTargets")
            .await;
        rig.api.take_calls();
        drop(refusal);
        first.sleeps().await;
        rig.app("second").asleep().await;
        assert_eq!(rig.api.count(Verb::List, "deployments"), 1);

        rig.api.delete("elastiservices", "first");
        rig.api.delete("elastiservices", "second");
        until("them to go", || rig.api.list("elastiservices").is_empty()).await;
        rig.api.take_calls();
        throughout(seconds(200), "the watch has ended", || {
            rig.api.count(Verb::Watch, "deployments") == 0
        })
        .await;
    })
    .await;
}

fn with_keda(rig: &Rig, name: &str, annotations: Value) -> App {
    rig.api.put(
        "scaledobjects",
        name,
        json!({"metadata": {"annotations": annotations}}),
    );
    rig.app(name)
        .idle()
        .spec(json!({"autoscaler": {"type": "keda", "name": name}}))
}

fn annotations(rig: &Rig, name: &str) -> Value {
    rig.api.get("scaledobjects", name)["metadata"]["annotations"].take()
}

#[tokio::test(start_paused = true)]
async fn keda_is_paused_then_pinned_and_is_resumed_for_a_wake_and_on_deletion() {
    Rig::run(async |rig| {
        let app = with_keda(rig, "web", json!({PAUSED: "false"}))
            .awake()
            .await;
        let refusal = rig
            .api
            .intercept(Verb::Patch, "scaledobjects", Outcome::Refuse(500));
        app.says("Ready", "WriteFailed", "cannot annotate the ScaledObject")
            .await;
        throughout(seconds(30), "it is not scaled down under KEDA", || {
            app.replicas() == 1
        })
        .await;
        drop(refusal);

        app.sleeps().await;
        app.call().await;
        let versions = rig.api.versions("scaledobjects", "web");
        assert_eq!(
            Vec::from_iter(
                versions[1..]
                    .iter()
                    .map(|version| &version["metadata"]["annotations"])
            ),
            [
                &json!({PAUSED: "true", OURS: "true"}),
                &json!({PAUSED: "true", OURS: "true", PINNED: "0"}),
                &json!({})
            ]
        );

        app.sleeps().await;
        rig.api.delete("elastiservices", "web");
        until("it to go", || {
            rig.api.get("elastiservices", "web").is_null()
        })
        .await;
        assert_eq!((annotations(rig, "web"), app.replicas()), (json!({}), 1));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_users_own_pause_of_keda_is_never_undone() {
    Rig::run(async |rig| {
        let paused = with_keda(rig, "paused", json!({PAUSED: "true"}))
            .awake()
            .await;
        let pinned = with_keda(rig, "pinned", json!({PAUSED: "true", PINNED: "0"}))
            .awake()
            .await;
        pinned
            .says("Ready", "KedaNotPausable", "paused-replicas")
            .await;
        paused.sleeps().await;
        paused.call().await;
        assert_eq!(annotations(rig, "paused"), json!({PAUSED: "true"}));
        assert_eq!(
            (annotations(rig, "pinned"), pinned.replicas()),
            (json!({PAUSED: "true", PINNED: "0"}), 1)
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn what_kubeelasti_left_asleep_is_taken_over_without_a_wake_or_a_gap() {
    const THEIR_SLICE: &str = "elasti-httpbin-endpointslice-to-resolver-abbea20e59";
    Rig::run(async |rig| {
        rig.stop().await;
        let app = with_keda(rig, "httpbin", json!({PAUSED: "true", PINNED: "0"})).create(0);
        let status = json!({"mode": "proxy", "lastScaledUpTime": "2026-01-01T08:00:00.123456789Z"});
        rig.api.patch(
            "elastiservices",
            "httpbin",
            json!({"metadata": {"finalizers": [FINALIZER]}, "status": status}),
        );
        let uid = rig.api.get("elastiservices", "httpbin")["metadata"]["uid"].take();
        let owner =
            json!({"apiVersion": "", "kind": "ElastiService", "name": "httpbin", "uid": uid});
        rig.api.put(
            "services",
            &private_service("httpbin"),
            json!({"metadata": {"ownerReferences": [owner]}}),
        );
        rig.api.put(
            "endpointslices",
            THEIR_SLICE,
            json!({"metadata": {"labels": {"kubernetes.io/service-name": "httpbin"}}}),
        );

        rig.restart().await;
        app.sleeps().await;
        let overlap = until("their slice to go", || {
            rig.api.get("endpointslices", THEIR_SLICE).is_null()
        })
        .await;
        assert!(overlap >= seconds(4), "ours had only {overlap:?} to settle");
        until("their private Service to go", || {
            rig.api.list("services").len() == 1
        })
        .await;
        assert_eq!(rig.api.count(Verb::Patch, "deployments/scale"), 0);
        assert_eq!(annotations(rig, "httpbin")[OURS], "true");
        assert_eq!(app.status()["lastScaledUpTime"], "2026-01-01T08:00:00Z");

        app.call().await;
        assert_eq!(annotations(rig, "httpbin"), json!({}));
    })
    .await;
}
