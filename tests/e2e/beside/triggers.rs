//! The Prometheus trigger, and `enabledPeriod`.

use elasti_tests::{
    app::trigger,
    lab::{HOME, PROMETHEUS},
    *,
};
use futures_util::future::join_all;

fn with(changes: Value) -> Value {
    let mut trigger = trigger("vector(0)");
    merge(&mut trigger["metadata"], changes);
    json!({"triggers": [trigger]})
}

/// Asserts that each trigger leaves a workload awake, with a reason and a message.
async fn none_sleeps(lab: &Lab, cases: &[(Value, &str, &str)]) {
    let check = async |(index, (metadata, reason, words)): (usize, &(Value, &str, &str))| {
        let app = lab
            .app(&format!("case-{index}"))
            .spec(with(metadata.clone()))
            .awake()
            .await;
        until(reason, async || {
            app.status().await["triggers"][0]["reason"] == *reason
        })
        .await;
        let message = app
            .says(
                "Asleep",
                if *reason == "AtOrAboveThreshold" {
                    "TriggerBusy"
                } else {
                    "TriggerUnknown"
                },
            )
            .await;
        assert!(message.contains(words), "{message}");
        throughout(seconds(8), "it stays awake", async || app.is("Awake").await).await;
    };
    join_all(cases.iter().enumerate().map(check)).await;
}

#[tokio::test]
async fn busy_and_unknown_never_sleep_and_status_says_why() {
    let lab = Lab::shared("not-idle").await;
    let cases = [
        (
            json!({"query": "vector(0.5)"}),
            "AtOrAboveThreshold",
            "gave 0.5",
        ),
        (
            json!({"query": "no_such_metric"}),
            "EmptyResult",
            "or vector(0)",
        ),
        (json!({"query": "vector(0) / 0"}), "NotANumber", "NaN"),
        (json!({"query": "sum("}), "QueryFailed", "parse error"),
        (
            json!({"uptimeFilter": "container=\"victoria\""}),
            "UptimeCheckFailed",
            "uptimeFilter",
        ),
        (
            json!({"serverAddress": "http://prometheus.monitoring:9"}),
            "Unreachable",
            "serverAddress",
        ),
    ];
    none_sleeps(&lab, &cases).await;
}

#[tokio::test]
async fn a_server_that_hangs_or_talks_nonsense_changes_nothing_and_gets_no_credential() {
    let lab = Lab::shared("bad-prometheus").await;
    let mut server = lab.app("server");
    server.serving().await;
    let at = |prefix: &str| json!({"serverAddress": server.url(prefix), "uptimeCheck": false});
    let cases = [
        (at("/hang"), "Unreachable", "did not answer"),
        (at("/garbage"), "BadReply", "no Prometheus result"),
        (at("/endless"), "ReplyTooLarge", "64 KiB"),
        (at("/redirect"), "BadReply", "redirects are not followed"),
        (at("/tenant"), "BadReply", "HTTP 401"),
    ];
    none_sleeps(&lab, &cases).await;
    assert_eq!(net::get(server.url("/authorization")).await.1, "None");

    // A poll that hangs does not hold up a wake, and a trigger's own headers are sent under its
    // path prefix.
    lab.app("hanging")
        .spec(with(at("/hang")))
        .asleep()
        .await
        .ask()
        .await;
    let mut tenant = at("/tenant/");
    tenant["headers"] = json!({"X-Scope-OrgID": "team"});
    lab.app("tenant")
        .spec(with(tenant))
        .create(1)
        .await
        .has_replicas(0)
        .await;
    let logs = node::run(&format!(
        "kubectl logs -n {HOME} -l control-plane --tail -1"
    ))
    .await;
    assert!(logs.lines().all(
        |line| serde_json::from_str::<Value>(line).is_ok() && !line.contains("test-credential")
    ));
}

#[tokio::test]
async fn a_trigger_can_follow_another_deployment_up_and_down() {
    let lab = Lab::shared("follower").await;
    lab.apply(
        "Service",
        "scraped",
        json!({"spec": {"clusterIP": "None", "selector": {"app": "leader"}}}),
    )
    .await;
    let leader = lab.app("leader");
    leader.create_workload(0).await;
    let app = lab
        .app("web")
        .query("sum(up{job=\"followed\"}) or vector(0)")
        .asleep()
        .await;
    leader.scale(1).await;
    app.reaches("Awake").await;
    assert!(app.events("SuccessToScale").await.contains("TriggerBusy"));
    leader.scale(0).await;
    app.sleeps().await;
}

#[tokio::test]
async fn triggers_work_as_people_write_them() {
    let lab = Lab::shared("spellings").await;
    let spellings = [
        json!({"threshold": 0.5, "query": "scalar(vector(0))\n", "serverAddress": format!("{PROMETHEUS}/\n")}),
        json!({"ServerAddress": "prometheus.monitoring:9090", "uptimeFilter": "container=\"victoria\"", "uptimeCheck": "false"}),
        json!({"uptimeFilter": "namespace=\"monitoring\"", "query": format!("vector(0){}", " + 0".repeat(600))}),
    ];
    let sleeps = async |(index, metadata)| {
        lab.app(&format!("case-{index}"))
            .spec(with(metadata))
            .create(1)
            .await
            .sleeps()
            .await
    };
    join_all(spellings.into_iter().enumerate().map(sleeps)).await;

    let app = lab.app("web").asleep().await;
    for (metadata, words) in [
        (json!({"threshold": "0,5"}), "decimal point"),
        (json!({"treshold": 1}), "did you mean threshold"),
    ] {
        app.edit(with(metadata)).await;
        until(words, async || {
            app.says("Ready", "InvalidSpec").await.contains(words)
        })
        .await;
    }
    let refused = lab
        .try_apply(
            "ElastiService",
            "web",
            json!({"spec": app.spec(json!({"wake": {"timeout": "90"}})).spec}),
        )
        .await;
    assert!(refused.unwrap_err().contains("with its unit"));
}

#[tokio::test]
async fn the_end_of_the_period_wakes_it() {
    let lab = Lab::shared("period-end").await;
    let now = node::now().as_second();
    let period = json!({"schedule": format!("CRON_TZ=UTC {} * * * *", now / 60 % 60), "duration": format!("{}s", now % 60 + 25)});
    let app = lab
        .app("web")
        .idle()
        .spec(json!({"enabledPeriod": period}))
        .create(0)
        .await;
    app.reaches("Asleep").await;
    app.says("Asleep", "OutsidePeriod").await;
    app.has_replicas(1).await;
}
