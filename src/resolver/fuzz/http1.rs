//! Gives the same bytes to our HTTP/1 parser and to hyper's, and stops where they disagree.
//! `tests/fuzz` runs it.
//!
//! The parser is private to the resolver, so its source files are compiled in here.

#![no_main]
#![expect(dead_code, reason = "only the proxy reads some of what is parsed")]

#[path = "../src/proxy/http1/against_hyper.rs"]
mod against_hyper;
#[path = "../src/proxy/http1/body.rs"]
mod body;
#[path = "../src/proxy/http1/head.rs"]
mod head;

use hyper::Method;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    against_hyper::check_request(bytes);
    // Whether a response has a body depends on the request's method.
    for method in [Method::GET, Method::HEAD, Method::CONNECT] {
        against_hyper::check_response(&method, bytes);
    }
});
