//! A group beside the others who write its workloads: people, KEDA, Helm and restores.

use super::{
    groups::{application, replicas},
    rig::{Group, Rig, throughout, until},
};
use crate::Recipe;
use elasti_fake_api::seconds;
use serde_json::{Value, json};
use tokio::time::sleep;

const MARKER: &str = "elasti.truefoundry.com/suspended";

/// An object as a backup keeps it.
pub(super) fn backed_up(mut object: Value) -> Value {
    let lost = json!({"status": null, "metadata": {"uid": null, "resourceVersion": null, "ownerReferences": null}});
    json_patch::merge(&mut object, &lost);
    object
}

#[tokio::test(start_paused = true)]
async fn a_sleeping_namespace_is_restored_in_any_order() {
    for order in [
        [
            "elastigroups",
            "elastiservices",
            "services",
            "deployments",
            "statefulsets",
        ],
        [
            "deployments",
            "statefulsets",
            "services",
            "elastigroups",
            "elastiservices",
        ],
        [
            "elastiservices",
            "deployments",
            "services",
            "statefulsets",
            "elastigroups",
        ],
    ] {
        let mut backup = Vec::new();
        Rig::run(async |rig| {
            application(rig);
            Group::create(&rig.api, "all", json!({}))
                .reaches("Asleep")
                .await;
            backup = Vec::from(order.map(|plural| (plural, rig.api.list(plural))));
        })
        .await;

        Rig::run(async |rig| {
            for (plural, objects) in backup {
                for object in objects {
                    rig.api.put(
                        plural,
                        object["metadata"]["name"].as_str().unwrap(),
                        backed_up(Value::clone(&object)),
                    );
                }
                sleep(seconds(40)).await;
            }
            let group = Group::named(&rig.api, "all");
            group.reaches("Asleep").await;
            rig.network
                .conditions
                .send_modify(|conditions| conditions.held.extend(["web.deployment".into()]));
            let count = |plural, name| rig.api.get(plural, name)["spec"]["replicas"].take();
            until(&format!("all of it, after {order:?}"), || {
                count("statefulsets", "db") == 2
                    && ["web", "worker", "api"]
                        .iter()
                        .all(|name| count("deployments", name) == 1)
            })
            .await;
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_sleeping_workload_that_is_replaced_by_its_copy_wakes_with_its_replicas() {
    Rig::run(async |rig| {
        let apps = application(rig);
        let spec = json!({"wake": {"restoreReplicas": true}});
        let lone = rig.app("lone").idle().spec(spec).create(3);
        rig.api.patch(
            "deployments",
            "lone",
            json!({"metadata": {"labels": {"elasti.truefoundry.com/exclude": "true"}}}),
        );
        let group = Group::create(&rig.api, "all", json!({}));
        group.reaches("Asleep").await;
        lone.sleeps().await;

        for (plural, name) in [("statefulsets", "db"), ("deployments", "lone")] {
            let copy = backed_up(rig.api.get(plural, name));
            rig.api.delete(plural, name);
            sleep(seconds(100)).await;
            rig.api.put(plural, name, copy);
        }
        sleep(seconds(5)).await;
        group.reaches("Asleep").await;
        tokio::join!(apps[0].call(), lone.call());
        assert_eq!((replicas(&apps), lone.replicas()), ([1, 1, 1, 2], 3));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_zero_just_after_a_wake_is_undone_but_a_later_one_stays_and_its_clone_gets_its_service() {
    Rig::run(async |rig| {
        let apps = application(rig);
        let group = Group::create(&rig.api, "all", json!({"cooldownPeriod": "5m"}));
        sleep(seconds(300)).await;
        group.reaches("Asleep").await;
        apps[0].call().await;
        group.reaches("Awake").await;

        // Just after the wake, this is a sync that has applied the count that it read earlier.
        sleep(seconds(20)).await;
        apps[3].scale(0);
        until("the wake to be repeated", || apps[3].replicas() == 2).await;

        sleep(seconds(45)).await;
        apps[2].scale(0);
        let clone = rig.app("clone").without_service().deployed();
        rig.api.patch(
            "deployments",
            "clone",
            json!({"spec": {"template": {"metadata": {"labels": {"app": "api"}}}}}),
        );
        group.leaves_out("api", "scaled it to zero").await;
        until("the Service to move", || {
            clone.stored_spec()["service"] == "api"
        })
        .await;
        rig.restart().await;
        throughout(seconds(200), "it is left alone", || apps[2].replicas() == 0).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn kedas_zero_is_left_alone_and_keda_rests_while_the_group_does() {
    Rig::run(async |rig| {
        let apps = application(rig);
        rig.api.put(
            "scaledobjects",
            "jobs",
            json!({"spec": {"scaleTargetRef": {"name": "worker"}}}),
        );
        let api = rig.api.clone();
        let is_paused = || {
            let annotations = api.get("scaledobjects", "jobs")["metadata"]["annotations"].take();
            annotations["autoscaling.keda.sh/paused"].is_string()
        };
        let group = Group::create(&rig.api, "all", json!({}));
        until("KEDA to run", || apps[1].is("Awake") && !is_paused()).await;
        apps[1].scale(0);
        throughout(seconds(30), "KEDA has its way", || {
            replicas(&apps) == [1, 0, 1, 2] && !is_paused()
        })
        .await;

        group.reaches("Asleep").await;
        assert!(is_paused());
        rig.restart().await;
        apps[0].call().await;
        throughout(seconds(30), "KEDA decides", || {
            replicas(&apps) == [1, 0, 1, 2] && !is_paused()
        })
        .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_zero_just_after_a_wake_is_undone_by_the_next_leader_too() {
    Rig::run(async |rig| {
        let apps = application(rig);
        let group = Group::create(&rig.api, "all", json!({"cooldownPeriod": "5m"}));
        sleep(seconds(300)).await;
        group.reaches("Asleep").await;
        apps[0].call().await;
        group.reaches("Awake").await;

        rig.restart().await;
        sleep(seconds(20)).await;
        apps[3].scale(0);
        until("the wake to be repeated", || apps[3].replicas() == 2).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_cron_jobs_switch_is_given_up_and_a_suspension_that_its_owner_applies_stays() {
    Rig::run(async |rig| {
        let web = rig.app("web").deployed();
        for name in ["applied", "copied"] {
            rig.api.put("cronjobs", name, json!({"spec": {}}));
        }
        let group = Group::create(&rig.api, "all", json!({}));
        group.reaches("Asleep").await;

        let entry = |manager, annotations: Value| {
            let fields =
                json!({"f:spec": {"f:suspend": {}}, "f:metadata": {"f:annotations": annotations}});
            json!({"manager": manager, "fieldsV1": fields})
        };
        let marker = json!({format!("f:{MARKER}"): {}});
        for (name, other) in [
            ("applied", entry("helm", json!({}))),
            ("copied", entry("velero", marker.clone())),
        ] {
            let entries = json!([entry("elasti-operator", marker.clone()), other]);
            rig.api.patch(
                "cronjobs",
                name,
                json!({"metadata": {"managedFields": entries}}),
            );
        }
        let cron_job = |name| rig.api.get("cronjobs", name);
        until("our entry to go", || {
            cron_job("copied")["metadata"]["managedFields"][0]["manager"] == "velero"
        })
        .await;
        group.leaves_out("applied", "suspended it").await;
        web.call().await;
        assert_eq!(
            ["applied", "copied"].map(|name| cron_job(name)["spec"]["suspend"].take()),
            [true, false]
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_deploy_has_time_to_reach_a_cron_job_before_that_is_resumed() {
    Rig::run(async |rig| {
        let (web, worker) = (
            rig.app("web").deployed(),
            rig.app("worker").without_service().deployed(),
        );
        rig.api.put("cronjobs", "report", json!({"spec": {}}));
        Group::create(&rig.api, "all", json!({}))
            .reaches("Asleep")
            .await;

        worker.scale(1);
        web.has_replicas(1).await;
        let is_suspended = || rig.api.get("cronjobs", "report")["spec"]["suspend"] == true;
        throughout(seconds(4), "it is not written", is_suspended).await;
        until("it to be resumed", || !is_suspended()).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_recipe_with_no_wake_puts_back_what_the_sleep_replaced_and_nothing_else() {
    Rig::run(async |rig| {
        let recipe = json!([{
            "apiVersion": "example.com/v1", "kind": "Database", "resource": "databases",
            "podLabels": {"app": "$name"}, "sleep": {"spec": {"instances": 0}},
        }]);
        rig.config.recipes = Recipe::parse_all(&recipe.to_string()).unwrap();
        rig.restart().await;
        let (web, pods) = (rig.app("web").deployed(), rig.app("db").deployed());
        rig.api.put(
            "databases",
            "db",
            json!({"spec": {"instances": 3, "image": "db:1"}}),
        );
        // It has the recipe's label, and selects no pod.
        rig.app("pool")
            .service(json!({"selector": {"app": "db", "part": "pool"}}))
            .create_service();
        let group = Group::create(&rig.api, "all", json!({}));
        let api = rig.api.clone();
        let database = || api.get("databases", "db");
        until("the sleep patch", || database()["spec"]["instances"] == 0).await;
        let spec = rig.api.get("elastiservices", "db.database")["spec"].take();
        assert_eq!(
            (&spec["service"], &spec["otherServices"]),
            (&json!("db"), &Value::Null)
        );
        assert_eq!(pods.replicas(), 1, "that is for its own operator to scale");

        pods.scale(0);
        group.reaches("Asleep").await;
        assert_eq!(
            database()["metadata"]["annotations"][MARKER],
            r#"{"spec":{"instances":3}}"#
        );
        let forged = json!({"spec": {"instances": 3, "image": "other"}}).to_string();
        rig.api.patch(
            "databases",
            "db",
            json!({"metadata": {"annotations": {MARKER: forged}}}),
        );
        rig.restart().await;
        web.call().await;
        assert_eq!(database()["spec"], json!({"instances": 3, "image": "db:1"}));
    })
    .await;
}
