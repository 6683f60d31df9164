//! Gives the same bytes to our JSON scanner and to serde_json, and stops where they disagree.
//! `tests/fuzz` runs it.

#![no_main]
#![expect(dead_code, reason = "only the watches use the rest of the scanner")]

#[path = "../../../actors/watch/src/read/against_serde.rs"]
mod against_serde;
#[path = "../../../actors/watch/src/read/json.rs"]
mod json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for piece in [1, 7, bytes.len() + 1] {
        against_serde::check(bytes, piece);
    }
});
