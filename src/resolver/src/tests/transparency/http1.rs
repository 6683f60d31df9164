//! Unusual requests to a real HTTP/1 server, and unusual answers to a plain request.

use super::cases::{compare, fields};
use crate::tests::wire::Wire;
use http_body_util::BodyExt;
use hyper::{Request, Response, body::Incoming, server::conn::http1::Builder, service::service_fn};
use hyper_util::rt::TokioIo;
use proptest::{collection::vec, prelude::*, sample::select};

const REQUEST_LINES: &[&str] = &[
    "GET / HTTP/1.1",
    "\r\nGET /after-an-empty-line HTTP/1.1",
    "POST http://shop:80/a?b=c HTTP/1.1",
    "OPTIONS * HTTP/1.1",
    "PROPFIND /%zz/{a}|b HTTP/1.1",
    "M-SEARCH /\u{e5} HTTP/1.1",
    "PUT / HTTP/1.0",
];
const STATUS_LINES: &[&str] = &[
    "HTTP/1.1 200 OK",
    "HTTP/1.0 404",
    "HTTP/1.1 999 \u{e5}",
    "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK",
    "HTTP/1.1  200  Two spaces",
];
/// The fields that frame a body, and that body.
const BODIES: &[&str] = &[
    "\r\n",
    "Content-Length: 5\r\n\r\nhello",
    "Content-Length: 5\r\nContent-Length: 5\r\n\r\nhello",
    "Content-Length: 5, 5\r\n\r\nhello",
    "Transfer-Encoding: Chunked\r\n\r\n5;a=b\r\nhello\r\n0\r\nSum: 1\r\n\r\n",
];

fn message(start_lines: &'static [&str], mut fields: Vec<String>) -> impl Strategy<Value = String> {
    fields.extend(
        [
            "Host: shop\r\n",
            "Empty:\r\n",
            "Name: \u{e5}\t \r\n",
            "Bare: end\n",
        ]
        .map(String::from),
    );
    fields.push(format!("Cookie: {}\r\n", "x".repeat(15_000)));
    (
        select(start_lines),
        vec(select(fields), 0..4),
        select(BODIES),
    )
        .prop_map(|(start, fields, body)| format!("{start}\r\n{}{body}", fields.concat()))
}

#[tokio::test]
async fn a_request_that_a_pod_takes_directly_reaches_it_the_same() {
    let call = async |request: &String, mut wire: Wire| {
        wire.send(request).await;
        let head = wire.read_through("\r\n\r\n").await;
        match head.contains(" 200 ") {
            true => Some(head + &wire.read_rest().await),
            false => None,
        }
    };
    let describe = async |request: Request<Incoming>| {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let seen = format!(
            "{} {}\n{}{body:?}",
            head.method,
            head.uri,
            fields(&head.headers)
        );
        hyper::Result::Ok(Response::new(seen))
    };
    let serve = async |_: &String, wire: Wire| {
        let mut server = Builder::new();
        server.keep_alive(false).auto_date_header(false);
        let _ = server
            .serve_connection(TokioIo::new(wire.0), service_fn(describe))
            .await;
    };
    compare(
        message(REQUEST_LINES, vec!["A: b\r\n".repeat(25)]),
        call,
        serve,
    )
    .await;
}

#[tokio::test]
async fn an_answer_reaches_the_caller_as_it_was_sent_however_odd_it_is() {
    let call = async |_: &String, mut wire: Wire| {
        wire.send("GET / HTTP/1.1\r\nConnection: close\r\n\r\n")
            .await;
        Some(wire.read_rest().await)
    };
    let serve = async |answer: &String, mut wire: Wire| {
        wire.read_through("\r\n\r\n").await;
        wire.send(answer).await;
    };
    let odd_fields = vec![
        "Set-Cookie: a=b\r\n".repeat(5000),
        "Folded: one\r\n two\r\n".into(),
        "Spaced name : value\r\n".into(),
    ];
    compare(message(STATUS_LINES, odd_fields), call, serve).await;
}
