//! The modes and their commands, a forced sleep, and who woke a workload.

use elasti_tests::{node::run, *};

#[tokio::test]
async fn a_dry_run_a_down_a_pause_and_a_forced_sleep_each_do_as_they_say() {
    let lab = Lab::shared("modes").await;
    let requests = json!({"resources": {"requests": {"cpu": "10m"}}});
    let app = lab
        .app("web")
        .idle()
        .container(requests)
        .spec(json!({"mode": "DryRun"}))
        .awake()
        .await;
    app.events("WouldSleep").await;
    assert!(app.replicas().await == 1 && app.slices().await.is_empty());
    assert!(lab.elasti("status").await.out.contains("(10m)"));
    assert!(lab.elasti("savings").await.out.contains("modes (dry run)"));
    assert_eq!(lab.elasti("sleep web").await.code, 3);
    app.edit(json!({"mode": null, "triggers": [app::trigger("vector(1)")]}))
        .await;

    let succeeds = async |arguments: &str| {
        let ran = lab.elasti(arguments).await;
        assert_eq!(ran.code, 0, "{ran:?}");
    };
    succeeds("down web").await;
    app.sleeps().await;
    assert_eq!(
        net::get(app.url("/")).await,
        (503, "This service has been turned off.\n".into())
    );
    assert!(
        lab.elasti("wake web")
            .await
            .err
            .contains("elasti resume web")
    );

    succeeds("pause --all").await;
    assert!(!net::proxied(&app.ask().await));
    app.scale(0).await;
    throughout(seconds(5), "it is left alone", async || {
        app.replicas().await == 0
    })
    .await;

    succeeds("resume web").await;
    app.reaches("Awake").await;
    succeeds("sleep web --force").await;
    app.sleeps().await;
    throughout(seconds(5), "it sleeps", async || app.replicas().await == 0).await;
    app.ask().await;
}

#[tokio::test]
async fn why_names_the_pod_that_keeps_waking_it_and_a_rule_that_then_answers_that_pod() {
    let lab = Lab::shared("waker").await;
    let app = lab.app("web").asleep().await;
    let container = json!({"name": "shell", "image": "busybox:1.37", "args": ["sleep", "600"]});
    let pod = json!({"containers": [container], "terminationGracePeriodSeconds": 0});
    lab.apply("Pod", "monitor", json!({"spec": pod})).await;
    run("kubectl wait -n waker pod/monitor --for condition=Ready --timeout 2m").await;
    let check = "kubectl exec -n waker monitor -- busybox wget -qO- -U checker/1 http://web/up?token=secret";
    for _ in 0..2 {
        run(check).await;
        app.put_to_sleep().await;
    }

    let caller = "by pod monitor in waker, to port http: GET /up (checker/1)";
    assert!(app.events("Woken").await.contains(caller));
    let why = eventually("the advice", async || {
        Some(lab.elasti("why web").await.out).filter(|out| out.contains("probeResponse"))
    })
    .await;
    assert!(why.contains(caller) && !why.contains("secret"), "{why}");

    let why: Value = serde_json::from_str(&lab.elasti("why web -o json").await.out).unwrap();
    app.edit(why["suggestedSpec"].clone()).await;
    until("the rule to answer", async || run(check).await == "ok").await;
    app.ask().await;
}
