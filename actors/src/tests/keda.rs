//! KEDA, and the paused ScaledObjects that KubeElasti leaves behind.

use super::rig::{App, Rig, throughout, until};
use elasti_crds::{FINALIZER, names::private_service};
use elasti_fake_api::{Outcome, Verb, seconds};
use elasti_watch::ScaledObject;
use serde_json::{Value, json};

const PAUSED: &str = ScaledObject::PAUSED;
const PINNED: &str = ScaledObject::PAUSED_REPLICAS;
const OURS: &str = ScaledObject::PAUSED_BY_US;

fn with_keda(rig: &Rig, name: &str, annotations: Value) -> App {
    rig.api.put(
        "scaledobjects",
        name,
        json!({"metadata": {"annotations": annotations}, "spec": {"minReplicaCount": 1}}),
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
async fn keda_with_a_minimum_of_zero_is_named_and_stays_paused_until_the_caller_is_served() {
    Rig::run(async |rig| {
        let app = with_keda(rig, "web", json!({}));
        rig.api.patch(
            "scaledobjects",
            "web",
            json!({"spec": {"minReplicaCount": null}}),
        );
        let app = app.awake().await;
        app.says(
            "Ready",
            "AutoscalerMinimumTooLow",
            "ScaledObject web has minReplicaCount 0",
        )
        .await;
        app.sleeps().await;

        app.set_session(Some(seconds(0)));
        app.call().await;
        throughout(seconds(30), "KEDA is paused, and not pinned", || {
            annotations(rig, "web") == json!({PAUSED: "true", OURS: "true"})
        })
        .await;
        app.set_session(None);
        until("KEDA to run", || annotations(rig, "web") == json!({})).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_deletion_while_either_keda_write_is_in_flight_leaves_no_pause() {
    Rig::run(async |rig| {
        let _slow = rig
            .api
            .intercept(Verb::Patch, "scaledobjects", Outcome::Delay(seconds(3)));
        for (name, writes) in [("pausing", 1), ("pinning", 2)] {
            let app = with_keda(rig, name, json!({})).awake().await;
            rig.api.take_calls();
            until("the write to be sent", || {
                rig.api.count(Verb::Patch, "scaledobjects") == writes
            })
            .await;
            rig.api.delete("elastiservices", name);
            until("it to go", || rig.api.get("elastiservices", name).is_null()).await;
            throughout(seconds(10), "it is handed back", || {
                annotations(rig, name) == json!({}) && app.replicas() == 1
            })
            .await;
        }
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
