//! Cleartext HTTP/2.

use super::{
    rig::{Rig, Service},
    wire::{Wire, in_time},
};
use crate::executor::LocalExecutor;
use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, Empty, StreamBody};
use hyper::{
    HeaderMap, Request, Response,
    body::{Body, Frame, Incoming},
    client::conn::http2::{SendRequest, handshake},
    server::conn::http2::Builder,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::json;
use std::convert::Infallible;
use tokio::{
    sync::mpsc,
    task::{JoinHandle, spawn_local},
};

/// A client, and the task that ends with its connection.
pub async fn connect<B>(service: &Service) -> (SendRequest<B>, JoinHandle<hyper::Result<()>>)
where
    B: Body<Data = Bytes, Error = Infallible> + Unpin + 'static,
{
    let io = TokioIo::new(service.call("").await.0);
    let (client, connection) = handshake(LocalExecutor, io).await.unwrap();
    (client, spawn_local(connection))
}

/// Answers each request with its own headers, body and trailers.
pub fn echo(pod: Wire) {
    let answer = async |request: Request<Incoming>| {
        let (head, body) = request.into_parts();
        let mut response = Response::new(body);
        *response.headers_mut() = head.headers;
        Ok::<_, Infallible>(response)
    };
    spawn_local(
        Builder::new(LocalExecutor).serve_connection(TokioIo::new(pod.0), service_fn(answer)),
    );
}

pub fn get(path: &str) -> Request<Empty<Bytes>> {
    Request::get(format!("http://shop{path}"))
        .body(Empty::new())
        .unwrap()
}

#[tokio::test]
async fn a_stream_passes_both_ways_with_trailers_and_outlives_the_goaway() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "anything").await;
        let (mut client, connection) = connect(&web).await;
        let (frames, mut queue) = mpsc::unbounded_channel();
        let body = StreamBody::new(stream::poll_fn(move |context| queue.poll_recv(context)));
        let answer = client.send_request(Request::post("http://shop/").body(body).unwrap());
        web.holds(1).await;

        echo(web.start_pod().await.accept().await);
        let (head, mut body) = in_time("the answer", answer).await.unwrap().into_parts();
        assert_eq!(
            [
                &head.headers["x-forwarded-for"],
                &head.headers["x-forwarded-host"]
            ],
            ["127.0.0.1", "shop"]
        );
        web.patch(json!({"status": {"phase": "Awake"}})).await;
        web.reports(|report| report.open == 1).await;

        frames.send(Ok(Frame::data(Bytes::from("one")))).unwrap();
        assert_eq!(
            body.frame().await.unwrap().unwrap().into_data().unwrap(),
            "one"
        );
        let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
        frames.send(Ok(Frame::trailers(trailers.clone()))).unwrap();
        assert_eq!(body.collect().await.unwrap().trailers(), Some(&trailers));
        in_time("the connection to end", connection)
            .await
            .unwrap()
            .unwrap();
    })
    .await;
}

#[tokio::test]
async fn each_stream_is_held_or_answered_by_itself_and_all_share_one_connection_to_the_pod() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "grpc").await;
        let rule = json!({"path": {"value": "/health"}, "response": {"body": "fine"}});
        web.patch(json!({"spec": {"probeResponse": [rule]}})).await;
        let (mut client, _connection) = connect(&web).await;
        let [first, second, cancelled] =
            ["/a", "/b", "/c"].map(|path| client.send_request(get(path)));
        web.holds(3).await;
        let probe = client.send_request(get("/health")).await.unwrap();
        assert_eq!(probe.collect().await.unwrap().to_bytes(), "fine");
        drop(cancelled);
        web.holds(2).await;

        let pod = web.start_pod().await;
        echo(pod.accept().await);
        for answer in [first, second] {
            assert_eq!(in_time("an answer", answer).await.unwrap().status(), 200);
        }
        pod.expect_no_connection().await;
    })
    .await;
}

#[tokio::test]
async fn a_caller_who_comes_once_it_is_awake_is_served_before_it_is_sent_away() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "grpc").await;
        let pod = web.start_pod().await;
        let (mut client, connection) = connect(&web).await;
        web.patch(json!({"status": {"phase": "Awake"}})).await;
        assert!(!connection.is_finished());

        let answer = client.send_request(get("/"));
        echo(pod.accept().await);
        assert_eq!(in_time("the answer", answer).await.unwrap().status(), 200);
        in_time("a GOAWAY", connection).await.unwrap().unwrap();
    })
    .await;
}
