//! HTTP/1 through a wake.

use elasti_tests::{
    lab::RESOLVER,
    net::{Wire, send},
    *,
};
use futures_util::{SinkExt, StreamExt, stream};

const GET: &str = "GET / HTTP/1.1\r\nHost: web\r\n\r\n";

#[tokio::test]
async fn requests_and_answers_pass_unchanged() {
    let lab = Lab::shared("unchanged").await;
    let app = lab.app("web").blocked().asleep().await;
    let open = async |bytes: &str| Wire::open(app.address(80), bytes).await;
    let mut moved = open("GET /moved HTTP/1.1\r\nHost: web\r\nConnection: close\r\n\r\n").await;
    let mut old = open(
        "GET /a%20b?c=d HTTP/1.0\r\nX-Forwarded-Proto: https\r\nX-Forwarded-For: 192.0.2.1\r\nX-Custom: a, b\r\n\r\n",
    )
    .await;
    let mut chunked =
        open("POST /echo HTTP/1.1\r\nHost: web\r\nTE: trailers\r\nTransfer-Encoding: chunked\r\n\r\n3\r\none\r\n")
            .await;
    let mut expecting = open(
        "POST /count HTTP/1.1\r\nHost: web\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n",
    )
    .await;
    let mut plain = open("GET /small HTTP/1.1\r\nHost: web\r\n\r\n").await;
    let mut head = open("HEAD /small HTTP/1.1\r\nHost: web\r\nConnection: close\r\n\r\n").await;
    app.has_replicas(1).await;
    app.unblock().await;

    let moved = moved.read_to("").await;
    assert!(
        moved.starts_with("HTTP/1.1 302 Found\r\n")
            && moved.contains("location: /elsewhere\r\nx-custom: kept\r\n")
            && moved.ends_with("moved"),
        "{moved}"
    );
    let old = old.read_to("").await;
    let seen: Value = serde_json::from_str(old.split_once("\r\n\r\n").unwrap().1).unwrap();
    assert_eq!(
        [
            &seen["uri"],
            &seen["version"],
            &seen["headers"]["x-forwarded-proto"],
            &seen["headers"]["x-custom"]
        ],
        ["/a%20b?c=d", "HTTP/1.0", "https", "a, b"]
    );
    assert!(text(&seen["headers"]["x-forwarded-for"]).starts_with("192.0.2.1, 10."));

    // The first piece comes back before the rest is sent, so neither direction is buffered.
    assert!(chunked.read_to("one\r\n").await.starts_with("HTTP/1.1 200"));
    chunked.send("3\r\ntwo\r\n0\r\n\r\n").await;
    assert_eq!(
        chunked.read_to("\r\n\r\n").await,
        "3\r\ntwo\r\n0\r\nx-end: whole\r\n\r\n"
    );
    assert_eq!(
        expecting.read_to("\r\n\r\n").await,
        "HTTP/1.1 100 Continue\r\n\r\n"
    );
    expecting.send("hello").await;
    assert!(
        expecting
            .read_to("\r\n\r\n5")
            .await
            .starts_with("HTTP/1.1 200")
    );
    assert!(plain.read_to("hello\n").await.starts_with("HTTP/1.1 200"));
    let head = head.read_to("").await;
    assert!(
        head.contains("content-length: 6\r\n") && head.ends_with("\r\n\r\n"),
        "{head}"
    );
}

#[tokio::test]
async fn a_late_request_on_an_old_connection_is_served_and_then_sent_away() {
    let lab = Lab::shared("late").await;
    let app = lab.app("web").asleep().await;
    let mut early = Wire::open(app.address(80), "").await;
    app.ask().await;
    app.new_connections_go_direct().await;

    early.send(GET).await;
    let answer = early.read_to("").await;
    assert!(
        answer.starts_with("HTTP/1.1 200") && answer.contains("Connection: close\r\n"),
        "{answer}"
    );
    drop(early);
    app.goes_direct().await;
}

#[tokio::test]
async fn gigabytes_pass_both_ways_within_the_memory_limit() {
    const SIZE: usize = 2_200_000_000;
    static BLOCK: [u8; 1_000_000] = [0; 1_000_000];
    let lab = Lab::shared("gigabytes").await;
    let app = lab.app("web").blocked().asleep().await;
    let before = lab.processes_of(RESOLVER).await;
    let blocks = stream::repeat(&BLOCK[..])
        .take(SIZE / BLOCK.len())
        .map(Ok::<_, std::io::Error>);
    let upload = send(
        net::client(false)
            .post(app.url("/count"))
            .header("content-length", SIZE)
            .body(reqwest::Body::wrap_stream(blocks)),
    );
    let download = async {
        let response = net::client(false)
            .get(app.url(&format!("/bytes/{SIZE}")))
            .send()
            .await
            .unwrap();
        response
            .bytes_stream()
            .fold(0, async |count, bytes| count + bytes.unwrap().len())
            .await
    };
    let unblock = async {
        app.has_replicas(1).await;
        app.unblock().await;
    };
    let (uploaded, downloaded, ()) = tokio::join!(upload, download, unblock);
    assert_eq!((uploaded, downloaded), ((200, SIZE.to_string()), SIZE));
    assert_eq!(
        lab.processes_of(RESOLVER).await,
        before,
        "no resolver was killed for its memory"
    );
}

#[tokio::test]
async fn an_open_stream_or_websocket_keeps_it_awake() {
    let lab = Lab::shared("streams").await;
    let (events, socket) = tokio::join!(
        lab.app("events").idle().asleep(),
        lab.app("socket").idle().asleep()
    );
    let mut stream = Wire::open(
        events.address(80),
        "GET /events HTTP/1.1\r\nHost: web\r\n\r\n",
    )
    .await;
    let (mut websocket, _) =
        tokio_tungstenite::connect_async(format!("ws://{}/socket", socket.address(80)))
            .await
            .unwrap();
    assert!(
        stream
            .read_to("data: 1\n")
            .await
            .contains("text/event-stream")
    );
    throughout(seconds(12), "both stay up", async || {
        events.replicas().await + socket.replicas().await == 2
    })
    .await;
    websocket.send("still there?".into()).await.unwrap();
    assert_eq!(
        websocket.next().await.unwrap().unwrap().to_text().unwrap(),
        "still there?"
    );
    assert!(stream.read_to("data: 100\n").await.ends_with("data: 100\n"));
    drop((stream, websocket));
    tokio::join!(events.sleeps(), socket.sleeps());
}

#[tokio::test]
async fn probe_rules_and_bare_connects_wake_nothing() {
    let lab = Lab::shared("probe-rules").await;
    let rules = json!([
        {"method": "GET", "path": {"value": "/health"}, "response": {"body": "{\"ok\":true}"}},
        {"headers": [{"name": "USER-AGENT", "type": "RegularExpression", "value": "^ELB-"}], "response": {"status": 204, "body": "unsent"}},
        {"queryParams": [{"name": "probe", "value": "a b"}], "response": {"status": 503, "body": "asleep"}},
    ]);
    let app = lab
        .app("web")
        .spec(json!({"probeResponse": rules}))
        .asleep()
        .await;
    let client = net::client(true);
    let _silent = Wire::open(app.address(80), "").await;
    drop(Wire::open(app.address(80), "").await);
    assert_eq!(
        send(client.get(app.url("/health/live"))).await,
        (200, "{\"ok\":true}".into())
    );
    assert_eq!(
        send(
            client
                .head(app.url("/"))
                .header("user-agent", "ELB-HealthChecker/2.0")
        )
        .await,
        (204, String::new())
    );
    assert_eq!(
        send(client.get(app.url("/?probe=a+b"))).await,
        (503, "asleep".into())
    );
    let h2 = node::run(&format!(
        "curl -s --http2-prior-knowledge {}",
        app.url("/health")
    ))
    .await;
    assert_eq!(h2, "{\"ok\":true}");

    app.edit(json!({"probeResponse": [rules[0], {"response": {"body": "anything"}}]}))
        .await;
    assert!(
        app.says("Warning", "CheckSpec")
            .await
            .contains("spec.probeResponse[1]")
    );
    until("the new rule", async || {
        net::get(app.url("/?probe=a+b")).await.1 == "anything"
    })
    .await;
    throughout(seconds(3), "it stays asleep", async || {
        app.replicas().await == 0
    })
    .await;
    app.edit(json!({"probeResponse": [rules[0]]})).await;
    until("the rule to go", async || {
        net::get(app.url("/healthy"))
            .await
            .1
            .contains("\"app\":\"web\"")
    })
    .await;

    // An outage is not papered over.
    app.edit(json!({"wake": {"timeout": "1s"}})).await;
    app.new_connections_go_direct().await;
    net::get(app.url("/ready/false")).await;
    app.says("Asleep", "NoReadyPod").await;
    until("the outage to show", async || {
        net::get(app.url("/health")).await.0 == 503
    })
    .await;
}
