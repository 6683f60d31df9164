//! Where a caller could be lost, or a workload stranded or woken for nothing.

use elasti_tests::{app::trigger, net::Wire, node::run, *};

#[tokio::test]
async fn a_stalled_rollout_keeps_it_awake_until_that_is_undone() {
    let lab = Lab::shared("stalled").await;
    let app = lab.app("web").awake().await;
    let template = json!({"spec": {"nodeSelector": {"no-node": "has-this"}}});
    lab.patch("Deployment", "web", json!({"spec": {"template": template}}))
        .await;
    app.edit(json!({"triggers": [trigger("vector(0)")]})).await;
    app.says("Asleep", "RolloutUnfinished").await;
    app.says("Ready", "Managed").await;
    let why = run(&format!("{} why web -n stalled", node::elasti())).await;
    assert!(why.contains("its rollout is unfinished"), "{why}");
    throughout(seconds(8), "the old pod serves", async || {
        !net::proxied(&app.ask().await)
    })
    .await;

    run("kubectl rollout undo deployment/web -n stalled").await;
    app.sleeps().await;
    app.ask().await;
}

#[tokio::test]
async fn a_session_keeps_a_terminating_endpoint_and_is_named_in_the_status() {
    let lab = Lab::shared("session").await;
    let app = lab.app("db").port("tcp", 9001).idle().asleep().await;
    let mut session = Wire::open(app.address(80), "").await;
    session.read_to("\r\n").await;
    assert!(
        app.says("Asleep", "OpenConnection")
            .await
            .contains("to port 80")
    );
    until("one terminating endpoint", async || {
        let endpoints = list(&app.slices().await[0]["endpoints"]);
        endpoints.len() == 1
            && endpoints[0]["conditions"]
                == json!({"ready": false, "serving": true, "terminating": true})
    })
    .await;
    until("it to be counted", async || {
        app.status().await["resolverConnections"] == 1
    })
    .await;
    session.send("still there\n").await;
    assert_eq!(session.read_to("\n").await, "still there\n");

    let resolver = text(&app.slices().await[0]["endpoints"][0]["targetRef"]["name"]);
    until("its resolver to be the last to go", async || {
        let pod = lab.home().get("Pod", &resolver).await;
        let cost =
            text(&pod["metadata"]["annotations"]["controller.kubernetes.io/pod-deletion-cost"]);
        cost.parse().is_ok_and(|cost: u32| cost > 0)
    })
    .await;
    drop(session);
    app.sleeps().await;
}

#[tokio::test]
async fn scrapes_bots_and_ignored_ports_wake_nothing() {
    let lab = Lab::shared("ignored").await;
    let ports = json!([{"name": "http", "port": 80, "targetPort": 8080}, {"name": "metrics", "port": 81, "targetPort": 8081}]);
    let ignore = json!({"wake": {"ignore": {"ports": ["metrics"], "bots": true}}});
    let app = lab
        .app("web")
        .service(json!({"ports": ports}))
        .spec(ignore)
        .asleep()
        .await;
    let ask = async |path, name, value| {
        net::send(net::client(false).get(app.url(path)).header(name, value)).await
    };

    assert_eq!(
        ask("/metrics", "X-Prometheus-Scrape-Timeout-Seconds", "10").await,
        (200, "".into())
    );
    assert_eq!(
        ask("/", "User-Agent", "Slackbot-LinkExpanding 1.0").await.0,
        503
    );
    assert!(
        ask("/robots.txt", "User-Agent", "any")
            .await
            .1
            .contains("Disallow: /")
    );
    let metrics = format!("http://{}/", app.address(81));
    assert!(net::get(&metrics).await.1.contains("ConnectionRefused"));
    throughout(seconds(2), "it sleeps on", async || {
        app.replicas().await == 0
    })
    .await;

    app.ask().await;
    until("the ignored port to be open", async || {
        net::get(&metrics).await.0 == 200
    })
    .await;
}

#[tokio::test]
async fn a_held_caller_outlasts_a_renamed_port_a_udp_port_and_a_new_target() {
    let lab = Lab::shared("held-edits").await;
    let service = json!({"ports": [{"port": 80, "targetPort": 8080}]});
    let app = lab.app("web").service(service).blocked().asleep().await;
    let caller = app.ask_later();
    app.reaches("Waking").await;

    let tcp = json!({"name": "http", "port": 80, "targetPort": 8080});
    let udp = json!({"name": "dns", "port": 53, "protocol": "UDP"});
    lab.patch("Service", "web", json!({"spec": {"ports": [tcp, udp]}}))
        .await;
    app.says("Ready", "UnsupportedService").await;
    until("the port's new name", async || {
        app.slices().await[0]["ports"][0]["name"] == "http"
    })
    .await;

    let green = lab
        .app("green")
        .container(json!({"env": [{"name": "APP", "value": "web"}]}));
    green.create_workload(0).await;
    lab.patch(
        "Service",
        "web",
        json!({"spec": {"selector": {"app": "green"}}}),
    )
    .await;
    app.edit(json!({"scaleTargetRef": {"name": "green"}})).await;
    caller.answered().await;
}
