//! Checks our JSON scanner against serde_json. The unit tests and the fuzz target both use this.

use super::json::JsonStream;
use futures_util::{FutureExt, TryStreamExt, stream};
use serde_json::Value;
use std::io;

/// Gives `text` to the scanner in pieces of `piece` bytes. Whatever the text, the scanner must end
/// without a panic. If it is JSON, the scanner must find the same values as serde_json.
pub(super) fn check(text: &[u8], piece: usize) {
    let scanned = scan(text, piece)
        .now_or_never()
        .expect("every piece is there already");
    if let Ok(expected) = serde_json::from_slice::<Value>(text) {
        let (bytes, depth) = scanned.expect("valid JSON is scanned");
        assert_eq!(bytes, text.trim_ascii(), "the value ends elsewhere");
        // A key that is given twice hides the depth of its first value from serde_json.
        assert!(depth >= depth_of(&expected), "the depth is too low");
    }
}

/// The bytes of the first value, and how deeply it nests.
async fn scan(text: &[u8], piece: usize) -> io::Result<(Vec<u8>, usize)> {
    // A number ends only with what follows it, as one always does inside an object.
    let text = [text, b","].concat();
    let pieces: Vec<io::Result<_>> = text.chunks(piece).map(|piece| Ok(piece.to_vec())).collect();
    let mut scanner = JsonStream::new(stream::iter(pieces).into_async_read());
    let mut bytes = Vec::new();
    let tally = scanner.value(|piece| bytes.extend(piece)).await?;
    Ok((bytes, tally.depth))
}

fn depth_of(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth_of).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth_of).max().unwrap_or(0),
        _ => 0,
    }
}
