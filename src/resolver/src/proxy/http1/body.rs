//! Finds where a body ends, without changing it. Chunk sizes, extensions and trailers all pass as
//! they came. A line must end in CR LF, since servers disagree on what a bare LF means there.

use std::io;

/// What is left of a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    /// This many bytes.
    Length(u64),
    Chunked(Chunked),
    /// All that comes until the connection closes.
    UntilClose,
}

/// A place in a chunked body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Chunked {
    /// At the start of a chunk's size.
    BeforeSize,
    /// In a size, with its value so far.
    Size(u64),
    /// In the rest of a size's line.
    Extension {
        size: u64,
    },
    /// After the CR of that line.
    SizeLineEnd {
        size: u64,
    },
    /// In a chunk's data, with this much to come.
    Data(u64),
    /// Before the line end that follows the data, and after its CR.
    AfterData,
    DataLineEnd,
    /// After the last chunk, at the start of a line. A blank line here ends the body.
    BeforeTrailer,
    /// In a trailer's line, and after its CR.
    Trailer,
    TrailerLineEnd,
    /// After the CR of the blank line.
    LastLineEnd,
}

impl Framing {
    pub(super) const CHUNKED: Self = Self::Chunked(Chunked::BeforeSize);
    const DONE: Self = Self::Length(0);

    pub(super) fn is_done(self) -> bool {
        self == Self::DONE
    }

    /// Moves past those of `bytes` that belong to the body, and returns how many do.
    pub(super) fn advance(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut used = 0;
        while used < bytes.len() && !self.is_done() {
            let available = (bytes.len() - used) as u64;
            let (length, next) = match *self {
                Self::UntilClose => (available, Self::UntilClose),
                Self::Length(left) => (
                    left.min(available),
                    Self::Length(left.saturating_sub(available)),
                ),
                Self::Chunked(Chunked::Data(left)) if left > available => {
                    (available, Self::Chunked(Chunked::Data(left - available)))
                }
                Self::Chunked(Chunked::Data(left)) => (left, Self::Chunked(Chunked::AfterData)),
                Self::Chunked(place) => (
                    1,
                    place.after(bytes[used]).ok_or(io::ErrorKind::InvalidData)?,
                ),
            };
            used += length as usize;
            *self = next;
        }
        Ok(used)
    }
}

impl Chunked {
    /// Where one more byte outside a chunk's data leads, unless it is invalid.
    fn after(self, byte: u8) -> Option<Framing> {
        let digit = || char::from(byte).to_digit(16).map(u64::from);
        let next = match (self, byte) {
            (Self::BeforeSize, _) => Self::Size(digit()?),
            (Self::SizeLineEnd { size: 0 } | Self::TrailerLineEnd, b'\n') => Self::BeforeTrailer,
            (Self::SizeLineEnd { size }, b'\n') => Self::Data(size),
            (Self::DataLineEnd, b'\n') => Self::BeforeSize,
            (Self::LastLineEnd, b'\n') => return Some(Framing::DONE),
            (_, b'\n') => return None,

            (Self::Size(size) | Self::Extension { size }, b'\r') => Self::SizeLineEnd { size },
            (Self::AfterData, b'\r') => Self::DataLineEnd,
            (Self::BeforeTrailer, b'\r') => Self::LastLineEnd,
            (Self::Trailer, b'\r') => Self::TrailerLineEnd,

            (Self::Size(size), b';' | b' ' | b'\t') => Self::Extension { size },
            (Self::Size(size), _) => Self::Size(size.checked_mul(16)? + digit()?),
            (Self::Extension { .. }, _) => self,
            (Self::BeforeTrailer | Self::Trailer, _) => Self::Trailer,
            _ => return None,
        };
        Some(Framing::Chunked(next))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_chunked_body_ends_where_it_ends_however_it_is_split(
            chunks in vec(vec(any::<u8>(), 1..40), 0..5),
            trailer: bool,
            piece in 1..50_usize,
        ) {
            let mut body = Vec::new();
            for chunk in chunks {
                let size = format!("{:X};a=b\r\n", chunk.len());
                body.extend([size.as_bytes(), &chunk, b"\r\n"].concat());
            }
            body.extend(if trailer { &b"0\r\nSum: 1\r\n\r\n"[..] } else { b"0\r\n\r\n" });
            let stream = [&body, &b"GET / HTTP/1.1\r\n\r\n"[..]].concat();
            let mut framing = Framing::CHUNKED;
            let advance = |piece| framing.advance(piece).unwrap();
            let used: usize = stream.chunks(piece).map(advance).sum();
            prop_assert_eq!((used, framing.is_done()), (body.len(), true));
        }
    }

    #[test]
    fn a_broken_chunk_is_an_error() {
        for body in [
            "\r\n",
            "x\r\n",
            "-1\r\n",
            "1\r\nab",
            "1\na",
            "1;x\na",
            "1\r\na\n",
            "0\r\n\n",
            "10000000000000000\r\n",
        ] {
            assert!(
                { Framing::CHUNKED }.advance(body.as_bytes()).is_err(),
                "{body:?}"
            );
        }
    }
}
