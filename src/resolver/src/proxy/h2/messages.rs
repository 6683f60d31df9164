//! What the resolver reads in HTTP/2 requests and responses, and what it changes in them.

use crate::{
    port::Waiter,
    proxy::reply::{Reply, is_navigation},
};
use bytes::Bytes;
use elasti_crds::rules::Rules;
use http_body_util::Full;
use hyper::{HeaderMap, Request, Response, StatusCode, body::Incoming, header::HeaderValue};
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

pub(super) fn rule_reply(request: &Request<Incoming>, rules: &Rules) -> Option<Reply> {
    let headers = request
        .headers()
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_bytes()));
    let host = request
        .uri()
        .authority()
        .map(|authority| ("host", authority.as_str().as_bytes()));
    let headers: Vec<_> = headers.chain(host).collect();
    let target = request.uri().path_and_query()?.as_str();
    rules
        .answer(request.method().as_str(), target, &headers)
        .map(Reply::from_rule)
}

pub(super) fn waiter<B>(request: &Request<B>) -> Waiter {
    let header = |name| request.headers().get(name).map(HeaderValue::as_bytes);
    Waiter {
        is_stream: true,
        is_browser: is_navigation(
            request.method().as_str(),
            header("sec-fetch-mode"),
            header("accept"),
        ),
    }
}

/// Adds the caller to `X-Forwarded-For`, and an `X-Forwarded-Host` if there is none.
pub(super) fn add_forwarding_headers(request: &mut Request<Incoming>, caller: IpAddr) {
    let host = request
        .uri()
        .authority()
        .and_then(|authority| HeaderValue::from_str(authority.as_str()).ok());
    let headers = request.headers_mut();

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

pub(super) fn own_response(reply: Reply) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(reply.body.into_owned()));
    *response.status_mut() = StatusCode::from_u16(reply.status).unwrap_or_default();
    for (name, value) in reply.headers {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}
