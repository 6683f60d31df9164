//! Waiting for a pod: limits, timeouts, retries and pacing.

use super::{
    rig::{Rig, unused_port},
    wire::{FORWARDED_GET, GET, OK, Pod, settle, skip},
};
use crate::{
    destinations::{Affinity, Destination},
    hold::backends::Backends,
};
use elasti_fake_api::{FakeApi, millis};
use elasti_watch::{FeedWriter, Key, PodCheck, PodLookups};
use futures_util::FutureExt;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use std::pin::pin;

#[tokio::test]
async fn a_caller_that_hangs_up_stops_counting() {
    Rig::run(async |rig| {
        let (web, db) = (
            rig.asleep("web", "http").await,
            rig.asleep("db", "tcp").await,
        );
        let upload = format!(
            "PUT / HTTP/1.1\r\nContent-Length: 99999\r\n\r\n{}",
            "x".repeat(20_000)
        );
        let callers = [
            web.call(GET).await,
            web.call(&upload).await,
            db.call("").await,
        ];
        web.holds(2).await;
        db.holds(1).await;
        assert!(rig.reporter.has_callers(&Key::new("shop", "web")));

        drop(callers);
        web.holds(0).await;
        db.holds(0).await;
        assert!(!rig.reporter.has_callers(&Key::new("shop", "web")));
    })
    .await;
}

#[tokio::test]
async fn a_wake_that_takes_too_long_is_a_504_and_then_a_503_at_once() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        web.patch(json!({"spec": {"wake": {"timeout": "90s"}}}))
            .await;
        let mut caller = web.call(GET).await;
        skip(85).await;
        web.holds(1).await;
        skip(5).await;
        caller.expect("HTTP/1.1 504").await;

        let long_ago = Timestamp::from_second(Timestamp::now().as_second() - 95).unwrap();
        web.patch(json!({"status": {"phase": "Waking", "phaseSince": long_ago.to_string()}}))
            .await;
        for (failed_start, words) in [
            (json!({}), "is starting. Try again in 5 s."),
            (
                json!({"message": "no such image"}),
                "has been failing to start",
            ),
        ] {
            web.patch(json!({"status": {"failedStart": failed_start}}))
                .await;
            let refusal = web.call(GET).await.read_rest().await;
            assert!(
                refusal.starts_with("HTTP/1.1 503") && refusal.contains(words),
                "{refusal}"
            );
        }

        let pod = web.start_pod().await;
        settle().await;
        let mut caller = web.call(GET).await;
        pod.answer_get().await;
        caller.expect(OK).await;
    })
    .await;
}

#[tokio::test]
async fn a_full_queue_refuses_the_flooded_service_and_still_holds_for_another() {
    let test = async |rig: Rig| {
        let (flooded, other) = (
            rig.asleep("flooded", "http").await,
            rig.asleep("other", "http").await,
        );
        let mut callers = Vec::new();
        for _ in 0..7 {
            callers.push(flooded.call(GET).await);
        }
        flooded.holds(7).await;
        let refusal = flooded.call(GET).await.read_rest().await;
        assert!(
            refusal.starts_with("HTTP/1.1 503") && refusal.contains("retry-after: 2"),
            "{refusal}"
        );
        let _held = other.call(GET).await;
        other.holds(1).await;

        let pod = flooded.start_pod().await;
        for _ in 0..7 {
            pod.answer_get().await;
        }
        for caller in &mut callers {
            caller.expect(OK).await;
        }
    };
    Rig::run_with(|config, _| config.max_held = 8, test).await;
}

#[tokio::test]
async fn a_pod_that_is_not_listening_is_waited_for_and_a_sent_request_is_never_repeated() {
    Rig::run(async |rig| {
        let (web, port) = (rig.asleep("web", "http").await, unused_port());
        web.list_pod(port, json!({"ready": true}));
        let mut caller = web.call(GET).await;
        settle().await;

        let pod = Pod::listen_on(port).await;
        pod.accept().await.expect(FORWARDED_GET).await;
        caller.expect("HTTP/1.1 502").await;
        pod.expect_no_connection().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_has_four_slots_which_come_free_with_an_answer_or_by_lapsing() {
    let services = FeedWriter::new(&[]).feed().clone();
    let lookups = PodLookups::new(FakeApi::new("shop").client(), services);
    let backends = Backends::new(PodCheck::new(lookups, Key::new("shop", "web")));
    backends.set(
        &[Destination {
            address: "10.0.0.1:80".parse().unwrap(),
            pod: None,
        }],
        Affinity::None,
    );
    let slots: Vec<_> = std::iter::from_fn(|| backends.await_slot().now_or_never())
        .take(100)
        .collect();
    assert_eq!(slots.len(), 4);

    slots[0].free();
    let _fifth = backends.await_slot().now_or_never().unwrap();
    let mut sixth = pin!(backends.await_slot());
    assert!(
        tokio::time::timeout(millis(2499), &mut sixth)
            .await
            .is_err()
    );
    assert!(tokio::time::timeout(millis(2), sixth).await.is_ok());
}
