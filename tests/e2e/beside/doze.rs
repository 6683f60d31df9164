//! Dozing, with a real kubelet.

use elasti_tests::{group::Group, net::Wire, *};

const CYCLES: usize = 20;

fn container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

#[tokio::test]
async fn redis_on_an_empty_dir_keeps_its_keys_and_its_session_through_twenty_dozes() {
    let lab = Lab::shared("dozing-redis").await;
    let resources =
        json!({"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "256Mi"}});
    let command = ["redis-server", "--protected-mode", "no", "--dir", "/data"];
    let redis = lab.app("redis").port("tcp-redis", 6379).peer(6379, "");
    let redis =
        redis.container(json!({"image": "redis:7", "command": command, "resources": resources}));
    let mut redis = redis.mounting(json!({"emptyDir": {}}), "/data").in_group();
    let mut web = lab.app("web");
    tokio::join!(web.serving(), redis.serving());
    let group = Group::create(&lab, json!({"cooldownPeriod": 5, "entrances": ["web"]})).await;

    let mut session = Wire::open(redis.address(80), "").await;
    let first = redis.holds("cpu", |_| true).await;
    for cycle in 1..=CYCLES {
        redis.reaches("Dozing").await;
        redis.holds("cpu", |cpu| cpu != "100m").await;
        // Commands of one size, at about one pace, would be taken for a heartbeat.
        session
            .send(&format!(
                "SET key-{cycle} {}\r\nDBSIZE\r\n",
                "x".repeat(100 * cycle)
            ))
            .await;
        assert_eq!(session.read_to("\r\n").await, "+OK\r\n");
        assert_eq!(session.read_to("\r\n").await, format!(":{cycle}\r\n"));
        redis.holds("cpu", |cpu| cpu == "100m").await;
    }

    group.all_reach(1, "Asleep").await;
    redis.reaches("Dozing").await;
    let status = lab.elasti("status").await.out;
    let row = status
        .lines()
        .find(|line| line.contains("redis.deployment"))
        .unwrap();
    assert!(
        row.contains("Dozing") && row.contains("Left out: it looks like Redis"),
        "{status}"
    );
    let saved = lab.elasti("savings -o json").await.out;
    let saved: Value = serde_json::from_str(&saved).unwrap();
    assert!(
        saved["items"][0]["cpuCoreHours"].as_f64() > Some(0.0),
        "{saved}"
    );

    lab.delete("ElastiGroup", "default").await;
    let last = redis.holds("cpu", |cpu| cpu == "100m").await;
    assert_eq!(container(&last), container(&first));
    assert_eq!(last["spec"], first["spec"]);
}

async fn evicted(lab: &Lab) {
    let app = lab
        .app("evicted")
        .env("START_MS", 8000)
        .dozy("50m", "128Mi")
        .awake()
        .await;
    let first = app.holds("memory", |memory| memory != "128Mi").await;
    let restart = format!(
        "kubectl rollout restart -n {} deployment/evicted",
        lab.namespace
    );
    node::run(&restart).await;
    lab.gone("Pod", &text(&first["metadata"]["name"])).await;

    let second = app.holds("memory", |memory| memory != "128Mi").await;
    app.reaches("Dozing").await;
    lab.delete("Pod", &text(&second["metadata"]["name"])).await;
    app.sleeps().await;
    assert!(app.events("SuccessToScale").await.contains("(Evicted)"));
    app.ask().await;
}

async fn stays_as_it_is(lab: &Lab) {
    let limits = json!({"resources": {"limits": {"cpu": "50m", "memory": "128Mi"}}});
    let restarts =
        json!({"resizePolicy": [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]});
    let (guaranteed, restarted) = tokio::join!(
        lab.app("guaranteed")
            .dozy("50m", "128Mi")
            .container(limits)
            .awake(),
        lab.app("restarted")
            .dozy("50m", "128Mi")
            .container(restarts)
            .awake()
    );
    for (name, words) in [
        ("guaranteed", "remove the CPU limit"),
        ("restarted", "container app would be restarted"),
    ] {
        until(words, async || {
            lab.elasti(&format!("why {name}")).await.out.contains(words)
        })
        .await;
    }

    let pod = restarted.holds("cpu", |cpu| cpu != "50m").await;
    assert_eq!(container(&pod)["resources"]["requests"]["memory"], "128Mi");
    assert_eq!(container(&pod)["restartCount"], 0);
    assert!(guaranteed.is("Awake").await);
}

async fn within_a_limit_range() {
    let lab = Lab::shared("dozing-limited").await;
    let limit = json!({"type": "Container", "min": {"cpu": "20m"}});
    lab.apply("LimitRange", "floor", json!({"spec": {"limits": [limit]}}))
        .await;
    let app = lab.app("web").dozy("100m", "128Mi").awake().await;
    app.holds("cpu", |cpu| cpu == "25m").await;
}

#[tokio::test]
async fn an_evicted_doze_becomes_a_sleep_and_a_resize_stays_within_kubernetes_rules() {
    let limited = within_a_limit_range();
    let rest = async {
        let lab = Lab::shared("dozing").await;
        tokio::join!(evicted(&lab), stays_as_it_is(&lab));
    };
    tokio::join!(limited, rest);
}
