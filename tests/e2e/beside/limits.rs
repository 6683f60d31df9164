//! Timeouts, bad requests and crowds.

use elasti_tests::{
    lab::RESOLVER,
    net::{Wire, metric},
    node::Process,
    *,
};
use futures_util::future::join_all;

async fn held(lab: &Lab, count: usize) {
    let series = format!(
        "elasti_resolver_queued_count{{namespace=\"{}\"",
        lab.namespace
    );
    until(&format!("{count} to be held"), async || {
        metric(&lab.scrape(RESOLVER, "/metrics").await, &series) == count as f64
    })
    .await;
}

#[tokio::test]
async fn a_client_that_hangs_up_frees_its_place() {
    let lab = Lab::shared("hang-up").await;
    let ports = json!([{"name": "http", "port": 80, "targetPort": 8080}, {"name": "tcp", "port": 81, "targetPort": 9001}]);
    let app = lab
        .app("web")
        .service(json!({"ports": ports}))
        .blocked()
        .asleep()
        .await;
    let status = async || {
        lab.scrape(RESOLVER, "/queue-status?namespace=hang-up&service=web")
            .await
    };
    let h2 = node::command(&format!("curl -s --http2-prior-knowledge {}", app.url("/")))
        .spawn()
        .unwrap();
    let wires = [
        Wire::open(app.address(80), "GET / HTTP/1.1\r\nHost: web\r\n\r\n").await,
        Wire::open(
            app.address(80),
            &format!(
                "PUT / HTTP/1.1\r\nContent-Length: 99999\r\n\r\n{}",
                "x".repeat(20_000)
            ),
        )
        .await,
        Wire::open(app.address(81), "").await,
    ];
    held(&lab, 4).await;
    assert!(status().await.contains("{\"queueStatus\":1}"));
    drop((wires, h2));
    held(&lab, 0).await;
    assert_eq!(status().await, "{\"queueStatus\":0}".repeat(2));
}

#[tokio::test]
async fn a_wake_that_takes_too_long_is_a_504_and_then_a_503() {
    let lab = Lab::shared("timeout").await;
    let app = lab
        .app("web")
        .blocked()
        .spec(json!({"wake": {"timeout": "2s"}}))
        .asleep()
        .await;
    assert_eq!(net::get(app.url("/")).await.0, 504);
    until("a refusal", async || {
        net::get(app.url("/")).await
            == (
                503,
                "This service has been failing to start. Its ElastiService says why.\n".into(),
            )
    })
    .await;
    assert!(
        app.says("Ready", "WakeFailed")
            .await
            .contains("waiting for a node")
    );
    app.unblock().await;
    app.reaches("Awake").await;
    app.ask().await;
}

#[tokio::test]
async fn oversized_dribbled_and_ambiguous_heads_are_refused_and_wake_nothing() {
    let lab = Lab::shared("bad-heads").await;
    let app = lab.app("web").asleep().await;
    let cases = [
        (
            format!("GET / HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(70_000)),
            "431",
        ),
        (
            format!("GET /{} HTTP/1.1\r\n\r\n", "x".repeat(70_000)),
            "431",
        ),
        (
            format!("GET / HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(300)),
            "431",
        ),
        ("GET / HTTP/1.1\r\nHost: we".into(), "408"),
        (
            "POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n".into(),
            "400",
        ),
    ];
    let answers = join_all(
        cases
            .iter()
            .map(async |(head, _)| Wire::open(app.address(80), head).await.read_to("").await),
    )
    .await;
    for (answer, (_, status)) in answers.iter().zip(cases) {
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status}")),
            "{answer}"
        );
    }
    assert_eq!(app.replicas().await, 0);
}

#[tokio::test]
async fn a_released_crowd_does_not_overrun_a_small_accept_queue() {
    let lab = Lab::shared("crowd").await;
    // A pod that asks for no CPU can get none for a tenth of a second while other tests run. The
    // resolvers cannot tell that from a slow handler, and go on connecting.
    let app = lab
        .app("web")
        .env("BACKLOG", 32)
        .container(json!({"resources": {"requests": {"cpu": "500m"}}}))
        .blocked()
        .asleep()
        .await;
    let client = net::client(false);
    let crowd: Vec<_> = (0..500)
        .map(|number| tokio::spawn(net::send(client.get(app.url(&format!("/path-{number}"))))))
        .collect();
    held(&lab, 500).await;
    app.unblock().await;
    assert!(
        join_all(crowd)
            .await
            .into_iter()
            .all(|answer| answer.unwrap().0 == 200)
    );

    let counters = Process::of_pod(&text(&app.pods().await[0]["metadata"]["name"]))
        .unwrap()
        .read("net/netstat");
    let [names, values] = [0, 1].map(|line| counters.lines().nth(line).unwrap().split(' '));
    assert_eq!(
        names
            .zip(values)
            .find(|(name, _)| *name == "ListenOverflows")
            .unwrap()
            .1,
        "0"
    );
    let page = lab.scrape(RESOLVER, "/metrics").await;
    assert_eq!(
        metric(
            &page,
            "elasti_resolver_incoming_requests_count{namespace=\"crowd\",source=\"web\",status=\"OK\"}"
        ),
        500.0
    );
    assert!(!page.contains("path-"), "no path becomes a label");
}
