//! HTTP/2 streams of every shape.

use super::cases::{compare, fields};
use crate::tests::wire::Wire;
use bytes::Bytes;
use h2::{Reason, RecvStream, SendStream, ext::Protocol, server::SendResponse};
use hyper::{HeaderMap, Method, Request, Response, Version};
use proptest::{prelude::*, sample::select};
use std::future::poll_fn;
use tokio::task::spawn_local;

#[derive(Clone, Copy, Debug)]
enum Target {
    Authority,
    /// As nginx sends it.
    HostHeader,
    /// A WebSocket.
    ExtendedConnect,
}

/// What follows a head.
#[derive(Clone, Copy, Debug)]
struct Content {
    bytes: usize,
    has_trailers: bool,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    target: Target,
    header_fields: usize,
    upload: Content,
    interim_answers: usize,
    /// With none, the pod resets the stream.
    download: Option<Content>,
}

fn cases() -> impl Strategy<Value = Case> {
    let content = || {
        (select(vec![0, 1, 200_000]), any::<bool>()).prop_map(|(bytes, has_trailers)| Content {
            bytes,
            has_trailers,
        })
    };
    let target = select(vec![
        Target::Authority,
        Target::HostHeader,
        Target::ExtendedConnect,
    ]);
    let download = proptest::option::weighted(0.85, content());
    (
        target,
        select(vec![0, 300]),
        content(),
        0..3_usize,
        download,
    )
        .prop_map(
            |(target, header_fields, upload, interim_answers, download)| Case {
                target,
                header_fields,
                upload,
                interim_answers,
                download,
            },
        )
}

fn send(stream: &mut SendStream<Bytes>, content: Content) {
    stream
        .send_data(vec![7; content.bytes].into(), !content.has_trailers)
        .unwrap();
    if content.has_trailers {
        let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
        stream.send_trailers(trailers).unwrap();
    }
}

async fn receive(mut stream: RecvStream) -> String {
    let mut bytes = 0;
    while let Some(data) = stream.data().await {
        let length = data.unwrap().len();
        stream.flow_control().release_capacity(length).unwrap();
        bytes += length;
    }
    format!("{bytes} bytes, {:?}", stream.trailers().await.unwrap())
}

async fn call(case: &Case, wire: Wire) -> Option<String> {
    let (mut client, connection) = h2::client::handshake(wire.0).await.unwrap();
    spawn_local(connection);
    let mut request = match case.target {
        Target::Authority => Request::post("http://shop/a?b"),
        Target::HostHeader => Request::post("/a?b")
            .version(Version::HTTP_11)
            .header("host", "shop"),
        Target::ExtendedConnect => Request::builder()
            .method(Method::CONNECT)
            .uri("http://shop/socket")
            .extension(Protocol::from_static("websocket")),
    };
    for number in 0..case.header_fields {
        request = request.header("cookie", number);
    }
    let (mut answer, mut upload) = client
        .send_request(request.body(()).unwrap(), false)
        .unwrap();
    send(&mut upload, case.upload);

    let mut seen = String::new();
    while let Some(Ok(interim)) = poll_fn(|context| answer.poll_informational(context)).await {
        seen += &format!("{}\n{}", interim.status(), fields(interim.headers()));
    }
    Some(match answer.await.map(Response::into_parts) {
        Ok((head, body)) => {
            seen + &format!(
                "{}\n{}{}",
                head.status,
                fields(&head.headers),
                receive(body).await
            )
        }
        // A reset may overtake the interim answers.
        Err(error) => format!("{:?}", error.reason()),
    })
}

async fn serve(case: &Case, wire: Wire) {
    let handshake = h2::server::Builder::new()
        .enable_connect_protocol()
        .handshake(wire.0);
    let mut connection = handshake.await.unwrap();
    while let Some(Ok((request, respond))) = connection.accept().await {
        spawn_local(answer(*case, request, respond));
    }
}

/// The answer's headers describe the request.
async fn answer(case: Case, request: Request<RecvStream>, mut respond: SendResponse<Bytes>) {
    let (head, body) = request.into_parts();
    for number in 0..case.interim_answers {
        let hint = Response::builder().status(103).header("link", number);
        respond.send_informational(hint.body(()).unwrap()).unwrap();
    }
    let protocol = head.extensions.get::<Protocol>();
    let seen = format!(
        "{} {} {protocol:?} {}",
        head.method,
        head.uri,
        receive(body).await
    );
    let Some(download) = case.download else {
        return respond.send_reset(Reason::ENHANCE_YOUR_CALM);
    };

    let mut response = Response::builder().header("seen", seen).body(()).unwrap();
    response.headers_mut().extend(head.headers);
    send(
        &mut respond.send_response(response, false).unwrap(),
        download,
    );
}

#[tokio::test]
async fn a_stream_that_passes_directly_passes_the_same() {
    compare(cases(), call, serve).await;
}
