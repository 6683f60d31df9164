//! Going to sleep and waking.

use elasti_tests::{
    lab::OPERATOR,
    net::{metric, proxied, seen},
    *,
};
use futures_util::StreamExt;

#[tokio::test]
async fn an_idle_workload_sleeps_a_request_wakes_it_and_traffic_then_goes_direct() {
    let lab = Lab::shared("cycle").await;
    let mut versions = Box::pin(lab.watch("ElastiService", "").await);
    let app = lab
        .app("web")
        .idle()
        .spec(json!({"minTargetReplicas": 2}))
        .awake()
        .await;
    app.has_replicas(0).await;
    assert!(
        !app.slices().await.is_empty(),
        "the resolvers are published before the scale-down"
    );
    app.sleeps().await;
    assert_eq!(app.status().await["mode"], "proxy");
    app.edit(json!({"cooldownPeriod": 900})).await;

    assert!(proxied(&app.ask().await));
    app.goes_direct().await;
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
    app.unblock().await;
    assert_eq!(caller.await.unwrap().0, 200);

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
    app.edit(json!({"cooldownPeriod": 2})).await;
    app.sleeps().await;
}

#[tokio::test]
async fn without_triggers_it_only_wakes() {
    let lab = Lab::shared("no-triggers").await;
    let app = lab.app("web").asleep().await;
    app.ask().await;
    app.says("Asleep", "NoTriggers").await;
    throughout(seconds(10), "it stays awake", async || {
        app.is("Awake").await
    })
    .await;
}

#[tokio::test]
async fn a_failing_wake_names_its_cause() {
    let lab = Lab::shared("failing-wake").await;
    let image = lab
        .app("image")
        .container(json!({"image": "local/missing:1", "imagePullPolicy": "Never"}))
        .asleep()
        .await;
    let _caller = image.ask_later();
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
    let _caller = quota.ask_later();
    assert!(quota.says("Ready", "WakeFailed").await.contains("quota"));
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
            .contains("RespectIgnoreDifferences")
    );
    throughout(seconds(10), "it stays awake", async || {
        app.replicas().await == 1
    })
    .await;
}
