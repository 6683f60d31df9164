//! `wake.restoreReplicas`.

use super::rig::{App, Rig, throughout};
use elasti_fake_api::{Outcome, Verb, seconds};
use serde_json::json;

fn restoring(rig: &Rig) -> App {
    rig.app("etcd")
        .idle()
        .spec(json!({"wake": {"restoreReplicas": true}}))
        .create(3)
}

#[tokio::test(start_paused = true)]
async fn the_count_is_stored_before_the_scale_down_and_outlives_the_operator() {
    Rig::run(async |rig| {
        let app = restoring(rig);
        app.reaches("Awake").await;
        let refusal = rig
            .api
            .intercept(Verb::Patch, "elastiservices/status", Outcome::Refuse(500));
        throughout(seconds(200), "it keeps its replicas", || {
            app.replicas() == 3
        })
        .await;
        drop(refusal);

        app.sleeps().await;
        assert_eq!(app.status()["formerReplicas"], 3);
        rig.restart().await;
        app.call().await;
        assert_eq!(app.replicas(), 3);
        app.reaches("Awake").await;
        assert!(app.status()["formerReplicas"].is_null());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_count_that_is_changed_while_it_settles_is_the_one_that_is_restored() {
    Rig::run(async |rig| {
        let app = restoring(rig);
        app.reaches("Settling").await;
        let [record, status] = ["elastiservices", "elastiservices/status"]
            .map(|path| rig.api.intercept(Verb::Patch, path, Outcome::Refuse(500)));
        app.scale(5);
        throughout(seconds(30), "the count is not stored yet", || {
            app.replicas() == 5
        })
        .await;
        drop(record);
        app.has_replicas(0).await;
        // The next leader finds the former count in the status.
        rig.restart().await;
        drop(status);
        app.sleeps().await;
        rig.api.delete("elastiservices", "etcd");
        app.has_replicas(5).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_scale_by_hand_is_remembered_on_the_way_down_and_respected_on_the_way_up() {
    Rig::run(async |rig| {
        let app = restoring(rig);
        app.reaches("Awake").await;
        app.scale(0);
        app.sleeps().await;
        assert_eq!(app.status()["formerReplicas"], 3);
        app.scale(2);
        throughout(seconds(40), "it has what was asked for", || {
            app.replicas() == 2
        })
        .await;
    })
    .await;
}
