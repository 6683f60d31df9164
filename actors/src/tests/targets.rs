//! The kinds of workload.

use super::rig::{Rig, throughout, until};
use elasti_fake_api::{Outcome, Verb, seconds};
use serde_json::json;

#[tokio::test(start_paused = true)]
async fn each_built_in_kind_sleeps_and_wakes_however_it_is_spelled() {
    Rig::run(async |rig| {
        for (plural, reference) in [
            ("statefulsets", json!({"kind": "StatefulSet"})),
            ("deployments", json!({"kind": " DEPLOYMENTS"})),
            (
                "rollouts",
                json!({"apiVersion": "apps/v1", "kind": "rollouts"}),
            ),
        ] {
            let app = rig.app(plural).kind(plural, reference).idle().awake().await;
            app.sleeps().await;
            app.call().await;
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_custom_kind_works_through_its_scale_subresource_once_it_is_installed() {
    Rig::run(async |rig| {
        let reference = json!({"apiVersion": "example.com/v1", "kind": "Widget"});
        let app = rig.app("web").kind("widgets", reference).idle().create(3);
        app.says("Ready", "TargetNotFound", "install its CRD").await;
        rig.api.define_kind("Widget", "widgets", "size");
        app.sleeps().await;
        app.call().await;
        assert_eq!(
            app.events("SuccessToScale")[0],
            "scaled Widget web from 3 to 0 (Idle)"
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_kind_is_watched_once_and_only_while_it_is_needed() {
    Rig::run(async |rig| {
        let refusal = rig
            .api
            .intercept(Verb::List, "deployments", Outcome::Refuse(403));
        let first = rig.app("first").create(0);
        first
            .says("Ready", "TargetForbidden", "extraScaleTargets")
            .await;
        rig.api.take_calls();
        drop(refusal);
        first.sleeps().await;
        rig.app("second").asleep().await;
        assert_eq!(rig.api.count(Verb::List, "deployments"), 1);

        rig.api.delete("elastiservices", "first");
        rig.api.delete("elastiservices", "second");
        until("them to go", || rig.api.list("elastiservices").is_empty()).await;
        rig.api.take_calls();
        throughout(seconds(200), "the watch has ended", || {
            rig.api.count(Verb::Watch, "deployments") == 0
        })
        .await;
    })
    .await;
}
