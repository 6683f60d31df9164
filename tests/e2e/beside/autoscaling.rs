//! The latency autoscaler.

use elasti_tests::*;

fn by_latency(min: u32, max: u32) -> Value {
    let latency = json!({"path": "/ping", "port": "http", "scaleUpAbove": "300ms", "scaleDownBelow": "150ms", "maxReplicas": max});
    json!({"minTargetReplicas": min, "autoscaler": {"type": "latency", "latency": latency}})
}

#[tokio::test]
async fn a_server_that_slows_under_load_goes_from_zero_to_three_and_back() {
    let lab = Lab::shared("latency").await;
    let app = lab
        .app("web")
        .graceful()
        .idle()
        .spec(by_latency(1, 3))
        .spec(json!({"cooldownPeriod": 900}))
        .asleep()
        .await;
    // Each pod has one worker, and twelve callers each want it for a quarter of a second at a time.
    let work = async |url: String| {
        loop {
            assert_eq!(net::get(&url).await.0, 200);
        }
    };
    let load: Vec<_> = (0..12)
        .map(|_| tokio::spawn(work(app.url("/work/250"))))
        .collect();
    for replicas in [1, 2, 3] {
        app.has_replicas(replicas).await;
    }
    let slow = |status: Value| {
        text(&status["latency"])
            .trim_end_matches("ms")
            .parse()
            .is_ok_and(|millis: u32| millis > 300)
            && list(&status["pods"]).len() == 3
    };
    until("its pods and latency in the status", async || {
        slow(app.status().await)
    })
    .await;
    assert!(load.iter().all(|caller| !caller.is_finished()));
    load.iter().for_each(|caller| caller.abort());
    for replicas in [2, 1] {
        app.has_replicas(replicas).await;
    }
    app.edit(json!({"cooldownPeriod": 2})).await;
    app.sleeps().await;
    assert_eq!(
        app.events("SuccessToScale")
            .await
            .matches("(Latency)")
            .count(),
        4,
        "it did not oscillate"
    );
    let status = app.status().await;
    assert!(status["latency"].is_null() && status["pods"].is_null());
}

#[tokio::test]
async fn the_bounds_hold_after_a_change_by_hand_and_an_hpa_takes_precedence() {
    let lab = Lab::shared("bounds").await;
    let (exact, plain) = tokio::join!(
        lab.app("exact").spec(by_latency(2, 2)).awake(),
        lab.app("plain")
            .spec(json!({"minTargetReplicas": 2}))
            .awake()
    );
    for (app, replicas) in [(&exact, 3), (&exact, 1), (&plain, 1)] {
        app.scale(replicas).await;
        app.has_replicas(2).await;
    }
    exact
        .edit(json!({"autoscaler": {"latency": {"path": "/drop"}}}))
        .await;
    assert!(
        exact
            .says("Ready", "LatencyUnknown")
            .await
            .contains("GET /drop")
    );
    lab.apply(
        "HorizontalPodAutoscaler",
        "theirs",
        json!({"spec": {"scaleTargetRef": exact.spec["scaleTargetRef"], "maxReplicas": 4}}),
    )
    .await;
    assert!(
        exact
            .says("Ready", "AutoscalerConflict")
            .await
            .contains("theirs")
    );
    exact.scale(3).await;
    throughout(seconds(4), "it stands down", async || {
        exact.replicas().await == 3
    })
    .await;
}
