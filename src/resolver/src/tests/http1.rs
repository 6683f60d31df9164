//! HTTP/1 through a wake.

use super::{
    rig::Rig,
    wire::{FORWARDED_GET, GET, OK, skip},
};
use serde_json::json;

#[tokio::test]
async fn a_held_request_and_its_answer_pass_unchanged_but_for_the_forwarding_headers() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let mut caller = web.call("PUT /a%20b?c HTTP/1.0\r\nhOsT:  shop\r\nx-forwarded-for: 192.0.2.1\r\nContent-Length: 2\r\n\r\nhi").await;
        web.holds(1).await;

        let mut pod = web.start_pod().await.accept().await;
        pod.expect(
            "PUT /a%20b?c HTTP/1.0\r\nhOsT:  shop\r\nx-forwarded-for: 192.0.2.1, 127.0.0.1\r\n\
             Content-Length: 2\r\nX-Forwarded-Host: shop\r\n\r\nhi",
        )
        .await;
        web.reports(|report| (report.held, report.open) == (0, 1)).await;
        let answer = "HTTP/1.0 302 Elsewhere\r\nLOCATION: /b\r\n\r\nuntil the end";
        pod.send(answer).await;
        drop(pod);
        assert_eq!(caller.read_rest().await, answer);
        web.reports(|report| report.open == 0 && report.idle_millis.is_some()).await;
    })
    .await;
}

#[tokio::test]
async fn bodies_stream_both_ways_with_interim_answers_and_trailers() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let mut caller = web
            .call("POST / HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n")
            .await;
        let mut pod = web.start_pod().await.accept().await;
        pod.read_through("\r\n\r\n").await;

        // Each piece arrives before the next is sent, so neither direction is buffered.
        for (from_pod, from_caller) in [
            ("HTTP/1.1 100 Continue\r\n\r\n", "3;name=value\r\none\r\n"),
            (
                "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\ntw",
                "0\r\nSum: 1\r\n\r\n",
            ),
        ] {
            pod.send(from_pod).await;
            caller.expect(from_pod).await;
            caller.send(from_caller).await;
            pod.expect(from_caller).await;
        }
        pod.send("o\r\n0\r\nSum: 2\r\n\r\n").await;
        caller.expect("o\r\n0\r\nSum: 2\r\n\r\n").await;
        caller.send(GET).await;
        pod.expect(FORWARDED_GET).await;
    })
    .await;
}

#[tokio::test]
async fn pipelined_requests_are_answered_in_turn_and_sent_away_once_it_is_awake() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let mut caller = web.call(&format!("HEAD / HTTP/1.1\r\n\r\n{GET}")).await;
        let mut pod = web.start_pod().await.accept().await;
        let head = OK.strip_suffix("ok").unwrap();
        pod.read_through("\r\n\r\n").await;
        pod.send(head).await;
        caller.expect(head).await;

        pod.expect(FORWARDED_GET).await;
        web.patch(json!({"status": {"phase": "Awake"}})).await;
        pod.send(OK).await;
        assert_eq!(
            caller.read_rest().await,
            "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok"
        );
    })
    .await;
}

#[tokio::test]
async fn a_kept_alive_caller_is_held_again_when_its_pod_goes() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let old = web.start_pod().await;
        let mut caller = web.call(GET).await;
        let _still_open = old.answer_get().await;
        caller.expect(OK).await;

        web.list_pod(old.port(), json!({"terminating": true}));
        super::wire::settle().await;
        caller.send(GET).await;
        web.holds(1).await;
        web.start_pod().await.answer_get().await;
        caller.expect(OK).await;
    })
    .await;
}

#[tokio::test]
async fn a_caller_that_half_closes_while_held_still_gets_its_whole_answer() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let mut caller = web.call(GET).await;
        caller.half_close().await;
        caller.expect("H").await;
        web.holds(1).await;

        let mut pod = web.start_pod().await.answer_get().await;
        assert_eq!(
            pod.read_rest().await,
            "",
            "the pod is told of the half-close"
        );
        assert_eq!(caller.read_rest().await, OK[1..]);
    })
    .await;
}

#[tokio::test]
async fn an_upgrade_becomes_a_tunnel_that_counts_as_open() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let mut caller = web
            .call("GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
            .await;
        let mut pod = web.start_pod().await.accept().await;
        pod.read_through("\r\n\r\n").await;
        let switch = "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\n\r\nfirst frame";
        pod.send(switch).await;
        caller.expect(switch).await;

        skip(3600).await;
        caller.send("not HTTP").await;
        pod.expect("not HTTP").await;
        assert_eq!(web.report().open, 1);
        drop((caller, pod));
        web.reports(|report| report.open == 0).await;
    })
    .await;
}

#[tokio::test]
async fn oversized_slow_and_ambiguous_heads_are_refused_and_wake_nothing() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let mut slow = web.call("GET / HTTP/1.1\r\nHost: we").await;
        for (head, status) in [
            (
                format!("GET / HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(70_000)),
                431,
            ),
            (format!("GET /{} HTTP/1.1\r\n\r\n", "x".repeat(70_000)), 431),
            (
                format!("GET / HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(300)),
                431,
            ),
            (
                "POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n".into(),
                400,
            ),
        ] {
            web.call(&head)
                .await
                .expect(&format!("HTTP/1.1 {status}"))
                .await;
        }
        skip(5).await;
        slow.expect("HTTP/1.1 408").await;
        assert_eq!(web.report().idle_millis, None);
    })
    .await;
}

#[tokio::test]
async fn probe_rules_and_silent_connections_wake_nothing_but_rules_hide_no_outage() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let rules = json!([
            {"path": {"value": "/health"}, "response": {"body": "{}"}},
            {"headers": [{"name": "USER-AGENT", "value": "ELB"}], "response": {"status": 204, "body": "unsent"}},
        ]);
        web.patch(json!({"spec": {"probeResponse": rules}})).await;
        let mut silent = web.call("").await;
        let mut caller = web.call("GET /health/live HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nUser-Agent: ELB\r\n\r\n").await;
        caller.expect("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: keep-alive\r\ndate: ").await;
        caller.read_through(" GMT\r\n").await;
        caller.expect("content-length: 2\r\n\r\n{}HTTP/1.1 204 No Content\r\n").await;
        assert!(!caller.read_through("\r\n\r\n").await.contains("content-length"));
        skip(60).await;
        assert_eq!((silent.read_rest().await.as_str(), web.report().idle_millis), ("", None));

        web.patch(json!({"status": {"phase": "Waking", "wake": {"outage": true}}})).await;
        caller.send("GET /health HTTP/1.1\r\n\r\n").await;
        web.holds(1).await;
    })
    .await;
}
