//! Headless Services, and their stand-ins.

use super::rig::{App, Rig, throughout, until};
use elasti_fake_api::{Outcome, Verb, seconds};
use serde_json::{Value, json};

fn headless(app: App) -> App {
    let ports = json!([{"name": "http", "port": 80, "targetPort": 8080}]);
    app.service(json!({"clusterIP": "None", "clusterIPs": ["None"], "ports": ports}))
}

/// A StatefulSet of three, at zero.
async fn stateful_set(rig: &Rig) -> App {
    let app = headless(rig.app("db")).kind("statefulsets", json!({"kind": "StatefulSet"}));
    let app = app.workload(json!({"serviceName": "db"}));
    let app = app.spec(json!({"minTargetReplicas": 3})).asleep().await;
    until("every name", || names_in_dns(&app).len() == 3).await;
    app
}

fn names_in_dns(app: &App) -> Vec<Value> {
    let slices = app.slices();
    let endpoints = slices
        .iter()
        .flat_map(|slice| slice["endpoints"].as_array().unwrap());
    endpoints
        .map(|endpoint| endpoint["hostname"].clone())
        .collect()
}

fn stand_ins(rig: &Rig) -> Vec<Value> {
    let services = rig.api.list("services").into_iter();
    let ours = services.filter(|service| service["metadata"]["ownerReferences"].is_array());
    ours.map(|service| Value::clone(&service)).collect()
}

#[tokio::test(start_paused = true)]
async fn each_pods_name_leads_to_its_own_stand_in_until_that_pod_is_ready() {
    Rig::run(async |rig| {
        let db = stateful_set(rig).await;
        let second = stand_ins(rig).remove(1);
        assert_eq!(
            second["spec"]["selector"]["statefulset.kubernetes.io/pod-name"],
            "db-1"
        );
        assert_eq!(second["spec"]["ports"][0]["port"], 8080);
        assert_eq!(db.published()[1], second["spec"]["clusterIPs"][0]);
        db.says("Warning", "CheckSpec", "preStop sleep of 30 s")
            .await;

        db.call().await;
        until("the first name to go", || {
            names_in_dns(&db) == ["db-1", "db-2"]
        })
        .await;
        let is_waking = || db.is("Waking") && names_in_dns(&db).contains(&json!("db-2"));
        throughout(seconds(15), "callers of the last pod are held", is_waking).await;
        db.reaches("Awake").await;
        db.goes_direct().await;
        assert_eq!(
            stand_ins(rig).len(),
            3,
            "cached answers still lead to the pods"
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn it_is_not_scaled_down_before_dns_has_its_stand_in() {
    Rig::run(async |rig| {
        let refusal = rig
            .api
            .intercept(Verb::Create, "services", Outcome::Refuse(403));
        let web = headless(rig.app("web")).idle().awake().await;
        web.says("Ready", "WriteFailed", "stand-in").await;
        throughout(seconds(200), "it stays awake", || web.replicas() == 1).await;
        drop(refusal);

        until("its stand-in to be in DNS", || {
            names_in_dns(&web) == [Value::Null]
        })
        .await;
        assert_eq!(web.replicas(), 1);
        assert!(until("the scale-down", || web.replicas() == 0).await >= seconds(4));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn stand_ins_follow_the_replicas_and_go_only_once_caches_have_forgotten_them() {
    Rig::run(async |rig| {
        let db = stateful_set(rig).await;
        db.edit(json!({"minTargetReplicas": 2}));
        until("the third to go", || stand_ins(rig).len() == 2).await;
        rig.restart().await;
        assert_eq!(names_in_dns(&db), ["db-0", "db-1"]);

        rig.api.delete("elastiservices", "db");
        db.goes_direct().await;
        throughout(seconds(25), "they stay", || stand_ins(rig).len() == 2).await;
        until("it to go", || rig.api.list("elastiservices").is_empty()).await;
        assert_eq!((stand_ins(rig).len(), db.replicas()), (0, 2));
        let slices = rig.api.list("endpointslices");
        assert!(
            slices
                .iter()
                .all(|slice| slice["metadata"]["name"] == "db-pods")
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn too_many_named_pods_keep_it_awake() {
    Rig::run(async |rig| {
        let db = stateful_set(rig).await;
        db.edit(json!({"minTargetReplicas": 65}));
        db.says("Ready", "UnsupportedService", "over 64 stand-ins")
            .await;
        db.has_replicas(65).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_stand_in_from_a_backup_is_taken_over() {
    Rig::run(async |rig| {
        let db = stateful_set(rig).await;
        let name = stand_ins(rig)[1]["metadata"]["name"].take();
        rig.api.patch(
            "services",
            name.as_str().unwrap(),
            json!({"metadata": {"ownerReferences": null}}),
        );
        until("it to be ours again", || stand_ins(rig).len() == 3).await;
        db.says("Ready", "Managed", "").await;
    })
    .await;
}
