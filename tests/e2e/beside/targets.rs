//! The kinds of workload, and their autoscalers. KEDA and Argo Rollouts are present as CRDs only.

use elasti_tests::*;

const PAUSED: &str = "autoscaling.keda.sh/paused";
const PINNED: &str = "autoscaling.keda.sh/paused-replicas";

/// Plays the controller of an object that keeps its pods in the app's Deployment, through a wake
/// and a sleep.
async fn controlled_cycle(app: &App, kind: &str, field: &str) {
    let control = async {
        loop {
            let wanted = app.api.get(kind, &app.name).await["spec"][field]
                .as_i64()
                .unwrap();
            if wanted != app.replicas().await {
                app.scale(wanted as u32).await;
            }
            sleep(millis(200)).await;
        }
    };
    let cycle = async {
        app.sleeps().await;
        app.ask().await;
        app.sleeps().await;
    };
    tokio::select! {
        () = control => {}
        () = cycle => {}
    }
}

#[tokio::test]
async fn a_stateful_set_and_a_plural_kind_sleep_and_wake() {
    let lab = Lab::shared("kinds").await;
    let mut set = lab
        .app("set")
        .spec(json!({"scaleTargetRef": {"kind": "StatefulSet"}}));
    set.kind = "StatefulSet";
    let cycle = async |app: App| {
        let app = app.idle().awake().await;
        app.sleeps().await;
        app.ask().await;
    };
    tokio::join!(
        cycle(set),
        cycle(
            lab.app("plural")
                .spec(json!({"scaleTargetRef": {"kind": "deployments"}}))
        )
    );
}

#[tokio::test]
async fn a_rollout_with_a_workload_ref_and_a_changing_selector_sleeps_and_wakes() {
    let lab = Lab::shared("rollout").await;
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    lab.apply(
        "Rollout",
        "web",
        json!({"spec": {"replicas": 1, "workloadRef": reference}}),
    )
    .await;
    let revision = |hash| json!({"rollouts-pod-template-hash": hash});
    let app = lab
        .app("web")
        .pod(json!({"metadata": {"labels": revision("one")}}))
        .service(json!({"selector": revision("one")}));
    let app = app
        .idle()
        .spec(json!({"scaleTargetRef": {"apiVersion": "argoproj.io/v1alpha1", "kind": "rollouts"}}))
        .awake()
        .await;
    controlled_cycle(&app, "Rollout", "replicas").await;
    lab.patch(
        "Deployment",
        "web",
        json!({"spec": {"template": {"metadata": {"labels": revision("two")}}}}),
    )
    .await;
    lab.patch(
        "Service",
        "web",
        json!({"spec": {"selector": revision("two")}}),
    )
    .await;
    controlled_cycle(&app, "Rollout", "replicas").await;
}

#[tokio::test]
async fn any_kind_with_a_scale_subresource_works_once_its_crd_is_installed() {
    let lab = Lab::shared("widgets").await;
    let cluster = lab.within("");
    cluster
        .delete("CustomResourceDefinition", "widgets.example.com")
        .await;
    cluster
        .gone("CustomResourceDefinition", "widgets.example.com")
        .await;
    let app = lab
        .app("web")
        .idle()
        .spec(json!({"scaleTargetRef": {"apiVersion": "example.com/v1", "kind": "Widget"}}))
        .create(1)
        .await;
    assert!(
        app.says("Ready", "TargetNotFound")
            .await
            .contains("install its CRD")
    );
    let version = json!({"name": "v1", "served": true, "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        "subresources": {"scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}}});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]});
    cluster
        .apply(
            "CustomResourceDefinition",
            "widgets.example.com",
            json!({"spec": spec}),
        )
        .await;
    until("the kind", async || {
        lab.try_apply("Widget", "web", json!({"spec": {"size": 1}}))
            .await
            .is_ok()
    })
    .await;
    controlled_cycle(&app, "Widget", "size").await;

    let forbidden = lab
        .app("other")
        .spec(json!({"scaleTargetRef": {"kind": "ReplicaSet"}}))
        .create(0)
        .await;
    assert!(
        forbidden
            .says("Ready", "TargetForbidden")
            .await
            .contains("extraScaleTargets")
    );
}

async fn with_keda(lab: &Lab, name: &str, annotations: Value) -> App {
    lab.apply(
        "ScaledObject",
        name,
        json!({"metadata": {"annotations": annotations}, "spec": {"minReplicaCount": 1}}),
    )
    .await;
    lab.app(name)
        .idle()
        .spec(json!({"autoscaler": {"type": "keda", "name": name}}))
        .awake()
        .await
}

async fn annotations(app: &App) -> Value {
    app.api.get("ScaledObject", &app.name).await["metadata"]["annotations"].take()
}

#[tokio::test]
async fn keda_is_paused_then_pinned_and_resumed_for_a_wake_and_on_deletion() {
    let lab = Lab::shared("keda").await;
    let app = with_keda(&lab, "web", json!({PAUSED: "false"})).await;
    let mut versions = Box::pin(lab.watch("ScaledObject", "").await);
    let mut next = async || {
        futures_util::StreamExt::next(&mut versions).await.unwrap()["metadata"]["annotations"]
            .take()
    };
    assert_eq!(next().await[PAUSED], "false");
    let paused = next().await;
    assert!(
        paused[PAUSED] == "true" && paused[PINNED].is_null(),
        "{paused}"
    );
    assert_eq!(
        (next().await[PINNED].take(), app.replicas().await),
        (json!("0"), 0)
    );
    app.sleeps().await;
    app.ask().await;
    assert!(
        next().await.is_null(),
        "both annotations are deleted, and our marker"
    );

    app.sleeps().await;
    lab.delete("ElastiService", "web").await;
    lab.gone("ElastiService", "web").await;
    assert_eq!(
        (annotations(&app).await, app.replicas().await),
        (Value::Null, 1)
    );
}

#[tokio::test]
async fn an_hpa_rests_during_sleep_and_works_after_a_wake() {
    let lab = Lab::shared("hpa").await;
    let app = lab
        .app("web")
        .spec(json!({"autoscaler": {"type": "hpa", "name": "web"}}))
        .asleep()
        .await;
    let hpa =
        json!({"scaleTargetRef": app.spec["scaleTargetRef"], "minReplicas": 2, "maxReplicas": 3});
    lab.apply("HorizontalPodAutoscaler", "web", json!({"spec": hpa}))
        .await;
    until("the HPA to rest", async || {
        lab.get("HorizontalPodAutoscaler", "web")
            .await
            .to_string()
            .contains("ScalingDisabled")
    })
    .await;
    app.ask().await;
    app.has_replicas(2).await;
}
