//! What the resolver reads in HTTP/2 requests and responses, and what it changes in them.

use crate::{
    hold::port::{Client, Port, Waiter},
    proxy::{
        own_answer::own_answer,
        reply::{Reply, date},
        try_again::client_of,
    },
};
use bytes::Bytes;
use elasti_crds::report::RequestSummary;
use h2::server::SendResponse;
use hyper::{
    HeaderMap, Response, StatusCode, Version,
    header::{CONTENT_LENGTH, DATE, HOST, HeaderValue},
    http::request::Parts,
};
use std::net::IpAddr;

/// What a decoded field takes besides its name and value.
const FIELD_BYTES: usize = 160;

/// The memory of a head's fields. They are kept both decoded and encoded while they are passed on.
pub(super) fn field_bytes(headers: &HeaderMap) -> usize {
    let fields = headers.iter();
    fields
        .map(|(name, value)| FIELD_BYTES + 2 * (name.as_str().len() + value.len()))
        .sum()
}

/// The same for a whole request head, with the forwarding headers that it will get.
pub(super) fn head_bytes(head: &Parts) -> usize {
    let target = head.uri.path_and_query().map(|target| target.as_str());
    let host_bytes = host(head).map_or(0, <[u8]>::len);
    field_bytes(&head.headers)
        + 2 * (head.method.as_str().len() + target.map_or(0, str::len) + 2 * host_bytes)
}

/// nginx sends `host`, and no `:authority`.
fn host(head: &Parts) -> Option<&[u8]> {
    let authority = head
        .uri
        .authority()
        .map(|authority| authority.as_str().as_bytes());
    authority.or(head.headers.get(HOST).map(HeaderValue::as_bytes))
}

pub(super) fn own_reply(head: &Parts, port: &Port) -> Option<Reply> {
    let mut headers = Vec::with_capacity(head.headers.len() + 1);
    headers.extend(
        head.headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_bytes())),
    );
    headers.extend(host(head).map(|host| ("host", host)));
    let target = head.uri.path_and_query()?.as_str();
    own_answer(port, head.method.as_str(), target, headers.iter().copied())
}

pub(super) fn client(head: &Parts) -> Client {
    client_of(head.method.as_str(), |name| {
        head.headers.get(name).map(HeaderValue::as_bytes)
    })
}

pub(super) fn waiter(head: &Parts, address: IpAddr, port: &Port) -> Waiter {
    let header = |name: &str| head.headers.get(name).map(HeaderValue::as_bytes);
    let method = head.method.as_str();
    let summary = || {
        Box::new(RequestSummary::new(
            method,
            head.uri.path(),
            header("user-agent"),
        ))
    };
    Waiter {
        address,
        is_stream: true,
        client: client(head),
        request: port.wants_waker().then(summary),
    }
}

/// The library sends a request with no `:authority` only if it is marked as one from HTTP/1.
pub(super) fn allow_missing_authority(head: &mut Parts) {
    if head.uri.authority().is_none() {
        head.version = Version::HTTP_11;
    }
}

/// Adds the caller to `X-Forwarded-For`, and an `X-Forwarded-Host` if there is none.
pub(super) fn add_forwarding_headers(head: &mut Parts, caller: IpAddr) {
    let host = host(head).and_then(|host| HeaderValue::from_bytes(host).ok());
    let headers = &mut head.headers;

    let caller = caller.to_string();
    let earlier = headers
        .get_all("x-forwarded-for")
        .iter()
        .map(HeaderValue::as_bytes);
    let chain: Vec<&[u8]> = earlier.chain([caller.as_bytes()]).collect();
    if let Ok(chain) = HeaderValue::from_bytes(&chain.join(&b", "[..])) {
        headers.insert("x-forwarded-for", chain);
    }
    if let Some(host) = host {
        headers.entry("x-forwarded-host").or_insert(host);
    }
}

/// Sends an answer of our own. That fails only if the caller has gone.
pub(super) fn send_reply(respond: &mut SendResponse<Bytes>, reply: Reply) {
    let mut response = Response::new(());
    *response.status_mut() = StatusCode::from_u16(reply.status).unwrap_or_default();
    let headers = response.headers_mut();
    for (name, value) in reply.headers {
        if let Ok(value) = HeaderValue::from_str(&value) {
            headers.insert(name, value);
        }
    }
    headers.extend(HeaderValue::try_from(date()).map(|date| (DATE, date)));

    if reply.body.is_empty() {
        let _ = respond.send_response(response, true);
        return;
    }
    headers.insert(CONTENT_LENGTH, reply.body.len().into());
    if let Ok(mut body) = respond.send_response(response, false) {
        let _ = body.send_data(reply.body.into_owned().into(), true);
    }
}
