//! Gives bytes to our HTTP/2 frame reader in pieces, and stops where that changes what it finds.
//! `tests/fuzz` runs it.

#![no_main]
#![expect(dead_code, reason = "only the proxy reads a client's preface")]

#[path = "../src/proxy/h2/against_whole.rs"]
mod against_whole;
#[path = "../src/proxy/h2/frames.rs"]
mod frames;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for piece in [1, 7, bytes.len() + 1] {
        against_whole::check(bytes, piece);
    }
});
