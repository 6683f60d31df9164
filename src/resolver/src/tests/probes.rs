//! Early release, and the check that pods can be reached.

use super::{
    rig::{Rig, Service, unused_port},
    wire::{GET, OK, Pod, settle},
};
use serde_json::{Value, json};

/// A pod that is listening and is not ready, with a probe in the status.
async fn starting_pod(service: &Service, mut probe: Value) -> Pod {
    let pod = Pod::listen().await;
    service.list_pod(pod.port(), json!({"ready": false}));
    probe["timeoutSeconds"] = 60.into();
    let pods = json!([{"uid": pod.port().to_string(), "probes": [probe]}]);
    service
        .patch(json!({"status": {"phase": "Waking", "wake": {"pods": pods}}}))
        .await;
    pod
}

/// Answers one probe, and returns its head.
async fn answer_probe(health: &Pod, status: &str) -> String {
    let mut probe = health.accept().await;
    let head = probe.read_through("\r\n\r\n").await;
    probe
        .send(&format!(
            "HTTP/1.1 {status}\r\nLocation: /\r\nContent-Length: 0\r\n\r\n"
        ))
        .await;
    head
}

#[tokio::test]
async fn callers_are_released_when_the_probe_passes_and_only_while_it_does() {
    Rig::run(async |rig| {
        let (web, health) = (rig.asleep("web", "http").await, Pod::listen().await);
        let probe = json!({"protocol": "http", "port": health.port(), "path": "/ready", "headers": ["Host: shop"]});
        let pod = starting_pod(&web, probe).await;
        health.expect_no_connection().await;

        let _first = web.call(GET).await;
        let head = answer_probe(&health, "503 Starting").await;
        assert!(head.starts_with("GET /ready ") && head.contains("host: shop\r\n"), "{head}");
        answer_probe(&health, "302 Found").await;
        pod.expect_no_connection().await;
        answer_probe(&health, "200 OK").await;
        let _forwarding = pod.accept().await;

        answer_probe(&health, "503 Failing").await;
        settle().await;
        let mut caller = web.call(GET).await;
        pod.expect_no_connection().await;
        answer_probe(&health, "200 OK").await;
        pod.answer_get().await;
        caller.expect(OK).await;
    })
    .await;
}

#[tokio::test]
async fn a_tcp_probe_releases_callers_too_but_not_before_its_initial_delay() {
    Rig::run(async |rig| {
        let (web, delayed) = (
            rig.asleep("web", "http").await,
            rig.asleep("delayed", "http").await,
        );
        let port = unused_port();
        let pod = starting_pod(&web, json!({"protocol": "tcp", "port": port})).await;
        let late = starting_pod(
            &delayed,
            json!({"protocol": "tcp", "port": port, "notBefore": "2999-01-01T00:00:00Z"}),
        )
        .await;
        let (mut caller, _still_held) = (web.call(GET).await, delayed.call(GET).await);
        pod.expect_no_connection().await;

        let _health = Pod::listen_on(port).await;
        pod.answer_get().await;
        caller.expect(OK).await;
        late.expect_no_connection().await;
    })
    .await;
}

#[tokio::test]
async fn while_settling_it_reports_whether_any_pod_accepts_a_connection() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        web.list_pod(unused_port(), json!({"ready": true}));
        web.patch(json!({"status": {"phase": "Settling"}})).await;
        web.reports(|report| report.reachable == Some(false)).await;

        let _pod = web.start_pod().await;
        web.reports(|report| report.reachable == Some(true)).await;
        web.patch(json!({"status": {"phase": "Asleep"}})).await;
        web.reports(|report| report.reachable.is_none()).await;
    })
    .await;
}

/// Plays a database that gives these answers in turn, and checks that only the last releases a caller.
async fn only_the_last_answer_releases(protocol: &str, request_end: &str, answers: &[&str]) {
    Rig::run(async |rig| {
        let (web, server) = (rig.asleep("web", "http").await, Pod::listen().await);
        let pod = starting_pod(&web, json!({"protocol": protocol, "port": server.port()})).await;
        let mut caller = web.call(GET).await;
        for answer in answers {
            pod.expect_no_connection().await;
            let mut probe = server.accept().await;
            probe.read_through(request_end).await;
            probe.send(answer).await;
        }
        pod.answer_get().await;
        caller.expect(OK).await;
    })
    .await;
}

#[tokio::test]
async fn postgres_is_ready_once_it_asks_for_a_password_or_refuses_the_role() {
    let starting = "E\0\0\0\x13SFATAL\0C57P03\0\0";
    for ready in ["R\0\0\0\x08\0\0\0\x03", "E\0\0\0\x13SFATAL\0C28000\0\0"] {
        only_the_last_answer_releases("postgres", "postgres\0\0", &["", starting, ready]).await;
    }
}

#[tokio::test]
async fn redis_is_ready_only_once_it_says_pong() {
    let answers = ["-LOADING wait\r\n", "-NOAUTH sign in\r\n", "+PONG\r\n"];
    only_the_last_answer_releases("redis", "PING\r\n", &answers).await;
}
