//! It does not sleep when a wake could not bring it back, or would follow at once.

use super::rig::{Rig, throughout, until};
use elasti_fake_api::seconds;
use serde_json::json;

#[tokio::test(start_paused = true)]
async fn it_stays_awake_until_a_rollout_has_ended() {
    let cases = [
        (
            "deployments",
            "apps/v1",
            json!({"replicas": 2, "updatedReplicas": 1}),
        ),
        ("statefulsets", "apps/v1", json!({"replicas": 1})),
        (
            "rollouts",
            "argoproj.io/v1alpha1",
            json!({"stableRS": "old", "currentPodHash": "new"}),
        ),
    ];
    Rig::run(async |rig| {
        for (plural, version, status) in cases {
            let reference = json!({"kind": plural, "apiVersion": version});
            let app = rig.app(plural).kind(plural, reference).idle().awake().await;
            rig.api.patch(plural, plural, json!({"status": status}));
            app.says("Asleep", "RolloutUnfinished", "").await;
            throughout(seconds(200), "it stays awake", || app.replicas() == 1).await;

            rig.api.patch(plural, plural, json!({"status": null}));
            app.sleeps().await;
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_start_may_finish_and_a_failed_one_stays_named_until_one_succeeds() {
    Rig::run(async |rig| {
        let spec = json!({"cooldownPeriod": 6, "wake": {"timeout": "2m"}});
        let app = rig.app("web").idle().spec(spec).asleep().await;
        app.stick_pods(json!({"phase": "Pending"}));
        app.set_held(true);
        app.reaches("Waking").await;
        app.set_held(false);
        throughout(seconds(110), "the pod may start", || app.replicas() == 1).await;

        app.sleeps().await;
        rig.restart().await;
        app.says("Ready", "WakeFailed", "its last start gave no ready pod")
            .await;
        app.stick_pods(json!(null));
        app.call().await;
        app.says("Ready", "Managed", "").await;
        assert!(app.status()["failedStart"].is_null());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_ends_each_sleep_at_once_is_named_and_backed_off_from() {
    Rig::run(async |rig| {
        let app = rig.app("web").idle().awake().await;
        for _ in 0..3 {
            app.sleeps().await;
            app.call().await;
        }
        app.says("Ready", "WakeLoop", "spec.probeResponse").await;
        throughout(seconds(600), "the sleep is put off", || app.replicas() == 1).await;
        until("the next sleep", || app.replicas() == 0).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_waits_for_a_node_or_has_restarted_once_fails_only_at_the_timeout() {
    let unscheduled =
        json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "no node"}]});
    let restarted = json!({"containerStatuses": [{"name": "app", "restartCount": 1, "state": {"running": {}}}]});
    Rig::run(async |rig| {
        for (name, status, cause) in [
            ("node", unscheduled, "is waiting for a node: no node"),
            ("loading", restarted, ""),
        ] {
            let spec = json!({"wake": {"timeout": "2m"}});
            let app = rig.app(name).idle().spec(spec).asleep().await;
            app.stick_pods(status);
            app.set_held(true);
            app.says("Asleep", "Request", cause).await;
            throughout(seconds(100), "nothing needs fixing", || {
                app.status()["conditions"][0]["reason"] == "Managed"
            })
            .await;
            app.says("Ready", "WakeFailed", cause).await;
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_status_shows_no_idle_reading_from_before_a_wake() {
    Rig::run(async |rig| {
        let app = rig
            .app("web")
            .idle()
            .spec(json!({"cooldownPeriod": 600}))
            .asleep()
            .await;
        let reading = || app.status()["triggers"][0].take();
        until("a reading", || reading()["verdict"] == "Idle").await;
        let before = reading();

        app.call().await;
        assert_eq!(reading()["message"], "it has not been read since the wake");
        until("a new reading", || reading() == before).await;
    })
    .await;
}
