//! The `metrics-api` trigger, at the default polling interval of 30 s and a cooldown of a minute.

use super::rig::{App, Rig, throughout};
use elasti_fake_api::seconds;
use serde_json::{Value, json};

fn asked(rig: &Rig, name: &str, metadata: Value) -> App {
    rig.app(name)
        .spec(json!({"triggers": [{"type": "metrics-api", "metadata": metadata}]}))
}

/// Pods are numbered in the order of their creation.
fn serve(rig: &Rig, pod: u8, page: &str) {
    rig.network
        .pages
        .borrow_mut()
        .insert(format!("10.2.0.{pod}:8080"), page.into());
}

#[tokio::test(start_paused = true)]
async fn any_busy_pod_keeps_it_up_even_at_the_last_moment_and_none_wakes_it() {
    Rig::run(async |rig| {
        serve(rig, 1, "jobs 0");
        serve(rig, 2, "jobs 2");
        let metadata = json!({"Port": "HTTP", "valueLocation": " jobs\n", "targetValue": 2});
        let app = asked(rig, "model", metadata).create(2);
        app.says("Asleep", "TriggerBusy", "pod model-2 says 2")
            .await;
        throughout(seconds(200), "it has its pods", || app.replicas() == 2).await;

        serve(rig, 2, "jobs 1");
        app.reaches("Settling").await;
        serve(rig, 1, "jobs 5");
        throughout(seconds(200), "it has its pods", || app.replicas() == 2).await;
        serve(rig, 1, "jobs 0");
        app.sleeps().await;

        (1..=3).for_each(|pod| serve(rig, pod, "jobs 9"));
        throughout(seconds(200), "it is asleep", || app.is("Asleep")).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_gives_no_value_is_never_idle_and_its_reply_is_not_quoted() {
    Rig::run(async |rig| {
        let app = asked(
            rig,
            "worker",
            json!({"port": 8080, "valueLocation": "jobs"}),
        );
        let app = app.without_service().create(1);
        let stays_up = async |words: &str| {
            throughout(seconds(130), "it has its pod", || app.replicas() == 1).await;
            app.says("Ready", "TriggerUnknown", words).await;
            assert!(!app.status().to_string().contains("secret"));
        };
        stays_up("port 8080 of pod worker-1 cannot be read: connection refused").await;
        serve(rig, 1, r#"{"jobs": "secret"}"#);
        stays_up("other than a number").await;
        serve(rig, 1, &"jobs 0\n".repeat(200_000));
        stays_up("over 1024 KiB").await;

        let trigger =
            |metadata| json!({"triggers": [{"type": "metrics-api", "metadata": metadata}]});
        app.edit(trigger(json!({"port": "admin", "valueLocation": "jobs"})));
        stays_up("has no such port").await;
        app.edit(trigger(json!({"port": 8080})));
        app.says("Ready", "InvalidSpec", "valueLocation must name the value")
            .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_address_that_only_a_slice_names_is_never_asked() {
    Rig::run(async |rig| {
        serve(rig, 1, "jobs 0");
        serve(rig, 77, "jobs 9");
        let app = asked(rig, "web", json!({"valueLocation": "jobs"}))
            .awake()
            .await;
        let mut forged = rig.api.get("endpointslices", "web-pods");
        forged["metadata"] = json!({"labels": forged["metadata"]["labels"]});
        forged["endpoints"][0]["addresses"] = json!(["10.2.0.77"]);
        rig.api.put("endpointslices", "forged", forged);
        app.has_replicas(0).await;
    })
    .await;
}
