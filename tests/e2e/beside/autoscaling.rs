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
