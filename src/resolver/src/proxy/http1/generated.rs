//! Generated messages, valid and nearly valid, for the check against hyper.

use super::against_hyper::{Verdict, check_request, check_response};
use hyper::Method;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};

/// What follows each message, so that reading too far is noticed.
const NEXT: &[u8] = b"GET /next HTTP/1.1\r\n\r\n";

const REQUEST_LINES: &[&str] = &[
    "GET / HTTP/1.1",
    "POST /a?b=c HTTP/1.1",
    "HEAD * HTTP/1.1",
    "CONNECT a:1 HTTP/1.1",
];
const STATUS_LINES: &[&str] = &[
    "HTTP/1.1 200 OK",
    "HTTP/1.1 404",
    "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 201 Created",
];
const HEADERS: &[&str] = &[
    "Host: shop",
    "host:",
    "X-Forwarded-For: 10.0.0.1",
    "x-forwarded-for:",
    "X-Forwarded-Host: front",
    "Connection: keep-alive",
    "CONNECTION: Upgrade, close",
    "Connection:",
    "Expect: 100-continue",
    "Cookie: \t a=b ",
];
/// What is likely to matter when it is put into a message.
const SPLINTERS: &[&str] = &[
    "",
    "\r",
    "\n",
    "\r\n",
    " ",
    "\t",
    ";",
    ",",
    "0",
    "1",
    "+",
    "\0",
    "\u{a0}",
    ", 3",
    ", chunked",
    "Content-Length: 3\r\n",
    "Transfer-Encoding: chunked\r\n",
    "Transfer-Encoding: gzip\r\n",
];

/// The headers that frame a body, and that body.
fn body() -> impl Strategy<Value = Vec<u8>> {
    let data = || vec(select(&b"a0\r\n"[..]), 1..18);
    let sized = data().prop_map(|data| {
        [
            format!("Content-Length: {}\r\n\r\n", data.len()).as_bytes(),
            &data,
        ]
        .concat()
    });
    let chunk = (data(), select(&["", ";a=b", " "][..])).prop_map(|(data, extension)| {
        [
            format!("{:X}{extension}\r\n", data.len()).as_bytes(),
            &data,
            b"\r\n",
        ]
        .concat()
    });
    let codings = select(&["chunked", "gzip, Chunked"][..]);
    let endings = select(&["0\r\n\r\n", "00;a\r\nSum: 1\r\n\r\n"][..]);
    let chunked = (codings, vec(chunk, 0..3), endings).prop_map(|(coding, chunks, ending)| {
        [
            format!("Transfer-Encoding: {coding}\r\n\r\n").as_bytes(),
            &chunks.concat(),
            ending.as_bytes(),
        ]
        .concat()
    });
    prop_oneof![sized, chunked, Just(b"Content-Length: 0\r\n\r\n".to_vec())]
}

fn valid(start_lines: &'static [&'static str]) -> impl Strategy<Value = Vec<u8>> {
    (select(start_lines), vec(select(HEADERS), 0..4), body()).prop_map(|(start, headers, body)| {
        let lines: String = [start]
            .iter()
            .chain(&headers)
            .map(|line| format!("{line}\r\n"))
            .collect();
        [lines.as_bytes(), &body].concat()
    })
}

/// A valid message in which a few bytes are replaced, added or removed.
fn damaged(start_lines: &'static [&'static str]) -> impl Strategy<Value = Vec<u8>> {
    let edit = (any::<Index>(), 0..2_usize, select(SPLINTERS));
    (valid(start_lines), vec(edit, 1..3)).prop_map(|(mut bytes, edits)| {
        for (place, removed, splinter) in edits {
            let start = place.index(bytes.len());
            bytes.splice(start..start + removed, splinter.bytes());
        }
        [&bytes, NEXT].concat()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_valid_request_ends_where_it_ends(request in valid(REQUEST_LINES)) {
        let verdict = check_request(&[&request, NEXT].concat());
        prop_assert_eq!(verdict, Verdict::EndsAt(request.len()));
    }

    #[test]
    fn a_valid_response_ends_where_it_ends(response in valid(STATUS_LINES)) {
        let verdict = check_response(&Method::GET, &[&response, NEXT].concat());
        prop_assert_eq!(verdict, Verdict::EndsAt(response.len()));
    }

    #[test]
    fn a_damaged_request_is_read_as_hyper_reads_it(request in damaged(REQUEST_LINES)) {
        check_request(&request);
    }

    #[test]
    fn a_damaged_response_is_read_as_hyper_reads_it(
        method in select(vec![Method::GET, Method::GET, Method::HEAD, Method::CONNECT]),
        response in damaged(STATUS_LINES),
    ) {
        check_response(&method, &response);
    }
}
