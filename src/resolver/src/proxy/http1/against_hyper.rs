//! Checks our HTTP/1 framing against hyper's. The unit tests and the fuzz target both use this.
//!
//! Each parser is given a message one byte at a time, and says at which byte it ends. If we and a
//! pod disagreed on that, part of one request could be taken for another, or a caller would hang.

use super::{
    body::Framing,
    head::{RequestHead, ResponseHead},
};
use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::{BodyExt, Empty};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode, body::Incoming, service::service_fn,
};
use hyper_util::rt::TokioIo;
use std::{cell::RefCell, convert::Infallible, future::pending, pin::pin};
use tokio::io::{AsyncWriteExt, DuplexStream, duplex};

const CALLER: [u8; 4] = [192, 0, 2, 1];
/// A connection and the reader of its body each need a few polls to pass one byte along.
const POLLS_PER_BYTE: usize = 3;

/// What a parser makes of the first message in some bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    EndsAt(usize),
    Incomplete,
    Rejected,
}

/// Panics if we read a request differently from hyper, or change it by forwarding it.
pub(super) fn check_request(bytes: &[u8]) -> Verdict {
    let ours = same_at_every_cut(bytes, |unread| {
        RequestHead::parse(unread, |head, _, _| (head.length, head.framing)).or(Err(()))
    });
    let (theirs, seen) = hyper_request(bytes);
    compare(bytes, ours, theirs, is_refused_on_purpose(bytes));

    if let (Verdict::EndsAt(end), Some(mut expected)) = (ours, seen) {
        let mut forwarded = bytes[..end].to_vec();
        let head = RequestHead::parse(bytes, |head, _, _| head)
            .ok()
            .flatten()
            .expect("it has been parsed");
        head.add_forwarding_headers(&mut forwarded, CALLER.into());
        let (verdict, mut seen) = hyper_request(&forwarded);
        let text = forwarded.escape_ascii();
        assert_eq!(verdict, Verdict::EndsAt(forwarded.len()), "{text}");

        let chain = seen
            .as_ref()
            .and_then(|seen| seen.headers.get_all("x-forwarded-for").iter().next_back());
        assert!(
            chain.is_some_and(|chain| chain.as_bytes().ends_with(b"192.0.2.1")),
            "{text}"
        );
        for request in seen.iter_mut().chain([&mut expected]) {
            request.headers.remove("x-forwarded-for");
            request.headers.remove("x-forwarded-host");
        }
        assert_eq!(seen, Some(expected), "{text}");
    }
    ours
}

/// Panics if we read a response differently from hyper, or break it by adding `Connection: close`.
pub(super) fn check_response(method: &Method, bytes: &[u8]) -> Verdict {
    let request = RequestHead::parse(
        format!("{method} / HTTP/1.1\r\n\r\n").as_bytes(),
        |head, _, _| head,
    );
    let request = request.ok().flatten().expect("it is a plain request");
    let final_head = |unread: &[u8]| {
        let mut start = 0;
        while let Some(head) = ResponseHead::parse(&unread[start..], &request).or(Err(()))? {
            if head.status >= 200 || head.opens_tunnel(&request) {
                return Ok(Some((start, head)));
            }
            start += head.length;
        }
        Ok(None)
    };
    let ours = same_at_every_cut(bytes, |unread| {
        Ok(final_head(unread)?.map(|(start, head)| (start + head.length, head.framing)))
    });
    if has_non_ascii_coding(bytes) {
        return ours;
    }
    let theirs = hyper_response(method, bytes);
    compare(bytes, ours, theirs, false);

    if let (Verdict::EndsAt(end), true, Ok(Some((start, mut head)))) =
        (ours, ours == theirs, final_head(bytes))
    {
        let mut closing = bytes[start..end].to_vec();
        head.set_connection_close(&mut closing);
        let text = closing.escape_ascii();
        assert_eq!(
            hyper_response(method, &closing),
            Verdict::EndsAt(closing.len()),
            "{text}"
        );
        let reparsed = ResponseHead::parse(&closing, &request).ok().flatten();
        assert!(
            reparsed.is_some_and(|again| again.length == head.length && !again.keep_alive),
            "{text}"
        );
    }
    ours
}

fn compare(bytes: &[u8], ours: Verdict, theirs: Verdict, may_refuse: bool) {
    let agrees = match (ours, theirs) {
        // It is passed on as it came, and the other end decides.
        (_, Verdict::Rejected) => true,
        // A fault may be noticed a few bytes sooner.
        (Verdict::Rejected, Verdict::Incomplete) => true,
        (Verdict::Rejected, Verdict::EndsAt(_)) => may_refuse,
        _ => ours == theirs,
    };
    assert!(
        agrees,
        "we say {ours:?}, and hyper says {theirs:?}, of {}",
        bytes.escape_ascii()
    );
}

/// A request with both a length and a transfer coding is the classic way to smuggle another. hyper
/// goes by the coding, and a server behind us might not.
fn is_refused_on_purpose(bytes: &[u8]) -> bool {
    let mut headers = [httparse::EMPTY_HEADER; 256];
    let mut request = httparse::Request::new(&mut headers);
    let _ = request.parse(bytes);
    let has = |name| super::head::last_value(request.headers, name).is_some();
    has("content-length") && has("transfer-encoding")
}

/// hyper ignores such a `Transfer-Encoding`, and reads until the connection closes. We go by its
/// last item, so that a client that does the same can send another request.
fn has_non_ascii_coding(bytes: &[u8]) -> bool {
    bytes.split(|&byte| byte == b'\n').any(|line| {
        !line.is_ascii() && line.to_ascii_lowercase().starts_with(b"transfer-encoding:")
    })
}

/// Finds a head in what has arrived, and returns its length and its body's framing.
trait HeadParser: Fn(&[u8]) -> Result<Option<(usize, Framing)>, ()> {}
impl<F: Fn(&[u8]) -> Result<Option<(usize, Framing)>, ()>> HeadParser for F {}

/// Our verdict, which must be the same byte by byte as in any two pieces.
fn same_at_every_cut(bytes: &[u8], parse: impl HeadParser) -> Verdict {
    let verdict = read_in_pieces(bytes, 1..=bytes.len(), &parse);
    for cut in 0..bytes.len() {
        let in_two = read_in_pieces(bytes, [cut, bytes.len()], &parse);
        assert_eq!(in_two, verdict, "cut at {cut}: {}", bytes.escape_ascii());
    }
    verdict
}

/// Reads as the proxy does. `arrivals` is how many bytes have arrived after each read.
fn read_in_pieces(
    bytes: &[u8],
    arrivals: impl IntoIterator<Item = usize>,
    parse: &impl HeadParser,
) -> Verdict {
    let mut body = None;
    for arrived in arrivals {
        if body.is_none() {
            let Ok(head) = parse(&bytes[..arrived]) else {
                return Verdict::Rejected;
            };
            body = head;
        }
        if let Some((passed, framing)) = &mut body {
            let Ok(length) = framing.advance(&bytes[*passed..arrived]) else {
                return Verdict::Rejected;
            };
            *passed += length;
            if framing.is_done() {
                return Verdict::EndsAt(*passed);
            }
        }
    }
    Verdict::Incomplete
}

/// A request as a server's handler gets it.
#[derive(Debug, PartialEq)]
struct SeenRequest {
    method: Method,
    target: String,
    headers: HeaderMap,
    body: Bytes,
}

fn hyper_request(bytes: &[u8]) -> (Verdict, Option<SeenRequest>) {
    let (ours, theirs) = duplex(1 << 20);
    let seen = RefCell::new(None);
    let handler = service_fn(async |request: Request<Incoming>| {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map(|body| body.to_bytes());
        let request = |body| SeenRequest {
            method: head.method,
            target: head.uri.to_string(),
            headers: head.headers,
            body,
        };
        seen.replace(Some(body.map(request)));
        pending::<Result<Response<Empty<Bytes>>, Infallible>>().await
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    let mut server = pin!(
        builder
            .max_headers(256)
            .serve_connection(TokioIo::new(theirs), handler)
    );

    let verdict = feed(bytes, ours, || {
        let has_ended = (&mut server).now_or_never().is_some();
        seen.borrow()
            .as_ref()
            .map(Result::is_ok)
            .or(has_ended.then_some(false))
    });
    (verdict, seen.take().and_then(Result::ok))
}

fn hyper_response(method: &Method, bytes: &[u8]) -> Verdict {
    let (ours, theirs) = duplex(1 << 20);
    let mut builder = hyper::client::conn::http1::Builder::new();
    let handshake = builder
        .max_headers(256)
        .handshake(TokioIo::new(theirs))
        .now_or_never();
    let (mut client, connection) = handshake
        .and_then(Result::ok)
        .expect("there is no real handshake");
    let mut connection = pin!(connection.fuse());

    let request = Request::builder()
        .method(method)
        .uri("/")
        .body(Empty::<Bytes>::new());
    let response = client.send_request(request.expect("it is a plain request"));
    let mut exchange = pin!(async {
        let response = response.await?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            response.collect().await?;
        }
        Ok::<_, hyper::Error>(())
    });
    // The request has to be sent before any of the response arrives.
    let _ = (&mut connection).now_or_never();

    feed(bytes, ours, || {
        let _ = (&mut connection).now_or_never();
        (&mut exchange)
            .now_or_never()
            .map(|outcome| outcome.is_ok())
    })
}

/// Writes one byte at a time, until `poll` says whether the message was valid.
fn feed(bytes: &[u8], mut stream: DuplexStream, mut poll: impl FnMut() -> Option<bool>) -> Verdict {
    for (index, byte) in bytes.iter().enumerate() {
        let _ = stream.write_u8(*byte).now_or_never();
        match (0..POLLS_PER_BYTE).find_map(|_| poll()) {
            Some(true) => return Verdict::EndsAt(index + 1),
            Some(false) => return Verdict::Rejected,
            None => {}
        }
    }
    Verdict::Incomplete
}
