//! Callers that the resolver answers by itself, so that they wake nothing.

use super::{
    h2::{connect, get},
    rig::{Rig, Service},
    wire::{GET, OK},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

const SCRAPE: &str = "X-Prometheus-Scrape-Timeout-Seconds";
const BOT: &str = "User-Agent: Mozilla/5.0 (compatible; Googlebot/2.1)";

fn request(path: &str, header: &str) -> String {
    format!("GET {path} HTTP/1.1\r\n{header}\r\nConnection: close\r\n\r\n")
}

async fn answer(service: &Service, path: &str, header: &str) -> String {
    service.call(&request(path, header)).await.read_rest().await
}

#[tokio::test]
async fn a_scrape_gets_no_samples_unless_that_is_turned_off_or_would_hide_an_outage() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let header = format!("{SCRAPE}: 10");
        let empty = answer(&web, "/metrics", &header).await;
        assert!(
            empty.starts_with("HTTP/1.1 200") && empty.ends_with("content-length: 0\r\n\r\n"),
            "{empty}"
        );
        let mut over_h2 = get("/metrics");
        over_h2.headers_mut().insert(SCRAPE, 10.into());
        let (mut client, _connection) = connect(&web).await;
        assert_eq!(client.send_request(over_h2).await.unwrap().status(), 200);
        assert_eq!(web.report().idle_millis, None);

        web.patch(json!({"status": {"phase": "Waking", "wake": {"outage": true}}}))
            .await;
        assert!(
            answer(&web, "/metrics", &header)
                .await
                .starts_with("HTTP/1.1 503")
        );
        web.patch(json!({"spec": {"wake": {"ignore": {"scrapes": false}}}}))
            .await;
        let _scraper = web.call(&request("/metrics", &header)).await;
        web.holds(1).await;
    })
    .await;
}

#[tokio::test]
async fn bots_are_turned_away_only_on_request_and_only_while_there_is_no_pod() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let bot = web.call(&request("/", BOT)).await;
        web.holds(1).await;
        drop(bot);
        web.holds(0).await;

        web.patch(json!({"spec": {"wake": {"ignore": {"bots": true}}}}))
            .await;
        assert!(answer(&web, "/", BOT).await.starts_with("HTTP/1.1 503"));
        let robots = answer(&web, "/robots.txt", "User-Agent: anyone").await;
        assert!(robots.ends_with("Disallow: /\n"), "{robots}");
        let mut person = web.call(GET).await;
        web.holds(1).await;

        let pod = web.start_pod().await;
        pod.answer_get().await;
        person.expect(OK).await;
        let _bot = web.call(&request("/", BOT)).await;
        pod.accept().await.read_through("Googlebot").await;
    })
    .await;
}

#[tokio::test]
async fn probe_rules_look_past_a_proxy_header_and_the_pod_gets_it() {
    const HEADER: &str = "PROXY TCP4 192.0.2.1 192.0.2.2 5000 80\r\n";
    Rig::run(async |rig| {
        let web = rig.asleep("web", "any").await;
        let rule = json!({"path": {"value": "/health"}, "response": {"body": "fine"}});
        web.patch(json!({"spec": {"probeResponse": [rule]}})).await;
        let mut caller = web
            .call(&format!(
                "{HEADER}\r\nGET http://shop/health HTTP/1.1\r\n\r\n"
            ))
            .await;
        caller.read_through("fine").await;
        assert_eq!(web.report().idle_millis, None);

        caller.send(GET).await;
        let mut pod = web.start_pod().await.accept().await;
        pod.expect(&format!("{HEADER}{GET}")).await;
    })
    .await;
}

#[tokio::test]
async fn no_rule_answers_once_a_wake_is_overdue_or_a_start_has_failed() {
    let long_ago = Timestamp::from_second(Timestamp::now().as_second() - 700).unwrap();
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let rule = json!({"path": {"value": "/health"}, "response": {"body": "fine"}});
        web.patch(json!({"spec": {"probeResponse": [rule]}})).await;
        web.patch(json!({"status": {"phase": "Waking", "phaseSince": long_ago.to_string()}}))
            .await;
        assert!(
            answer(&web, "/health", "A: b")
                .await
                .starts_with("HTTP/1.1 503")
        );

        web.patch(json!({"status": {"phase": "Asleep", "failedStart": {}}}))
            .await;
        let _monitor = web.call(&request("/health", "A: b")).await;
        web.holds(1).await;
    })
    .await;
}

#[tokio::test]
async fn a_known_monitor_is_answered_unless_it_writes_or_that_would_hide_an_outage() {
    const MONITOR: &str = "User-Agent: Mozilla/5.0+(compatible; UptimeRobot/2.0)";
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let wakes = async |request: String| {
            let caller = web.call(&request).await;
            web.holds(1).await;
            drop(caller);
            web.holds(0).await;
        };
        wakes(request("/", MONITOR)).await;

        web.patch(json!({"status": {"ignoresHeartbeats": true}}))
            .await;
        for monitor in [MONITOR, "user-agent: ELB-HealthChecker/2.0"] {
            assert!(answer(&web, "/", monitor).await.starts_with("HTTP/1.1 200"));
        }
        wakes(request("/", "User-Agent: curl/8")).await;
        wakes(request("/", MONITOR).replace("GET", "POST")).await;
        let monitors =
            |is_ignored: bool| json!({"spec": {"wake": {"ignore": {"monitors": is_ignored}}}});
        web.patch(monitors(false)).await;
        wakes(request("/", MONITOR)).await;
        web.patch(monitors(true)).await;
        web.patch(json!({"status": {"failedStart": {}}})).await;
        wakes(request("/", MONITOR)).await;
    })
    .await;
}

#[tokio::test]
async fn a_forgotten_tabs_retries_wake_nothing_and_anything_else_that_a_browser_sends_does() {
    const TAB: &str = "Host: shop\r\nUser-Agent: Mozilla/5.0 Chrome/150\r\nReferer: http://shop/lab\r\nCookie: id=1";
    let stream = format!("{TAB}\r\nAccept: text/event-stream");
    let ago = |seconds| {
        Timestamp::from_second(Timestamp::now().as_second() - seconds)
            .unwrap()
            .to_string()
    };
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let wakes = async |request: String| {
            let caller = web.call(&request).await;
            web.holds(1).await;
            drop(caller);
            web.holds(0).await;
        };
        let is_refused = async |path, header| answer(&web, path, header).await.ends_with("Reload the page to wake it.\n");

        web.patch(json!({"status": {"phaseSince": ago(5)}})).await;
        wakes(request("/events", &stream)).await;
        web.patch(json!({"status": {"ignoresHeartbeats": true}})).await;
        wakes(request("/health", TAB)).await;
        assert!(is_refused("/events", &stream).await && is_refused("/health?at=1", TAB).await);

        // An hour on, it is still trying.
        web.patch(json!({"status": {"phaseSince": ago(3600)}})).await;
        assert!(is_refused("/events", &stream).await && is_refused("/health?at=2", TAB).await);
        wakes(request("/orders", TAB)).await;
        wakes(request("/health", TAB).replace("GET", "POST")).await;
        wakes(request("/health", &format!("{TAB}\r\nSec-Fetch-Mode: navigate"))).await;
        wakes(request("/events", &stream.replace("id=1", "id=2"))).await;

        // Where the agent has seen a stream, the first retry need not be one.
        let cut = json!([{"source": "a pod in ingress", "port": "http", "kind": "Stream", "time": ago(9000)}]);
        web.patch(json!({"status": {"phaseSince": ago(5), "callers": cut}})).await;
        let other_tab = TAB.replace("id=1", "id=3");
        assert!(is_refused("/health", &other_tab).await);
        wakes(request("/events", &stream.replace("//shop", "//elsewhere"))).await;
    })
    .await;
}
