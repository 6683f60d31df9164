//! However one side ends a connection, the other side learns the same.

use super::{
    rig::Rig,
    wire::{FORWARDED_GET, GET, in_time, settle, skip},
};
use tokio::io::AsyncWriteExt;

#[tokio::test]
async fn a_reset_passes_as_a_reset_both_ways() {
    const HALF_AN_ANSWER: &str = "HTTP/1.1 200 OK\r\n\r\nthe first half";
    Rig::run(async |rig| {
        for port_name in ["http", "tcp"] {
            let service = rig.asleep(port_name, port_name).await;
            let listener = service.start_pod().await;
            for pod_resets in [true, false] {
                let mut caller = service.call(GET).await;
                let mut pod = listener.accept().await;
                pod.read_through("\r\n\r\n").await;
                pod.send(HALF_AN_ANSWER).await;
                caller.expect(HALF_AN_ANSWER).await;

                let (sender, mut receiver) = if pod_resets {
                    (pod, caller)
                } else {
                    (caller, pod)
                };
                sender.reset();
                receiver.expect_reset().await;
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_caller_who_leaves_a_handler_that_never_answers_stops_counting() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let caller = web.call(GET).await;
        let mut pod = web.start_pod().await.accept().await;
        pod.expect(FORWARDED_GET).await;
        web.reports(|report| report.open == 1).await;

        drop(caller);
        assert_eq!(pod.read_rest().await, "");
        skip(1).await;
        web.reports(|report| report.open == 0).await;
    })
    .await;
}

#[tokio::test]
async fn a_large_upload_whose_caller_has_given_up_is_not_started() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let caller = web
            .call("POST / HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n")
            .await;
        // It sends until every buffer on the way is full, so its close is stuck behind the rest.
        for _ in 0..3 {
            while caller.0.try_write(&[b'x'; 1 << 16]).is_ok() {}
            settle().await;
        }
        web.holds(1).await;
        let mut caller = caller.0;
        caller.shutdown().await.unwrap();
        drop(caller);
        skip(70).await;

        let mut pod = web.start_pod().await.accept().await;
        assert_eq!(pod.read_rest().await, "");
    })
    .await;
}

#[tokio::test]
async fn a_stopping_resolver_closes_a_session_only_between_its_queries() {
    Rig::run(async |rig| {
        let db = rig.asleep("db", "tcp").await;
        let mut caller = db.call("query").await;
        let mut pod = db.start_pod().await.accept().await;
        pod.expect("query").await;
        rig.stop.notify_one();
        for _ in 0..4 {
            skip(15).await;
        }
        caller.expect_silence().await;

        pod.send("answer").await;
        skip(10).await;
        assert_eq!(caller.read_rest().await, "answer");
        drop((caller, pod));
        in_time("the resolver to end", rig.resolver).await.unwrap();
    })
    .await;
}
