//! Workloads that sleep by a patch: CronJobs, and kinds that have a sleep recipe.

use super::rig::{App, Rig, throughout, trigger, until};
use crate::Recipe;
use elasti_fake_api::seconds;
use serde_json::{Value, json};

const MARKER: &str = "elasti.truefoundry.com/suspended";

fn cron_job(rig: &Rig, suspend: bool) -> App {
    rig.api
        .put("cronjobs", "report", json!({"spec": {"suspend": suspend}}));
    let target = json!({"scaleTargetRef": {"apiVersion": "batch/v1", "kind": "cronjobs"}});
    let app = rig.app("report").without_service().idle().spec(target);
    app.create_elasti_service();
    app
}

/// Whether the CronJob is suspended, and whether it has our marker.
fn state(rig: &Rig) -> [bool; 2] {
    let object = rig.api.get("cronjobs", "report");
    [
        object["spec"]["suspend"] == true,
        object["metadata"]["annotations"][MARKER].is_string(),
    ]
}

fn patch(rig: &Rig, patch: Value) {
    rig.api.patch("cronjobs", "report", patch);
}

#[tokio::test(start_paused = true)]
async fn a_cron_job_is_suspended_and_what_it_needs_waits_for_its_running_job() {
    Rig::run(async |rig| {
        let report = cron_job(rig, false);
        report.edit(json!({"needs": [{"name": "db"}]}));
        let db = rig.app("db").following().awake().await;
        // The CronJob's status does not list it.
        let owner =
            json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": "report", "uid": "1"});
        rig.api.put(
            "jobs",
            "report-1",
            json!({"metadata": {"ownerReferences": [owner]}}),
        );
        report.reaches("Asleep").await;
        assert_eq!(state(rig), [true, true]);
        throughout(seconds(200), "the Job has its database", || db.is("Awake")).await;

        let complete = json!({"conditions": [{"type": "Complete", "status": "True"}]});
        rig.api
            .patch("jobs", "report-1", json!({"status": complete}));
        db.sleeps().await;
        report.edit(trigger("vector(1)"));
        report.reaches("Awake").await;
        assert_eq!((state(rig), db.replicas()), ([false, false], 1));

        report.edit(trigger("vector(0)"));
        report.reaches("Asleep").await;
        rig.api.delete("elastiservices", "report");
        until("it to be handed back", || state(rig) == [false, false]).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_resumed_cron_job_is_not_written_again_while_its_controller_starts_a_missed_run() {
    Rig::run(async |rig| {
        let report = cron_job(rig, false);
        let managers = || {
            rig.api.get("cronjobs", "report")["metadata"]["managedFields"]
                .as_array()
                .unwrap()
                .len()
        };
        let entries = ["helm", "elasti-operator"].map(|manager| json!({"manager": manager}));
        report.reaches("Asleep").await;
        report.edit(trigger("vector(1)"));
        until("it to be resumed", || state(rig) == [false, false]).await;
        patch(rig, json!({"metadata": {"managedFields": entries}}));
        throughout(seconds(1), "it is not written", || managers() == 2).await;
        until("our entry to go", || managers() == 1).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_cron_job_that_its_owner_has_suspended_stays_so() {
    Rig::run(async |rig| {
        let report = cron_job(rig, false);
        report.reaches("Asleep").await;
        patch(rig, json!({"spec": {"suspend": false}}));
        until("our marker to go", || state(rig) == [false, false]).await;

        patch(rig, json!({"spec": {"suspend": true}}));
        report.edit(trigger("vector(1)"));
        report.says("Asleep", "Suspended", "someone else").await;
        throughout(seconds(100), "it is left alone", || {
            state(rig) == [true, false]
        })
        .await;
        rig.api.delete("elastiservices", "report");
        until("it to go", || rig.api.list("elastiservices").is_empty()).await;
        assert_eq!(state(rig), [true, false]);
    })
    .await;
}

/// Installs a recipe, and makes an object of its kind. The Deployment `db` plays its pods.
pub(super) async fn add_database(rig: &mut Rig) {
    let recipe = json!([{
        "apiVersion": "example.com/v1", "kind": "Database", "resource": "databases", "podLabels": {"app": "$name"},
        "sleep": {"metadata": {"annotations": {"hibernate": "on"}}},
        "wake": {"metadata": {"annotations": {"hibernate": "off"}}},
    }]);
    rig.config.recipes = Recipe::parse_all(&recipe.to_string()).unwrap();
    rig.restart().await;
    rig.api
        .put("databases", "db", json!({"spec": {"instances": 1}}));
}

pub(super) fn database_target() -> Value {
    json!({"scaleTargetRef": {"apiVersion": "example.com/v1", "kind": "Database"}})
}

pub(super) fn hibernates(rig: &Rig, value: &str) -> bool {
    rig.api.get("databases", "db")["metadata"]["annotations"]["hibernate"] == value
}

#[tokio::test(start_paused = true)]
async fn a_wake_lets_an_operator_finish_its_stop_unless_that_is_stuck() {
    for is_stuck in [false, true] {
        Rig::run(async |rig| {
            add_database(rig).await;
            let db = rig.app("db").idle().spec(database_target());
            let db = db.spec(json!({"wake": {"timeout": "100s"}})).create(1);
            until("the sleep patch", || hibernates(rig, "on")).await;
            db.set_held(true);
            throughout(seconds(30), "it is left to stop", || hibernates(rig, "on")).await;
            if !is_stuck {
                db.scale(0);
            }
            let waited = until("the wake patch", || hibernates(rig, "off")).await;
            assert_eq!(waited > seconds(15), is_stuck, "{waited:?}");
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_recipe_patches_the_owner_and_the_workload_that_it_owns_gets_a_warning() {
    Rig::run(async |rig| {
        add_database(rig).await;
        let db = rig.app("db").awake().await;
        let owner = json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": "1", "controller": true});
        rig.api.patch("deployments", "db", json!({"metadata": {"ownerReferences": [owner]}}));
        db.says("Warning", "CheckSpec", "controlled by Database db").await;

        db.edit(trigger("vector(0)"));
        db.edit(database_target());
        until("the sleep patch", || hibernates(rig, "on")).await;
        assert_eq!(db.replicas(), 1, "scaling is left to its own operator");
        db.scale(0);
        db.sleeps().await;
        db.set_held(true);
        until("the wake patch", || hibernates(rig, "off")).await;
    })
    .await;
}
