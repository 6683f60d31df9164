//! Walks through JSON as it arrives, and keeps none of it.
//!
//! The streaming parsers all hold a whole string before they hand it on, and one string from the
//! API server can be 9 MB long. This only finds where values end. serde_json checks what is kept.

use futures_util::{AsyncBufRead, AsyncBufReadExt};
use std::{io, pin::Pin};

/// Longer keys are cut to this length, which none of those that we look for has.
const MAX_KEY_BYTES: usize = 96;

pub(super) struct JsonStream(Pin<Box<dyn AsyncBufRead>>);

/// What a value was made of.
#[derive(Default)]
pub(super) struct Tally {
    /// The value itself, and the fields and items inside it.
    pub(super) values: usize,
    /// How deeply its maps and lists nest.
    pub(super) depth: usize,
}

impl JsonStream {
    pub(super) fn new(source: impl AsyncBufRead + 'static) -> Self {
        Self(Box::pin(source))
    }

    /// The first byte of what comes next, past any spaces, commas and colons.
    pub(super) async fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            let buffer = self.0.fill_buf().await?;
            if buffer.is_empty() {
                return Ok(None);
            }
            let gap = buffer.iter().take_while(|byte| is_gap(**byte)).count();
            let next = buffer.get(gap).copied();
            self.0.consume_unpin(gap);
            if next.is_some() {
                return Ok(next);
            }
        }
    }

    /// Moves past `bracket`, if that comes next.
    pub(super) async fn take(&mut self, bracket: u8) -> io::Result<bool> {
        let is_next = self.peek().await?.ok_or(io::ErrorKind::UnexpectedEof)? == bracket;
        self.0.consume_unpin(is_next.into());
        Ok(is_next)
    }

    /// Inside a map: the next key, or none at its end.
    pub(super) async fn key(&mut self) -> io::Result<Option<Vec<u8>>> {
        if self.take(b'}').await? {
            return Ok(None);
        }
        let mut key = Vec::new();
        self.value(|bytes| key.extend(bytes.iter().take(MAX_KEY_BYTES - key.len())))
            .await?;
        key.retain(|byte| *byte != b'"');
        Ok(Some(key))
    }

    /// Moves past one value, and shows its bytes to `visit` piece by piece.
    pub(super) async fn value(&mut self, mut visit: impl FnMut(&[u8])) -> io::Result<Tally> {
        if matches!(self.peek().await?, Some(b']' | b'}')) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut scan = Scan::default();
        loop {
            let buffer = self.0.fill_buf().await?;
            if buffer.is_empty() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let end = scan.find_end(buffer);
            let length = end.unwrap_or(buffer.len());
            visit(&buffer[..length]);
            self.0.consume_unpin(length);
            if end.is_some() {
                scan.tally.values += 1;
                return Ok(scan.tally);
            }
        }
    }

    pub(super) async fn skip(&mut self) -> io::Result<()> {
        self.value(|_| ()).await.map(drop)
    }
}

fn is_gap(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == b',' || byte == b':'
}

/// A place inside one value.
#[derive(Default)]
struct Scan {
    in_string: bool,
    after_backslash: bool,
    depth: usize,
    tally: Tally,
}

impl Scan {
    /// How many of `bytes` belong to the value, if it ends among them.
    fn find_end(&mut self, bytes: &[u8]) -> Option<usize> {
        for (index, &byte) in bytes.iter().enumerate() {
            match byte {
                _ if self.after_backslash => self.after_backslash = false,
                b'\\' => self.after_backslash = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' | b'[' => {
                    self.depth += 1;
                    self.tally.values += 1;
                    self.tally.depth = self.tally.depth.max(self.depth);
                }
                // A number or a word ends only with what follows it.
                _ if self.depth == 0 && (is_gap(byte) || b"]}".contains(&byte)) => {
                    return Some(index);
                }
                b'}' | b']' => self.depth -= 1,
                b',' => self.tally.values += 1,
                _ => {}
            }
            if self.depth == 0 && !self.in_string && matches!(byte, b'"' | b'}' | b']') {
                return Some(index + 1);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use crate::read::against_serde::check;
    use proptest::{collection, prelude::*, test_runner::RngSeed};
    use serde_json::Value;

    /// Its strings are made of the bytes that mean something to the scanner.
    fn json() -> impl Strategy<Value = Value> {
        let text = r#"["\\{}\[\],: \né]{0,6}"#;
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i32>().prop_map(Value::from),
            text.prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 32, 4, move |inner| {
            prop_oneof![
                collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_value_ends_where_serde_says_however_it_is_cut(value in json(), piece in 1..20_usize) {
            check(value.to_string().as_bytes(), piece);
            check(format!(" {value:#}\n").as_bytes(), piece);
        }

        #[test]
        fn no_text_makes_it_panic(text in r#"["\\{}\[\],: 1]{0,12}"#, piece in 1..4_usize) {
            check(text.as_bytes(), piece);
        }
    }
}
