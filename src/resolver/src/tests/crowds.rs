//! Crowds that would take more memory than there is. The kernel's part is read from `/proc`.

use super::{
    h2::{connect, echo},
    rig::{Rig, Service},
    wire::{FORWARDED_GET, GET, OK, Pod, in_time, settle, until},
};
use bytes::Bytes;
use futures_util::future::{join_all, poll_immediate};
use http_body_util::{BodyExt, Empty, Full};
use hyper::Request;
use tokio::{io::AsyncWriteExt, task::spawn_local};

/// It leaves 5 MiB for callers.
fn small(config: &mut crate::Config, _: &elasti_fake_api::FakeApi) {
    config.memory_limit = 20 << 20;
}
const ROOM: usize = 5 << 20;

/// The bytes that wait in the resolver's sockets, to callers and to a pod.
fn in_kernel(service: &Service, pod_port: u16) -> usize {
    let hex = |text: &str| usize::from_str_radix(text, 16).unwrap();
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let queued = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [local, remote, queues] = [1, 2, 4].map(|index| fields[index].split_once(':').unwrap());
        let is_ours = hex(local.1) == usize::from(service.resolver_port)
            || hex(remote.1) == usize::from(pod_port);
        is_ours.then(|| hex(queues.0) + hex(queues.1))
    };
    table.lines().skip(1).filter_map(queued).sum()
}

/// Answers every connection's first request with this.
fn answer_all(pod: Pod, answer: Bytes) {
    spawn_local(async move {
        loop {
            let (mut wire, answer) = (pod.accept().await, answer.clone());
            spawn_local(async move {
                wire.expect(FORWARDED_GET).await;
                let _ = wire.0.write_all(&answer).await;
            });
        }
    });
}

#[tokio::test]
async fn slow_downloads_leave_no_more_with_the_kernel_than_is_charged_and_all_arrive() {
    let test = async |rig: Rig| {
        let web = rig.asleep("web", "http").await;
        let body = "x".repeat(1 << 20);
        let answer = format!(
            "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut callers = join_all((0..30).map(|_| web.call(GET))).await;
        let pod = web.start_pod().await;
        let pod_port = pod.port();
        answer_all(pod, answer.clone().into());
        web.reports(|report| report.open == 30).await;
        settle().await;
        settle().await;

        let (kernel, charged) = (in_kernel(&web, pod_port), rig.reporter.charged_bytes());
        assert!(
            0 < kernel && kernel < charged && charged < ROOM,
            "{kernel} {charged}"
        );
        join_all(callers.iter_mut().map(|caller| caller.expect(&answer))).await;
        drop(callers);
        until("all to be given back", || rig.reporter.charged_bytes() == 0).await;
    };
    Rig::run_with(small, test).await;
}

#[tokio::test]
async fn uploads_that_wait_are_charged_for_the_kernels_buffers_or_refused() {
    let test = async |rig: Rig| {
        let web = rig.asleep("web", "http").await;
        // It declares no body, so nothing says how much will come.
        let mut callers = join_all((0..110).map(|_| web.call(GET))).await;
        web.holds(110).await;
        for caller in &mut callers {
            let _ = poll_immediate(caller.0.write_all(&[b'x'; 200_000])).await;
        }
        web.reports(|report| report.held < 110).await;
        settle().await;

        let (kernel, charged) = (in_kernel(&web, 1), rig.reporter.charged_bytes());
        assert!(
            0 < kernel && kernel < charged && charged < ROOM,
            "{kernel} {charged}"
        );
    };
    Rig::run_with(small, test).await;
}

#[tokio::test]
async fn long_polls_beyond_the_memory_wait_their_turn_and_are_all_answered() {
    let test = async |rig: Rig| {
        let web = rig.asleep("web", "http").await;
        let mut callers = join_all((0..70).map(|_| web.call(GET))).await;
        web.holds(70).await;
        let pod = web.start_pod().await;
        let mut polls = Vec::new();
        while let Ok(wire) = tokio::time::timeout(elasti_fake_api::millis(500), pod.accept()).await
        {
            polls.push(wire);
        }
        web.holds(70 - polls.len() as u32).await;
        assert!((10..70).contains(&polls.len()) && rig.reporter.charged_bytes() < 2 << 20);

        answer_all(pod, OK.into());
        for poll in &mut polls {
            poll.send(OK).await;
        }
        join_all(callers.iter_mut().map(|caller| caller.expect(OK))).await;
    };
    Rig::run_with(|config, _| config.memory_limit = 8 << 20, test).await;
}

#[tokio::test]
async fn streams_with_large_heads_are_held_until_the_memory_is_full_and_then_get_a_503() {
    let test = async |rig: Rig| {
        let web = rig.asleep("web", "grpc").await;
        let (mut client, _connection) = connect(&web).await;
        let request = || {
            Request::get("http://shop/")
                .header("large", "x".repeat(15_000))
                .body(Empty::<Bytes>::new())
                .unwrap()
        };
        let mut answers: Vec<_> = (0..150)
            .map(|_| spawn_local(client.send_request(request())))
            .collect();
        let last = in_time("a refusal", answers.pop().unwrap()).await;
        assert_eq!(last.unwrap().unwrap().status(), 503);
        web.reports(|report| report.held > 50).await;
        assert!(rig.reporter.charged_bytes() < ROOM);

        let held = web.report().held as usize;
        echo(web.start_pod().await.accept().await);
        let answers = in_time("the answers", join_all(answers)).await.into_iter();
        let statuses = answers.map(|answer| answer.unwrap().unwrap().status());
        assert!(statuses.filter(|status| *status == 200).count() >= held);
    };
    Rig::run_with(small, test).await;
}

#[tokio::test]
async fn http2_connections_that_do_not_fit_get_a_503_and_none_is_dropped() {
    let test = async |rig: Rig| {
        let web = rig.asleep("web", "grpc").await;
        let pod = web.start_pod().await;
        spawn_local(async move {
            loop {
                echo(pod.accept().await);
            }
        });
        let call = async |_| {
            let (mut client, _connection) = connect(&web).await;
            let body = Full::new(Bytes::from(vec![7; 100_000]));
            let answer = client
                .send_request(Request::post("http://shop/").body(body).unwrap())
                .await
                .unwrap();
            (
                answer.status().as_u16(),
                answer.collect().await.unwrap().to_bytes().len(),
            )
        };
        let answers = in_time("the answers", join_all((0..45).map(call))).await;
        assert!(
            answers.iter().filter(|(status, _)| *status == 200).count() >= 10,
            "{answers:?}"
        );
        assert!(
            answers
                .iter()
                .all(|answer| matches!(answer, (200, 100_000) | (503, _))),
            "{answers:?}"
        );
        until("all to be given back", || rig.reporter.charged_bytes() == 0).await;
    };
    Rig::run_with(small, test).await;
}
