//! Going to sleep and waking.

use elasti_tests::{
    app::OUR_SLICES,
    lab::OPERATOR,
    net::{metric, proxied, seen},
    *,
};
use futures_util::{StreamExt, future::join_all};

/// The test cluster has one etcd, so its resource versions give the order of all writes.
fn revision(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"])
        .parse()
        .unwrap()
}

#[tokio::test]
async fn an_idle_workload_sleeps_a_request_wakes_it_and_traffic_then_goes_direct() {
    let lab = Lab::shared("cycle").await;
    let mut versions = Box::pin(lab.watch("ElastiService", "").await);
    let mut slices = Box::pin(
        lab.watch("EndpointSlice", &format!("labelSelector={OUR_SLICES}"))
            .await,
    );
    let mut workloads = Box::pin(lab.watch("Deployment", "").await);
    let app = lab
        .app("web")
        .idle()
        .spec(json!({"minTargetReplicas": 2}))
        .awake()
        .await;
    app.has_replicas(0).await;
    let published = slices.next().await.unwrap();
    let scaled_down = loop {
        let workload = workloads.next().await.unwrap();
        if workload["spec"]["replicas"] == 0 {
            break workload;
        }
    };
    assert!(
        revision(&published) < revision(&scaled_down) && list(&published["endpoints"]).len() == 2,
        "both resolvers are published before the scale-down"
    );
    app.sleeps().await;
    assert_eq!(app.status().await["mode"], "proxy");
    app.edit(json!({"cooldownPeriod": 900})).await;

    let first = app.ask_later();
    let traffic = [Connections::KeptAlive, Connections::NewEachTime]
        .map(|connections| Traffic::start(&app, connections, 20..60));
    assert!(proxied(&first.answered().await));
    app.goes_direct().await;
    join_all(traffic.map(Traffic::finish)).await;
    let status = app.status().await;
    assert_eq!(
        (app.replicas().await, text(&status["mode"]).as_str()),
        (2, "serve")
    );
    assert!(status["lastScaledUpTime"].is_string() && status["lastReconciledTime"].is_string());

    let mut phases: Vec<String> = Vec::new();
    while phases.len() < 5 {
        phases.extend(
            versions.next().await.unwrap()["status"]["phase"]
                .as_str()
                .map(Into::into),
        );
        phases.dedup();
    }
    assert_eq!(phases, ["Awake", "Settling", "Asleep", "Waking", "Awake"]);
    let events = app.events("SuccessToScale").await;
    assert!(
        events.contains("from 2 to 0") && events.contains("from 0 to 2 (Request)"),
        "{events}"
    );
    let table = node::run("kubectl get els -n cycle").await;
    assert!(
        table.contains("PHASE") && table.contains("Awake"),
        "{table}"
    );

    let page = lab.scrape(OPERATOR, "/metrics").await;
    assert!(
        page.contains("elasti_operator_mode{crd_name=\"cycle/web\"} 0")
            && metric(&page, "elasti_actors{phase=\"Awake\"}") >= 1.0
    );
    lab.delete("ElastiService", "web").await;
    until("its series to go", async || {
        !lab.scrape(OPERATOR, "/metrics").await.contains("cycle/web")
    })
    .await;
}

#[tokio::test]
async fn a_request_wakes_the_right_service_whatever_its_host() {
    let lab = Lab::shared("hosts").await;
    let (app, other) = tokio::join!(lab.app("web").asleep(), lab.app("other").asleep());
    for host in [
        "shop.example.test".into(),
        "web".into(),
        app.ips[0].to_string(),
        "other.hosts.svc.cluster.local".into(),
    ] {
        let seen = seen(net::client(false).get(app.url("/")).header("host", &host)).await;
        assert_eq!(
            (&seen["app"], &seen["headers"]["host"]),
            (&json!("web"), &json!(host))
        );
        app.put_to_sleep().await;
    }
    assert_eq!(other.replicas().await, 0);
}

#[tokio::test]
async fn scaling_by_hand_switches_the_mode() {
    let lab = Lab::shared("by-hand").await;
    let app = lab.app("web").blocked().create(1).await;
    app.says("Asleep", "NoReadyPod").await;
    app.scale(0).await;
    app.sleeps().await;

    // With a caller held, a scale-down in the middle of the wake is undone.
    let caller = app.ask_later();
    app.has_replicas(1).await;
    app.scale(0).await;
    app.has_replicas(1).await;
    assert!(caller.is_held());
    app.unblock().await;
    caller.answered().await;

    app.put_to_sleep().await;
    app.scale(3).await;
    app.reaches("Awake").await;
    app.goes_direct().await;
    assert_eq!(app.replicas().await, 3, "a wake never lowers replicas");
}

#[tokio::test]
async fn an_idle_crash_loop_says_why_and_goes_back_to_sleep() {
    let lab = Lab::shared("crash-loop").await;
    let crashing = json!({"image": "busybox:1.37", "args": ["false"]});
    let app = lab
        .app("web")
        .container(crashing)
        .idle()
        .spec(json!({"cooldownPeriod": 900}))
        .create(1)
        .await;
    assert!(
        app.says("Ready", "WakeFailed")
            .await
            .contains("CrashLoopBackOff")
    );
    app.edit(json!({"cooldownPeriod": 2, "wake": {"timeout": "5s"}}))
        .await;
    app.sleeps().await;
}

#[tokio::test]
async fn a_failing_wake_names_its_cause_and_holds_its_callers_until_that_is_fixed() {
    let lab = Lab::shared("failing-wake").await;
    let image = lab
        .app("image")
        .container(json!({"image": "local/missing:1", "imagePullPolicy": "Never"}))
        .asleep()
        .await;
    let first = image.ask_later();
    assert!(
        image
            .says("Ready", "WakeFailed")
            .await
            .contains("ErrImageNeverPull")
    );
    assert!(image.events("WakeFailed").await.contains("local/missing:1"));

    lab.apply(
        "ResourceQuota",
        "none",
        json!({"spec": {"hard": {"pods": "1"}}}),
    )
    .await;
    let quota = lab.app("quota").asleep().await;
    let second = quota.ask_later();
    assert!(quota.says("Ready", "WakeFailed").await.contains("quota"));

    assert!(first.is_held() && second.is_held());
    lab.delete("ResourceQuota", "none").await;
    // A new template makes the Deployment try again without waiting out its back-off.
    for name in ["image", "quota"] {
        let mended = lab.app(name).env("MENDED", 1).workload;
        lab.patch("Deployment", name, json!({"spec": mended})).await;
    }
    tokio::join!(first.answered(), second.answered());
}

#[tokio::test]
async fn a_fight_over_replicas_is_named_and_backed_off_from() {
    let lab = Lab::shared("fight").await;
    let app = lab.app("web").idle().awake().await;
    for _ in 0..3 {
        app.has_replicas(0).await;
        app.reaches("Asleep").await;
        app.scale(1).await;
    }
    assert!(
        app.says("Ready", "ScaleFight")
            .await
            .contains("ignoreDifferences")
    );
    throughout(seconds(10), "it stays awake", async || {
        app.replicas().await == 1
    })
    .await;
    app.goes_direct().await;
}
