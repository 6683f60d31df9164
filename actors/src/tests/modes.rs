//! DryRun, Paused and Down, and a forced sleep.

use super::rig::{Rig, throughout, trigger, until};
use elasti_fake_api::seconds;
use serde_json::{Value, json};
use tokio::time::sleep;

#[tokio::test(start_paused = true)]
async fn a_dry_run_writes_only_its_status_and_adds_up_what_it_would_have_saved() {
    Rig::run(async |rig| {
        let web = rig
            .app("web")
            .idle()
            .spec(json!({"mode": "DryRun"}))
            .awake()
            .await;
        web.says("Asleep", "WouldSleep", "DryRun").await;
        assert!(
            rig.metrics()
                .contains("elasti_would_sleep{crd_name=\"shop/web\"} 1")
        );
        sleep(seconds(49)).await;
        rig.restart().await;
        sleep(seconds(50)).await;
        web.edit(trigger("vector(1)"));
        web.says("Asleep", "TriggerBusy", "").await;
        let saved = web.status()["dryRun"].take();
        let slept = saved["seconds"].as_i64().unwrap();
        assert!((99..=102).contains(&slept), "{saved}");
        assert_eq!(saved["resourceSeconds"]["millicores"], 500 * slept);
        until("both Events", || {
            web.events("WouldSleep").len() + web.events("WouldWake").len() == 2
        })
        .await;

        web.scale(0);
        web.says("Asleep", "Suspended", "").await;
        web.edit(json!({"mode": "Paused"}));
        web.says("Asleep", "Paused", "").await;
        let mut writes = rig.take_writes();
        writes.retain(|write| {
            !["elastiservices/status", "leases", "events"]
                .iter()
                .any(|own| write.ends_with(own))
        });
        assert_eq!(writes, [""; 0]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_sleeping_workload_is_handed_back_before_a_dry_run_and_sleeps_again_after_it() {
    Rig::run(async |rig| {
        let web = rig.app("web").idle().asleep().await;
        web.edit(json!({"mode": "DryRun"}));
        web.says("Asleep", "WouldSleep", "").await;
        assert!(web.replicas() == 1 && web.slices().is_empty());
        assert_eq!(
            rig.api.get("elastiservices", "web")["metadata"]["finalizers"],
            json!([])
        );
        web.edit(json!({"mode": null}));
        web.sleeps().await;
        assert!(web.status()["dryRun"].is_null());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_pause_wakes_it_once_with_what_it_needs_and_then_leaves_it_alone() {
    Rig::run(async |rig| {
        let db = rig.app("db").following().asleep().await;
        let web = rig.app("web").idle().needing(&["db"]).asleep().await;
        web.annotate("mode", "paused");
        web.says("Asleep", "Paused", "elasti resume").await;
        web.says("Ready", "Managed", "").await;
        assert!(web.has_ready_pod() && web.slices().is_empty());
        for count in [3, 0] {
            web.scale(count);
            rig.restart().await;
            throughout(seconds(200), "it is left alone", || {
                web.replicas() == count && db.replicas() == 1
            })
            .await;
        }

        web.annotate("mode", "off");
        web.says("Warning", "CheckSpec", "is ignored").await;
        db.sleeps().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn down_keeps_it_at_zero_whoever_wants_it_and_the_next_caller_after_that_wakes_it() {
    Rig::run(async |rig| {
        let restoring = json!({"wake": {"restoreReplicas": true}});
        let db = rig
            .app("db")
            .spec(trigger("vector(1)"))
            .spec(restoring)
            .awake()
            .await;
        db.scale(3);
        let web = rig
            .app("web")
            .spec(trigger("vector(1)"))
            .needing(&["db"])
            .awake()
            .await;
        db.set_held(true);
        db.annotate("mode", "Down");
        assert!(until("zero", || db.replicas() == 0).await < seconds(10));
        web.says("Ready", "DependencyNotReady", "(Down)").await;
        db.scale(1);
        db.sleeps().await;
        rig.restart().await;
        throughout(seconds(200), "it is down", || {
            db.replicas() == 0 && !db.published().is_empty()
        })
        .await;

        db.annotate("mode", Value::Null);
        db.has_replicas(3).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_forced_sleep_outlasts_its_busy_trigger_and_a_restart_but_not_a_caller() {
    Rig::run(async |rig| {
        let web = rig.app("web").spec(trigger("vector(1)")).awake().await;
        let now = rig.wall_clock().to_string();
        web.annotate("sleep-asked", &*now);
        throughout(seconds(30), "asking is not enough", || web.is("Awake")).await;
        web.annotate("sleep-forced", now);
        web.sleeps().await;
        web.annotate("sleep-asked", Value::Null);
        web.says("Asleep", "SleepForced", "").await;
        rig.restart().await;
        throughout(seconds(200), "it sleeps", || web.replicas() == 0).await;
        web.call().await;
        throughout(seconds(200), "its trigger counts again", || {
            web.replicas() == 1
        })
        .await;
    })
    .await;
}
