//! The latency autoscaler.

use super::rig::{Rig, throughout, until};
use elasti_fake_api::{millis, seconds};
use serde_json::{Value, json};

fn by_latency(min: u32, max: u32) -> Value {
    let latency = json!({"path": "/work", "scaleUpAbove": "300ms", "scaleDownBelow": "150ms", "maxReplicas": max});
    json!({"minTargetReplicas": min, "autoscaler": {"type": "latency", "latency": latency}})
}

#[tokio::test(start_paused = true)]
async fn slow_pods_take_it_from_zero_to_three_and_fast_ones_take_it_back() {
    Rig::run(async |rig| {
        let set_latency = |time| {
            rig.network
                .conditions
                .send_modify(|conditions| conditions.latency = time)
        };
        let app = rig
            .app("web")
            .idle()
            .spec(by_latency(1, 3))
            .spec(json!({"cooldownPeriod": 900}))
            .asleep()
            .await;
        set_latency(millis(500));
        app.call().await;
        until("its pods and latency in the status", || {
            app.status()["latency"] == "500ms" && app.status()["pods"][2].is_string()
        })
        .await;

        set_latency(millis(20));
        app.has_replicas(1).await;
        app.edit(json!({"cooldownPeriod": 60}));
        app.sleeps().await;
        let resizes = app
            .events("SuccessToScale")
            .into_iter()
            .filter(|note| note.ends_with("(Latency)"));
        assert_eq!(resizes.count(), 4, "it did not oscillate");
        assert!(app.status()["latency"].is_null() && app.status()["pods"].is_null());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_bounds_hold_after_a_change_by_hand_and_an_hpa_takes_precedence() {
    Rig::run(async |rig| {
        let app = rig.app("web").spec(by_latency(2, 2)).awake().await;
        for replicas in [3, 1] {
            app.scale(replicas);
            app.has_replicas(2).await;
        }
        for (latency, reason, words) in [
            (
                json!({"path": "/missing"}),
                "LatencyUnknown",
                "GET /missing gives no latency, as the answer is HTTP 404",
            ),
            (
                json!({"port": "admin"}),
                "InvalidSpec",
                "no port of the Service",
            ),
            (
                json!({"port": 80, "scaleDownBelow": "1s"}),
                "InvalidSpec",
                "scaleDownBelow below scaleUpAbove",
            ),
        ] {
            app.edit(json!({"autoscaler": {"latency": latency}}));
            app.says("Ready", reason, words).await;
        }

        app.edit(by_latency(2, 2));
        let target = json!({"kind": "Deployment", "name": "web"});
        rig.api.put(
            "horizontalpodautoscalers",
            "theirs",
            json!({"spec": {"scaleTargetRef": target}}),
        );
        app.says("Ready", "AutoscalerConflict", "theirs").await;
        app.scale(3);
        throughout(seconds(100), "it stands down", || app.replicas() == 3).await;
    })
    .await;
}
