//! Going to sleep and waking.

use super::rig::{Rig, throughout, trigger, until};
use elasti_fake_api::{Verb, millis, seconds};
use serde_json::json;
use tokio::time::sleep;

#[tokio::test(start_paused = true)]
async fn an_idle_workload_sleeps_and_a_caller_wakes_it() {
    Rig::run(async |rig| {
        let app = rig
            .app("web")
            .idle()
            .spec(json!({"minTargetReplicas": 2}))
            .awake()
            .await;
        let until_published = until("our slice", || !app.slices().is_empty()).await;
        let until_scaled = until("the scale-down", || app.replicas() == 0).await;
        assert_eq!(
            [until_published, until_scaled].map(|time| time.as_secs_f64().round()),
            [60.0, 5.0]
        );
        assert_eq!(app.published(), ["10.1.0.0", "10.1.0.1"]);

        sleep(seconds(100)).await;
        app.call().await;
        app.goes_direct().await;
        let versions = rig.api.versions("elastiservices", "web");
        let mut phases: Vec<_> = versions
            .iter()
            .filter_map(|version| version["status"]["phase"].as_str())
            .collect();
        phases.dedup();
        assert_eq!(phases, ["Awake", "Settling", "Asleep", "Waking", "Awake"]);
        assert_eq!(app.status()["asleepSeconds"], 100);
        assert_eq!(
            app.events("SuccessToScale"),
            [
                "scaled Deployment web from 1 to 2 (BelowMinimum)",
                "scaled Deployment web from 2 to 0 (Idle)",
                "scaled Deployment web from 0 to 2 (Request)",
            ]
        );

        let metrics = rig.metrics();
        for series in [
            r#"elasti_saved_cpu_core_seconds_total{crd_name="shop/web"} 100"#,
            r#"elasti_operator_mode{crd_name="shop/web"} 0"#,
            r#"{service_name="web",namespace="shop",target="Deployment-web",error="success"} 2"#,
        ] {
            assert!(metrics.contains(series), "{series} is not in {metrics}");
        }
        rig.api.delete("elastiservices", "web");
        until("its series to go", || rig.metrics().is_empty()).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn neither_polls_nor_a_restart_write_anything() {
    Rig::run(async |rig| {
        rig.app("asleep").idle().asleep().await;
        rig.app("busy").spec(trigger("vector(1)")).awake().await;
        sleep(seconds(60)).await;
        rig.take_writes();
        let queries = rig.network.queries.borrow().len();

        sleep(seconds(400)).await;
        rig.restart().await;
        sleep(seconds(60)).await;
        // A new leader records its token, and that is all.
        assert_eq!(rig.take_writes(), ["Patch leases"]);
        assert!(rig.network.queries.borrow().len() > queries + 30);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_wake_records_the_probes_early_and_lists_the_pods_a_few_times() {
    Rig::run(async |rig| {
        let app = rig.app("web").asleep().await;
        app.set_held(true);
        sleep(millis(200)).await;
        assert_eq!(app.status()["wake"]["pods"][0]["probes"][0]["port"], 8080);

        app.reaches("Awake").await;
        assert_eq!(
            rig.api.count(Verb::List, "pods"),
            4,
            "in a wake of ten seconds"
        );
        assert!(app.status()["wake"].is_null());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn scaling_by_hand_switches_the_mode_but_never_strands_a_caller() {
    Rig::run(async |rig| {
        let app = rig.app("web").create(1);
        app.says("Asleep", "NoReadyPod", "").await;
        app.scale(0);
        app.sleeps().await;

        app.set_held(true);
        app.has_replicas(1).await;
        app.scale(0);
        app.has_replicas(1).await;
        app.call().await;
        app.goes_direct().await;

        app.scale(0);
        app.sleeps().await;
        app.scale(3);
        app.says("Asleep", "ScaledUp", "").await;
        app.goes_direct().await;
        assert_eq!(app.replicas(), 3, "a wake never lowers replicas");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn without_triggers_it_only_wakes_unless_someone_asks_for_sleep() {
    Rig::run(async |rig| {
        let app = rig.app("web").asleep().await;
        app.call().await;
        app.says("Asleep", "NoTriggers", "").await;
        throughout(seconds(300), "it stays awake", || app.is("Awake")).await;

        let asked = json!({elasti_crds::SLEEP_ASKED: rig.wall_clock().to_string()});
        rig.api.patch(
            "elastiservices",
            "web",
            json!({"metadata": {"annotations": asked}}),
        );
        app.sleeps().await;
        app.call().await;
        throughout(seconds(60), "the request is spent", || app.replicas() == 1).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_failing_wake_names_its_cause_once_and_goes_back_to_sleep() {
    let waiting = |reason, restarts| {
        let state = json!({"waiting": {"reason": reason, "message": "the details"}});
        json!({"containerStatuses": [{"name": "app", "restartCount": restarts, "state": state}]})
    };
    Rig::run(async |rig| {
        for (name, status, words) in [
            (
                "image",
                waiting("ErrImagePull", 0),
                "is in ErrImagePull: the details",
            ),
            ("crash", waiting("ContainerCreating", 1), "CrashLoopBackOff"),
        ] {
            let app = rig.app(name).idle().asleep().await;
            app.stick_pods(status);
            app.scale(1);
            app.says("Ready", "WakeFailed", words).await;
            app.sleeps().await;
            assert_eq!(app.events("WakeFailed").len(), 1);
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_fight_over_replicas_is_named_and_backed_off_from() {
    Rig::run(async |rig| {
        let app = rig.app("web").idle().awake().await;
        for _ in 0..3 {
            app.sleeps().await;
            app.scale(1);
        }
        app.says("Ready", "ScaleFight", "ignoreDifferences").await;
        throughout(seconds(600), "it stays awake", || app.replicas() == 1).await;
        app.sleeps().await;
    })
    .await;
}
